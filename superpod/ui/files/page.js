// Asks for the page again every second, and changes only the elements that differ, so that focus,
// scrolling and selected text stay. The server has escaped all text, and nothing here builds markup.

const INTERVAL = 1000;
const TIMEOUT = 15000;
const UNITS = [["d", 86400], ["h", 3600], ["min", 60], ["s", 1]];

const search = document.getElementById("search");
const serverLost = document.getElementById("server-lost");
let version = document.body.dataset.version;
let clockOffset = 0;
let answeredAt = new Date();
let timer, request;

function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.hasAttribute("data-same") || old.isEqualNode(fresh)) return;
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  // A child matches the one with its id, or else the next of its kind that has none.
  const key = (node) => (node.id ? `${node.nodeName}#${node.id}` : node.nodeName);
  const unmatched = new Map();
  for (const child of old.childNodes) {
    if (!unmatched.has(key(child))) unmatched.set(key(child), []);
    unmatched.get(key(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(key(child))?.shift(), child]);
  for (const children of unmatched.values()) for (const child of children) child.remove();
  // Moving an element resets its scrolling, so put the elements in order first, and then the text.
  let next = old.firstElementChild;
  for (const [kept, child] of pairs) {
    if (kept) morph(kept, child);
    if (kept && kept === next) next = next.nextElementSibling;
    else if (child.nodeType === Node.ELEMENT_NODE) old.insertBefore(kept ?? child, next);
  }
  let previous = null;
  for (const [kept, child] of pairs) {
    const node = kept ?? child;
    const place = previous ? previous.nextSibling : old.firstChild;
    if (node.nodeType !== Node.ELEMENT_NODE && node !== place) old.insertBefore(node, place);
    previous = node;
  }
}

function showTimes(root) {
  for (const time of root.querySelectorAll("time[datetime]")) {
    const moment = new Date(time.dateTime);
    const seconds = (Date.now() + clockOffset - moment) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= 2 * size) ?? UNITS.at(-1);
    const span = `${Math.floor(Math.abs(seconds) / size)} ${unit}`;
    const relative = seconds < -1 ? `in ${span}` : `${span} ago`;
    // An alert would be read out again whenever its text changed.
    const text = time.classList.contains("fixed") ? moment.toLocaleString() : relative;
    if (time.textContent !== text) time.textContent = text;
  }
}

function show(answer) {
  clockOffset = 1000 * answer.getResponseHeader("superpod-now") - Date.now();
  if (answer.status === 200) {
    const focused = document.activeElement;
    const card = focused.closest(".card")?.id;
    showTimes(answer.response);
    morph(document.getElementById("live"), answer.response.getElementById("live"));
    // A card that has moved to another group is a new element.
    const kept = focused.isConnected ? focused : card && document.querySelector(`#${card} a`);
    if (kept && kept !== document.activeElement) kept.focus({ preventScroll: true });
  }
  version = answer.getResponseHeader("superpod-version");
  showTimes(document);
}

function finish(answer) {
  const answered = answer.status === 200 || answer.status === 204;
  timer = setTimeout(poll, INTERVAL);
  if (answered) {
    answeredAt = new Date();
    show(answer);
  } else if (serverLost.hidden) {
    serverLost.querySelector("time").textContent = answeredAt.toLocaleString();
  }
  serverLost.hidden = answered;
  const live = answered && !document.getElementById("live").classList.contains("lost");
  document.body.className = live ? "connected" : "disconnected";
}

// Unlike fetch, this gives a parsed document, so the page needs no right to parse strings as markup.
function poll() {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden) return;
  const query = new URLSearchParams(location.search);
  query.set("version", version);
  request = new XMLHttpRequest();
  request.open("GET", `update?${query}`);
  request.responseType = "document";
  request.timeout = TIMEOUT;
  request.onload = request.onerror = request.ontimeout = (event) => finish(event.target);
  request.send();
}

search.addEventListener("input", () => {
  const address = search.value.trim() ? `?${new URLSearchParams({ q: search.value })}` : "./";
  // Back leads to the SuperPod's page, but not through every letter.
  history[new URLSearchParams(location.search).has("superpod") ? "pushState" : "replaceState"](null, "", address);
  poll();
});

addEventListener("popstate", () => {
  search.value = new URLSearchParams(location.search).get("q") ?? "";
  poll();
});

// Cards in different groups need not line up, so take the nearest one that lies wholly above or below.
function nearestVertically(link, others) {
  const box = (element) => element.closest(".card").getBoundingClientRect();
  const from = box(link);
  const distance = (to) => {
    const gap = Math.max(to.top - from.bottom, from.top - to.bottom);
    return gap < 0 ? Infinity : gap + Math.abs(to.left - from.left) / 10;
  };
  const distances = others.map((other) => distance(box(other)));
  const least = Math.min(...distances);
  return least < Infinity ? others[distances.indexOf(least)] : undefined;
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === search) return;
  const links = [...document.querySelectorAll(".card h3 a")];
  const at = links.indexOf(event.target);
  if (event.key === "/") {
    search.select();
    search.focus();
  } else if (event.key === "Escape" && location.search) {
    document.getElementById("home").click();
  } else if (at >= 0 && event.key.startsWith("Arrow")) {
    const ahead = ["ArrowRight", "ArrowDown"].includes(event.key) ? links.slice(at + 1) : links.slice(0, at).reverse();
    const sideways = ["ArrowLeft", "ArrowRight"].includes(event.key);
    (sideways ? ahead[0] : nearestVertically(event.target, ahead))?.focus();
  } else {
    return;
  }
  event.preventDefault();
});

addEventListener("click", (event) => {
  if (!event.target.closest("a") && getSelection().isCollapsed) event.target.closest(".card")?.querySelector("a")?.click();
});

document.addEventListener("visibilitychange", poll);
poll();
