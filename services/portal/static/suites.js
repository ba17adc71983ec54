/* The form for a test: how it begins, and its rows of rules. */
{
  let added = 0;

  function showOpening() {
    const chosen = document.querySelector("[name=opening]:checked")?.value;
    for (const part of document.querySelectorAll("[data-opening]")) part.hidden = part.disabled = part.dataset.opening !== chosen;
  }

  function addRule(rows) {
    const kind = document.getElementById("rule-kind").value;
    const row = document.getElementById(`new-${kind}`).content.firstElementChild.cloneNode(true);
    added += 1;
    for (const control of row.elements) control.name = control.name.replace("rule-new-", `rule-new${added}-`);
    rows.append(row);
    row.querySelector(".field [name]").focus();
  }

  document.addEventListener("change", ({ target }) => target.name === "opening" && showOpening());
  // Going back brings the choice back too, and fires no change.
  addEventListener("pageshow", showOpening);

  document.addEventListener("click", ({ target }) => {
    const button = target.closest("#add-rule, [data-remove-rule]");
    if (!button) return;
    // As typing does, this makes the form a new request.
    button.dispatchEvent(new Event("input", { bubbles: true }));
    if (button.id) return addRule(document.getElementById("rule-rows"));
    button.closest(".rule-row").remove();
    document.getElementById("rule-kind").focus();
  });
}
