// Keeps a page up to date, and shows times in the reader's zone. The pages work without it.
//
// The server renders everything. The children of a `data-parts` element have ids, and one is
// replaced only if its markup has changed, so typed text and open sections stay as they are.

/** @type {WeakMap<Element, string>} Each part's markup as the server sent it. */
const sent = new WeakMap();
const CONTROLS = "a, button, summary, textarea, input, select";
const FIELDS = "form[method=post] :is(textarea, input[type=text])";

/** @typedef {HTMLTextAreaElement | HTMLInputElement} Field */

/** @param {Element} part */
const fieldsOf = (part) => /** @type {Field[]} */ ([...part.querySelectorAll(FIELDS)]);
/** @param {Field} field */
const keyOf = (field) => `${field.form?.action} ${field.name}`;
/** @param {Field} field */
const isTypedIn = (field) => field.value !== field.defaultValue;

/** @param {Element} part */
function remember(part) {
  sent.set(part, part.outerHTML);
  if (part.hasAttribute("data-parts")) [...part.children].forEach(remember);
}

/** @param {Element} part */
function adopt(part) {
  remember(part);
  for (const time of part.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    /** @type {Intl.DateTimeFormatOptions} */
    const detail = time.hasAttribute("data-clock")
      ? { second: "2-digit" }
      : { month: "short", day: "numeric" };
    time.title = date.toString();
    time.textContent = date.toLocaleString([], { hour: "2-digit", minute: "2-digit", ...detail });
  }
  for (const field of fieldsOf(part)) {
    field.value = sessionStorage.getItem(keyOf(field)) ?? field.value;
    if (isTypedIn(field)) field.closest("details")?.setAttribute("open", "");
  }
  return part;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function replace(shown, fresh) {
  const open = [...shown.querySelectorAll("details")].map((details) => details.open);
  const focused = [...shown.querySelectorAll(CONTROLS)].findIndex((it) => it.matches(":focus"));
  const typing = fieldsOf(shown).find((field) => field.matches(":focus"));
  shown.replaceWith(fresh);
  adopt(fresh);
  fresh.querySelectorAll("details").forEach((details, index) => {
    details.open ||= open[index] ?? false;
  });
  const field = fieldsOf(fresh).find((it) => it.name === typing?.name);
  if (typing) field?.setSelectionRange(typing.selectionStart, typing.selectionEnd);
  const control = typing ? field : fresh.querySelectorAll(CONTROLS)[focused];
  // A key that was meant for one button must not press another that has taken its place.
  if (control instanceof HTMLElement && control.localName !== "button") {
    control.focus({ preventScroll: true });
  }
}

/**
 * A part that the server no longer sends stays for as long as it holds typed text.
 * @param {Element} part
 */
function retire(part) {
  if (!fieldsOf(part).some(isTypedIn)) return part.remove();
  if (part.matches(".closed")) return;
  part.classList.add("closed");
  part.id += "-closed";
  for (const button of part.querySelectorAll("button")) button.disabled = true;
  const note = document.createElement("p");
  note.role = "alert";
  note.className = "problem";
  note.textContent = "This is no longer open, so what you typed was not sent.";
  part.prepend(note);
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function merge(shown, fresh) {
  const wanted = new Map([...fresh.children].map((part) => [part.id, part]));
  [...shown.children].filter((part) => !wanted.has(part.id)).forEach(retire);
  [...wanted.values()].forEach((part, index) => {
    const present = shown.querySelectorAll(":scope > :not(.closed)")[index];
    if (present?.id !== part.id) {
      shown.children.namedItem(part.id)?.remove();
      adopt(shown.insertBefore(part, present ?? null));
    } else if (part.hasAttribute("data-parts")) {
      merge(present, part);
    } else if (sent.get(present) !== part.outerHTML) {
      replace(present, part);
    }
  });
}

/**
 * A button that the change moves takes no click for a moment, as a new one does: see style.css.
 * @param {() => void} change
 */
function guardingButtons(change) {
  const buttons = [...document.querySelectorAll("main button")];
  const places = () => buttons.map((button) => JSON.stringify(button.getBoundingClientRect()));
  const before = places();
  change();
  const after = places();
  for (const button of buttons.filter((_, index) => before[index] !== after[index])) {
    for (const settling of button.getAnimations()) settling.currentTime = 0;
  }
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  if ([401, 403].includes(response.status)) location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!response.ok || !fresh) throw new Error(`the daemon answered ${response.status}`);
  document.title = page.title;
  main.dataset.refresh = fresh.dataset.refresh;
  guardingButtons(() => merge(main, fresh));
}

/** @param {HTMLElement} main */
function follow(main) {
  const seconds = Number(main.dataset.refresh);
  if (!seconds) return;
  setTimeout(async () => {
    const failed = !document.hidden && (await refresh(main).then(() => false, () => true));
    guardingButtons(() => document.getElementById("offline")?.toggleAttribute("hidden", !failed));
    follow(main);
  }, seconds * 1000);
}

// Typed text is kept until its form is sent, through updates and other forms' page loads.
addEventListener("input", ({ target }) => {
  const typing = fieldsOf(document.body).find((field) => field === target);
  if (typing) sessionStorage.setItem(keyOf(typing), typing.value);
});
addEventListener("submit", ({ target }) => {
  if (!(target instanceof HTMLFormElement)) return;
  if (target.matches("[action='/logout']")) sessionStorage.clear();
  for (const field of fieldsOf(target)) sessionStorage.removeItem(keyOf(field));
});
// A page that the browser has kept would show old rows, and buttons that take a click at once.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

for (const main of document.querySelectorAll("main")) {
  adopt(main);
  follow(main);
}
