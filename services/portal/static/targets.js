/* Keeps what was typed for one step while another is on show, and keeps the chosen step in sight. */
{
  const unsaved = new Map();
  let saving, inSight;

  function markUnsaved() {
    const editor = document.querySelector(".target-editor");
    editor?.toggleAttribute("data-unsaved", unsaved.has(editor.id));
    document.body.toggleAttribute("data-unsaved", unsaved.size > 0);
  }

  function remember(form) {
    unsaved.set(form.id, new FormData(form));
    markUnsaved();
  }

  /* The seal comes back too, so that an edit made elsewhere meanwhile is still noticed. */
  function restore(form, typed) {
    for (const control of form.querySelectorAll("[name]:not([type=hidden]), [name=seal]")) {
      if (control.type === "checkbox") control.checked = typed.has(control.name);
      else if (typed.has(control.name)) control.value = typed.get(control.name);
    }
    if (typed.get("new_branch") || typed.get("new_condition")) form.querySelector("details")?.setAttribute("open", "");
  }

  function awaitAnswer(form) {
    saving = form;
    form.addEventListener("thrice:answered", answered, { once: true });
  }

  function answered({ target: form, detail }) {
    saving = null;
    if (!detail.refused) unsaved.delete(form.id);
    markUnsaved();
  }

  function bringIntoSight(step) {
    const sheet = step.closest(".flow-sheet");
    const view = `${step.title} ${sheet.className}`;
    if (view === inSight) return;
    inSight = view;
    const [box, frame] = [step.getBoundingClientRect(), sheet.getBoundingClientRect()];
    const isAcross = box.left - frame.left > box.width && frame.right - box.right > box.width;
    const isDown = box.top >= frame.top && box.bottom <= Math.min(frame.bottom, Math.max(innerHeight, frame.top + 300));
    if (!isAcross) sheet.scrollLeft += (box.left + box.right - frame.left - frame.right) / 2;
    if (!isDown) sheet.scrollTop += box.top - frame.top - frame.height / 3;
  }

  function settleTarget() {
    const editor = document.querySelector(".target-editor");
    if (unsaved.has(editor?.id) && editor !== saving) restore(editor, unsaved.get(editor.id));
    markUnsaved();
    document.querySelector(".step-picker")?.reset();
    const step = document.querySelector(".flow-step[aria-current]");
    if (step) bringIntoSight(step);
  }

  const isEditor = (form) => form?.matches(".target-editor");
  document.addEventListener("input", ({ target }) => isEditor(target.form) && remember(target.form));
  document.addEventListener("submit", ({ target }) => isEditor(target) && awaitAnswer(target));
  document.addEventListener("thrice:updated", settleTarget);
  addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());
  settleTarget();
}
