/* A new evaluation can be started only while the cost card on show is the one for what the form holds. */
{
  function offer(form, { start }) {
    form.querySelector("#start-run").hidden = !start;
    form.querySelector("#see-cost").hidden = start;
    form.classList.toggle("outdated", !start);
  }

  for (const kind of ["input", "reset"]) {
    document.addEventListener(kind, ({ target }) => {
      const form = target.closest(".new-run");
      if (form) offer(form, { start: false });
    });
  }

  document.addEventListener("thrice:answered", ({ target: form, detail }) => {
    if (!form.matches(".new-run") || detail.refused || detail.outdated) return;
    const wasOnButton = document.activeElement.matches("#see-cost");
    offer(form, { start: true });
    if (wasOnButton) form.querySelector("#estimate").focus();
  });
}
