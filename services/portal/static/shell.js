/* What makes server-rendered pages live. Pages ask for it with attributes:

   form[method=post]     is sent without leaving the page. A refusal shows inside it, and what was typed stays. HTML in
                         the answer fills data-target (of the button or the form); without one it becomes the page.
   form[method=get]      with data-soft: filters the page as its controls change
   a[data-soft]          changes the address and updates the page in place; data-soft="top" also scrolls up
   a[data-retry]         reads the page again
   [data-poll=ms]        the page is read again for as long as it holds such an element
   [data-press=selector] a change of any control inside presses that button of the form
   details[data-param]   is open while the address has that parameter with its data-value
   [data-dialog=id]      opens that dialog. Its data-set-x fills the control x, and the text of [data-show=x]
   dialog[data-open]     opens with the page
   [data-close]          closes its dialog
   [data-copy=text]      copies

   After any update in place, the document gets a "thrice:updated" event. A form that was sent gets
   "thrice:answered", whose detail says if it was refused, or changed while it was on its way. */
{
  const one = (selector, root = document) => root.querySelector(selector);
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const main = one("main");
  const address = () => location.pathname + location.search;
  const clock = new Intl.DateTimeFormat(document.documentElement.lang, { dateStyle: "medium", timeStyle: "short" });
  let shown = address();
  let reading, nextPoll, noticeEnds;

  function localise(root) {
    for (const time of all("time[datetime]", root)) time.textContent = clock.format(new Date(time.dateTime));
    return root;
  }

  function notify(text) {
    if (!text) return;
    one("#notice").textContent = text;
    clearTimeout(noticeEnds);
    noticeEnds = setTimeout(() => one("#notice").replaceChildren(), 6000);
  }

  /* Makes `old` like `fresh` while keeping its nodes, and with them focus, selection and what was typed. */
  function morph(old, fresh) {
    if (old.isEqualNode(fresh) || old.matches?.("dialog[open]")) return;
    if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
    if (old.matches("details:not([data-param])")) fresh.open = old.open;
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    morphChildren(old, fresh);
  }

  function morphChildren(old, fresh) {
    const key = (node) => node.getAttribute?.("id");
    const wanted = new Set([...fresh.children].map(key));
    for (const child of [...old.children]) if (key(child) && !wanted.has(key(child))) child.remove();
    const keyed = new Map([...old.children].filter(key).map((child) => [key(child), child]));
    let place = old.firstChild;
    for (const child of [...fresh.childNodes]) {
      const twin = key(child) ? keyed.get(key(child)) : place && !key(place) && place;
      if (twin?.nodeName !== child.nodeName) {
        old.insertBefore(child, place);
        continue;
      }
      // Moving a node would close it as a dialog, so what stands before a keyed one gives way instead.
      while (place !== twin && !key(place)) place = drop(place);
      if (twin === place) place = place.nextSibling;
      else old.insertBefore(twin, place);
      morph(twin, child);
    }
    while (place) place = drop(place);
  }

  function drop(node) {
    const next = node.nextSibling;
    node.remove();
    return next;
  }

  function show(page) {
    const focused = document.activeElement;
    morphChildren(main, one("main", page));
    if (focused.isConnected) focused.focus({ preventScroll: true });
    document.title = page.title;
    notify(one("#notice", page).textContent);
    settle();
  }

  function settle() {
    clearTimeout(nextPoll);
    const live = one("[data-poll]");
    if (live) nextPoll = setTimeout(poll, Number(live.dataset.poll) || 1000);
    document.dispatchEvent(new Event("thrice:updated"));
  }

  function poll() {
    if (document.hidden) document.addEventListener("visibilitychange", poll, { once: true });
    else refresh({ quietly: true });
  }

  /* Gives one of: where to go next, the page that came back, or the problem to show. */
  async function ask(target, options) {
    try {
      const answer = await fetch(target, { ...options, headers: { "Thrice-Script": "1" } });
      if (answer.headers.has("Thrice-Location")) return { next: answer.headers.get("Thrice-Location") };
      const page = localise(new DOMParser().parseFromString(await answer.text(), "text/html"));
      if (answer.ok) return { page };
      if (one("main .problem", page)) return { problem: one("main .problem", page) };
    } catch (error) {
      if (error.name === "AbortError") return {};
    }
    return { problem: one("#unreachable").content.firstElementChild.cloneNode(true) };
  }

  async function refresh({ quietly = false } = {}) {
    clearTimeout(nextPoll);
    reading?.abort();
    const mine = (reading = new AbortController());
    const busy = (is) => ((one("#loading").hidden = !is), main.setAttribute("aria-busy", is));
    busy(!quietly);
    const { next, page, problem } = await ask(address(), { signal: mine.signal });
    if (mine !== reading) return;
    busy(false);
    if (next) return location.assign(next);
    one("#trouble").replaceChildren(problem ?? "");
    if (page) show(page);
    else if (one("[data-poll]")) nextPoll = setTimeout(poll, 5000);
  }

  function go(target, how = "pushState") {
    if (new URL(target, location).href !== location.href) history[how](null, "", target);
    shown = address();
    return refresh();
  }

  function renewKey(form) {
    const key = one("[name=idempotency_key]", form);
    if (key) key.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  }

  function clearProblems(root) {
    for (const old of all("[data-refusal]", root)) old.remove();
    for (const control of all("[aria-invalid]", root)) {
      control.removeAttribute("aria-invalid");
      control.removeAttribute("aria-describedby");
    }
  }

  function showProblem(form, problem) {
    one("[data-retry]", problem)?.remove();
    const control = all(".field [name]", form).find(({ name }) => name === problem.dataset.field);
    const note = control ? one(".message", problem) : problem;
    note.dataset.refusal = "";
    if (control) {
      Object.assign(note, { className: "field-error", role: "alert", id: `refusal-${control.name}` });
      control.setAttribute("aria-invalid", "true");
      control.setAttribute("aria-describedby", note.id);
      control.closest("label").after(note);
      control.closest("details")?.setAttribute("open", "");
      return control.focus();
    }
    const buttons = all(".actions", form).findLast((row) => row.checkVisibility());
    if (buttons) buttons.before(note);
    else if (one(".field", form)) form.append(note);
    else one("#trouble").replaceChildren(note);
    note.scrollIntoView({ block: "nearest" });
  }

  const waiting = new WeakMap();

  async function send(form, button) {
    const target = button?.dataset.target ?? form.dataset.target;
    if (form.ariaBusy === "true") return void (button?.dataset.target && waiting.set(form, button));
    const fields = new FormData(form, button);
    const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
    form.ariaBusy = "true";
    const action = button?.getAttribute("formaction") ?? form.getAttribute("action");
    const { next, page, problem } = await ask(action, { method: "POST", body });
    const leaving = next && new URL(next, location).pathname !== location.pathname;
    if (leaving) return location[form.matches("#sign-in") ? "replace" : "assign"](next);
    form.ariaBusy = null;
    clearProblems(form);
    const outdated = fields.get("idempotency_key") !== form.elements.idempotency_key?.value;
    if (problem) showProblem(form, problem);
    else renewKey(form);
    if (page && target) {
      morphChildren(one(target), one("main", page) ?? page.body);
      settle();
    } else if (!problem) {
      form.closest("dialog")?.close();
      if (page) show(page);
      else await go(next), form.reset();
    }
    form.dispatchEvent(new CustomEvent("thrice:answered", { bubbles: true, detail: { refused: !!problem, outdated } }));
    const again = waiting.get(form);
    if (waiting.delete(form)) send(form, again);
  }

  const openers = new WeakMap();

  function openDialog(opener) {
    const dialog = document.getElementById(opener.dataset.dialog);
    clearProblems(dialog);
    // What was typed is kept for the button that it was typed under, and for no other.
    if (openers.has(dialog) && openers.get(dialog) !== opener) for (const form of all("form", dialog)) form.reset();
    openers.set(dialog, opener);
    for (const { name, value } of opener.attributes) {
      if (!name.startsWith("data-set-")) continue;
      const field = name.slice("data-set-".length);
      for (const control of all(`[name="${field}"]`, dialog)) control.value = value;
      for (const text of all(`[data-show="${field}"]`, dialog)) text.textContent = value;
    }
    all("form", dialog).forEach(renewKey);
    dialog.showModal();
  }

  document.addEventListener("submit", (event) => {
    const form = event.target;
    const back = one("[name=back]", form);
    if (back) back.value = address();
    if (form.matches("[method=post]:not([data-plain])")) send(form, event.submitter);
    else if (form.matches("[data-soft]")) {
      const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
      go((form.getAttribute("action") ?? location.pathname) + (query.size ? `?${query}` : ""));
    } else return;
    event.preventDefault();
  });

  document.addEventListener("input", ({ target }) => target.form && renewKey(target.form));

  document.addEventListener("change", ({ target }) => {
    const pressed = target.closest("[data-press]")?.dataset.press;
    if (pressed) target.form.requestSubmit(one(pressed, target.form));
    else if (target.form?.matches("[data-soft]")) target.form.requestSubmit();
  });

  const CLICKS = {
    "[data-dialog]": openDialog,
    "[data-close]": (button) => button.closest("dialog").close(),
    "[data-copy]": async (button) => {
      await navigator.clipboard.writeText(button.dataset.copy);
      notify(one("#notice").dataset.copied);
    },
    "a[data-retry]": () => refresh(),
    "a[data-soft]": async (link) => {
      const { href, hash, dataset } = link;
      const toTop = dataset.soft === "top";
      await go(href);
      if (hash) document.getElementById(hash.slice(1))?.focus();
      else if (toTop) scrollTo(0, 0);
    },
    "details[data-param] > summary": ({ parentElement: details }) => {
      const { param, value } = details.dataset;
      const target = new URL(location);
      details.open = !details.open;
      target.searchParams[details.open ? "append" : "delete"](param, value);
      go(target, "replaceState");
    },
  };

  document.addEventListener("click", (event) => {
    for (const menu of all("details.menu[open]")) if (!menu.contains(event.target)) menu.open = false;
    if (event.target.closest("a") && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    for (const [selector, act] of Object.entries(CLICKS)) {
      const element = event.target.closest(selector);
      if (element) return event.preventDefault(), void act(element);
    }
  });

  document.addEventListener("keydown", ({ key }) => {
    const menu = one("details.menu[open]");
    if (key === "Escape" && menu) (menu.open = false), one("summary", menu).focus();
  });

  addEventListener("popstate", () => address() !== shown && location.reload());
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

  function signInByLink() {
    const form = one("#sign-in");
    const token = new URLSearchParams(location.hash.slice(1)).get("token");
    if (!form || !token) return;
    history.replaceState(null, "", address());
    form.elements.token.value = token;
    // Elsewhere a stranger's link could put the reader in the stranger's account without a click.
    if (/^(localhost|127(\.\d+){3}|\[::1\])$/.test(location.hostname)) form.requestSubmit();
  }

  addEventListener("hashchange", signInByLink);
  signInByLink();
  localise(document);
  const section = one(".masthead [aria-current]");
  section?.parentElement.scrollTo({ left: section.offsetLeft - innerWidth / 2 });
  notify(one("#notice").textContent);
  one("dialog[data-open]")?.showModal();
  settle();
}
