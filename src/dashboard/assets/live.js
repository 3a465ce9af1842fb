// Keeps a page up to date, and shows times in the reader's zone. The pages work without it.
//
// The server renders everything. The children of a `data-parts` element have ids, and one is
// replaced only if its markup has changed, so typed text and open sections stay as they are.

/** @type {WeakMap<Element, string>} Each part's markup as the server sent it. */
const sent = new WeakMap();
const CONTROLS = "a, button, summary, textarea, input, select";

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
  return part;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function replace(shown, fresh) {
  const open = [...shown.querySelectorAll("details")].map((details) => details.open);
  const focused = [...shown.querySelectorAll(CONTROLS)].findIndex((it) => it.matches(":focus"));
  shown.replaceWith(adopt(fresh));
  fresh.querySelectorAll("details").forEach((details, index) => {
    details.open ||= open[index] ?? false;
  });
  const control = fresh.querySelectorAll(CONTROLS)[focused];
  // A key that was meant for one button must not press another that has taken its place.
  if (control instanceof HTMLElement && control.localName !== "button") {
    control.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function merge(shown, fresh) {
  const wanted = new Map([...fresh.children].map((part) => [part.id, part]));
  [...shown.children].filter((part) => !wanted.has(part.id)).forEach((part) => part.remove());
  [...wanted.values()].forEach((part, index) => {
    const present = shown.children.item(index);
    if (present?.id !== part.id) {
      shown.children.namedItem(part.id)?.remove();
      shown.insertBefore(adopt(part), present);
    } else if (part.hasAttribute("data-parts")) {
      merge(present, part);
    } else if (sent.get(present) !== part.outerHTML) {
      replace(present, part);
    }
  });
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  if (response.status === 401) location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const fresh = page.querySelector("main");
  if (!response.ok || !fresh) throw new Error(`the daemon answered ${response.status}`);
  document.title = page.title;
  main.dataset.refresh = fresh.dataset.refresh;
  merge(main, fresh);
}

/** @param {HTMLElement} main */
function follow(main) {
  const seconds = Number(main.dataset.refresh);
  if (!seconds) return;
  setTimeout(async () => {
    const failed = !document.hidden && (await refresh(main).then(() => false, () => true));
    document.getElementById("offline")?.toggleAttribute("hidden", !failed);
    follow(main);
  }, seconds * 1000);
}

for (const main of document.querySelectorAll("main")) {
  adopt(main);
  follow(main);
}
