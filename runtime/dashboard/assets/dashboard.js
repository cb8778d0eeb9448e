// Keeps a page up to date, and sends its forms without leaving it. Every page works without this.

const REFRESH_MS = 3000;
/** A page waits this many times as long as it took to come, so a slow server is asked less. */
const RESTRAINT = 25;
const NOTICE_MS = 8000;
const PATIENCE_MS = 20_000;
/** The visitor and this script set these, so a refresh leaves them alone. */
const OWN_ATTRIBUTES = new Set(["open", "aria-busy"]);
const LIVE_WORDS = { live: "Live", paused: "Paused", lost: "Out of touch" };

let timer = 0;
let noticeTimer = 0;
let loading = new AbortController();
let isPaused = false;
let isPressing = false;

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/**
 * A form's field can hide its `id` property, but not the attribute.
 * @param {Node} node
 */
const keyOf = (node) => (node instanceof Element ? node.getAttribute("id") : null);

/**
 * Whether `old` can be made into `fresh`. A form never becomes another, which a key meant for it would send.
 * @param {Node} old
 * @param {Node} fresh
 */
function isAlike(old, fresh) {
  if (old.nodeName !== fresh.nodeName || keyOf(old) !== keyOf(fresh)) return false;
  if (!(old instanceof HTMLFormElement && fresh instanceof HTMLFormElement)) return true;
  return old.getAttribute("action") === fresh.getAttribute("action");
}

/**
 * Changes only what differs, so that focus, scroll positions and typed text stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (OWN_ATTRIBUTES.has(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unused = new Set(old.childNodes);
  const children = [...fresh.childNodes].map((wanted) => {
    for (const child of unused) {
      if (!isAlike(child, wanted)) continue;
      unused.delete(child);
      morph(child, wanted);
      return child;
    }
    return wanted;
  });
  for (const child of unused) child.remove();
  let place = old.firstChild;
  for (const child of children) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

/** Whether a change now would spoil a selection, or move a button from under the pointer. */
function isEngaged() {
  const isSelecting = getSelection()?.isCollapsed === false;
  return isPressing || isSelecting || document.querySelector("dialog[open]") !== null;
}

/** @param {keyof typeof LIVE_WORDS} state */
function showLiveness(state) {
  const button = byId("live");
  if (!button) return;
  button.dataset.state = state;
  button.textContent = LIVE_WORDS[state];
  button.title = isPaused ? "Keep this page up to date" : "Hold this page still";
}

/** @param {number} delay */
function schedule(delay) {
  clearTimeout(timer);
  if (isPaused || document.hidden || !byId("page")?.hasAttribute("data-live")) return;
  timer = setTimeout(() => (isEngaged() ? schedule(REFRESH_MS / 3) : load(true)), delay);
}

/**
 * Fetches this page again. A refresh yields to the visitor, and brings no notice.
 * @param {boolean} isRefresh
 */
async function load(isRefresh) {
  clearTimeout(timer);
  loading.abort();
  const own = (loading = new AbortController());
  const start = performance.now();
  try {
    const headers = new Headers(isRefresh ? { "wharfie-refresh": "1" } : {});
    const signal = AbortSignal.any([own.signal, AbortSignal.timeout(PATIENCE_MS)]);
    const reply = await fetch(location.href, { headers, signal });
    if (reply.redirected) return location.reload();
    // What was last known is of more use than the news that the database is away.
    if (reply.status >= 500 || reply.status === 429) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (!isRefresh || !isEngaged()) adopt(fresh);
    showLiveness(isPaused ? "paused" : "live");
  } catch {
    if (own.signal.aborted) return;
    showLiveness("lost");
  }
  schedule(Math.min(Math.max(REFRESH_MS, (performance.now() - start) * RESTRAINT), PATIENCE_MS));
}

/** @param {Document} fresh */
function adopt(fresh) {
  const [page, freshPage] = [byId("page"), fresh.getElementById("page")];
  if (!page || !freshPage) throw new Error("the reply is not a page");
  const focused = document.activeElement;
  morph(page, freshPage);
  // An element that moves loses the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) {
    focused.focus({ preventScroll: true });
  }
  const notice = fresh.querySelector(".notice");
  if (notice) showNotice(notice);
}

/** @param {Element} notice */
function showNotice(notice) {
  byId("notices")?.replaceChildren(notice);
  clearTimeout(noticeTimer);
  if (notice.hasAttribute("data-fleeting"))
    noticeTimer = setTimeout(() => notice.remove(), NOTICE_MS);
}

/** @param {string} detail */
function showProblem(detail) {
  const notice = Object.assign(document.createElement("div"), { className: "notice bad" });
  const text = Object.assign(document.createElement("pre"), { textContent: detail });
  const button = Object.assign(document.createElement("button"), { textContent: "Dismiss" });
  button.toggleAttribute("data-dismiss");
  notice.append(text, button);
  showNotice(notice);
}

/**
 * @param {string} question
 * @param {Element | null} button The one that was pressed.
 * @returns {Promise<boolean>}
 */
function ask(question, button) {
  const [dialog, text, agree] = ["confirm", "question", "agree"].map(byId);
  if (!(dialog instanceof HTMLDialogElement) || !text || !agree) return Promise.resolve(false);
  text.textContent = question;
  agree.textContent = button?.textContent ?? "Go on";
  agree.className = button?.classList.contains("danger") ? "primary danger" : "primary";
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** @param {HTMLFormElement} form */
async function send(form) {
  const fields = new FormData(form);
  const question = form.dataset.confirm;
  if (question) {
    if (!(await ask(question, form.querySelector("button")))) return;
    fields.set("confirmed", "yes");
  }
  const encoded = () => new URLSearchParams([...fields].map(([name, value]) => [name, `${value}`]));
  const body = form.enctype === "multipart/form-data" ? fields : encoded();
  form.setAttribute("aria-busy", "true");
  try {
    const headers = { "wharfie-script": "1" };
    const reply = await fetch(form.getAttribute("action") ?? "", { method: "POST", headers, body });
    if (reply.redirected) return location.reload();
    const text = await reply.text();
    const isPlain = reply.headers.get("content-type")?.startsWith("text/plain");
    if (!reply.ok || !isPlain)
      return showProblem(isPlain ? text : `The server answered ${reply.status}.`);
    if (text !== location.pathname + location.search) return location.assign(text);
    form.reset();
    await load(false);
  } catch {
    showProblem("The server did not answer, so this may or may not have been done.");
  } finally {
    form.removeAttribute("aria-busy");
  }
}

/** @param {Element} button */
async function copy(button) {
  const source = button.previousElementSibling;
  if (!source) return;
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    // A page that did not come over HTTPS has no clipboard.
    getSelection()?.selectAllChildren(source);
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || form.method !== "post" || "plain" in form.dataset)
    return;
  event.preventDefault();
  if (!form.hasAttribute("aria-busy")) send(form);
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element)) return;
  if (!target.closest(".namespace")) document.querySelector(".namespace")?.removeAttribute("open");
  if (target.matches("[data-copy]")) copy(target);
  if (target.matches("[data-dismiss]")) target.closest(".notice")?.remove();
  if (target.matches("#live")) {
    isPaused = !isPaused;
    loading.abort();
    showLiveness(isPaused ? "paused" : "live");
    schedule(0);
  }
});

document.addEventListener("keydown", (event) => {
  const isTyping =
    event.target instanceof Element && event.target.matches("input, textarea, select");
  if (event.key === "Escape") document.querySelector(".namespace")?.removeAttribute("open");
  if (event.key !== "/" || isTyping || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  byId("find")?.focus();
});

document.addEventListener("pointerdown", (event) => (isPressing = event.button === 0));
for (const release of ["pointerup", "pointercancel", "pointermove"]) {
  document.addEventListener(release, (event) => {
    isPressing &&= event instanceof PointerEvent && event.buttons !== 0;
  });
}
document.addEventListener("visibilitychange", () => schedule(0));

document.documentElement.toggleAttribute("data-scripted");
const sections = document.querySelector(".sidebar nav");
const current = sections?.querySelector("[aria-current]");
if (sections && current instanceof HTMLElement)
  sections.scrollLeft = current.offsetLeft - innerWidth / 3;
const firstNotice = document.querySelector(".notice");
if (firstNotice) showNotice(firstNotice);
showLiveness("live");
schedule(REFRESH_MS);
