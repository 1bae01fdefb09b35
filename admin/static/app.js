// Pages work as plain forms and links. This adds the browser's key, live updates and small comforts.

import { keepDraft } from "./drafts.js";
import { SETTLE_MS } from "./gestures.js";
import { offerNames } from "./pickers.js";

const LIVE_MS = 1000;
const BACKGROUND_MS = 3000;
// The gateway may share the process, so a page that is slow to make is asked for less often.
const BACK_OFF = 10;
const SLOWEST_MS = 5000;

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Cookies go to every port of a host, but local storage belongs to this origin alone.
function browserKey() {
  if (!localStorage.remitKey) {
    const bytes = crypto.getRandomValues(new Uint8Array(32));
    localStorage.remitKey = [...bytes].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  }
  return localStorage.remitKey;
}

const get = (url) => fetch(url, { headers: { "Remit-Key": browserKey(), "Remit-Background": "1" } });
const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

document.addEventListener("formdata", ({ target, formData }) => {
  if (target.getAttribute("method") === "post") formData.set("browser_key", browserKey());
}, true);

document.addEventListener("click", async ({ target }) => {
  const copy = target.closest("[data-copy]");
  if (copy) {
    await navigator.clipboard.writeText(document.getElementById(copy.dataset.copy).textContent);
    copy.textContent = "Copied";
    await sleep(1500);
    copy.textContent = "Copy";
  }
  const download = target.closest("[data-download]");
  if (download) await save(download);
  const jump = target.closest("[data-line]");
  if (jump) selectLine(document.getElementById(jump.dataset.field), Number(jump.dataset.line));
  if (target.closest("#notify")) {
    await Notification.requestPermission();
    offerNotifications();
  }
  const menu = target.closest("#menu-button");
  if (menu) menu.ariaExpanded = String(menu.ariaExpanded !== "true");
});

// A plain link would not carry the browser's key.
async function save(button) {
  button.ariaBusy = "true";
  const file = await get(button.dataset.download).then((got) => got.ok && got.blob()).catch(() => null);
  button.ariaBusy = null;
  if (!file) return alert("The export failed, and nothing was saved. Reload the page and try again.");
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: button.dataset.name });
  link.click();
  URL.revokeObjectURL(link.href);
}

function selectLine(field, line) {
  const lines = field.value.split("\n");
  const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
  field.focus();
  field.setSelectionRange(start, start + (lines[line - 1] ?? "").length);
}

function numberLines(editor) {
  const [gutter, field] = editor.children;
  const draw = () => {
    gutter.textContent = field.value.split("\n").map((_, index) => index + 1).join("\n");
    gutter.scrollTop = field.scrollTop;
  };
  field.addEventListener("input", draw);
  field.addEventListener("scroll", draw);
  draw();
}

const relative = new Intl.RelativeTimeFormat("en");
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

function showTime(element) {
  const at = new Date(element.dateTime);
  const seconds = (at - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  const today = at.toDateString() === new Date().toDateString();
  let text = at.toLocaleString([], today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
  if ("relative" in element.dataset) {
    const soon = seconds > 5 ? "in under a minute" : "just now";
    text = unit ? relative.format(Math.round(seconds / size), unit) : soon;
  }
  if (element.textContent !== text) element.textContent = text;
  element.title = at.toLocaleString();
}

// A call's arguments can be large, so they are fetched once and not with each refresh.
async function loadPrivatePart(element) {
  const url = element.dataset.load;
  delete element.dataset.load;
  const response = await get(url).catch(() => null);
  if (response?.ok) {
    element.replaceChildren(...(await parse(response)).body.childNodes);
    for (const button of all("[data-needs-arguments]", element.closest("article, details"))) button.disabled = false;
  } else {
    element.dataset.load = url;
  }
}

function enhance() {
  all("time").forEach(showTime);
  all("[data-load]").forEach(loadPrivatePart);
}

// What the server last sent for each live element, before anything here changed it.
const served = new WeakMap();

// With its whole form, so that focus never passes to a button that does something else.
const signature = (control) => control.id || control.outerHTML + (control.form?.outerHTML ?? "");

function update(region, fresh) {
  const before = new Map([...region.children].map((child) => [child, child.offsetTop]));
  const current = new Map([...region.children].map((child) => [served.get(child), child]));
  const wanted = [...fresh.children].map((child) => {
    if (current.has(child.outerHTML)) return current.get(child.outerHTML);
    served.set(child, child.outerHTML);
    return child;
  });
  const focused = region.contains(document.activeElement) && signature(document.activeElement);
  for (const child of before.keys()) if (!wanted.includes(child)) child.remove();
  wanted.forEach((child, index) => {
    if (region.children[index] !== child) region.insertBefore(child, region.children[index] ?? null);
  });
  if (focused && !region.contains(document.activeElement)) {
    all("a, button, summary", region).find((control) => signature(control) === focused)?.focus({ preventScroll: true });
  }
  for (const child of wanted.filter((child) => before.get(child) !== child.offsetTop)) {
    child.classList.add("settling");
    sleep(SETTLE_MS).then(() => child.classList.remove("settling"));
  }
}

async function refreshRegions() {
  const regions = all("[data-live]");
  if (!regions.length || document.hidden || !document.body.dataset.address) return;
  const response = await get(document.body.dataset.address);
  if (!response.ok) return;
  const page = await parse(response);
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (fresh) update(region, fresh);
  }
}

function offerNotifications() {
  const button = document.getElementById("notify");
  if (button) button.hidden = window.Notification?.permission !== "default";
}

const title = document.title;
let announced = null;

function announce(waiting) {
  document.title = waiting.length ? `(${waiting.length}) ${title}` : title;
  for (const count of all("[data-waiting]")) count.textContent = waiting.length || "";
  const news = announced ? waiting.filter(({ id }) => !announced.has(id)) : [];
  announced = new Set(waiting.map(({ id }) => id));
  for (const { id, summary } of news) {
    document.getElementById("announcer").textContent = summary;
    if (window.Notification?.permission !== "granted" || document.hasFocus()) continue;
    new Notification("A call is waiting for you", { body: summary, tag: id }).onclick = () => {
      window.focus();
      location.assign(`/approvals/${id}`);
    };
  }
}

// Polling, because browsers allow six open connections to a host and each approval link is a tab.
async function keepFresh() {
  for (const child of all("[data-live] > *")) served.set(child, child.outerHTML);
  enhance();
  while ("signedIn" in document.body.dataset) {
    const started = performance.now();
    let reached = false;
    try {
      const response = await get("/waiting");
      if (response.status === 401) return location.assign(document.body.dataset.address || "/");
      if (response.ok) announce(await response.json());
      await refreshRegions();
      reached = response.status < 500;
    } catch {
      // The banner below says so, and the next round tries again.
    }
    document.getElementById("offline").hidden = reached;
    enhance();
    const backOff = Math.min(BACK_OFF * (performance.now() - started), SLOWEST_MS);
    await sleep(Math.max(document.hidden ? BACKGROUND_MS : LIVE_MS, backOff));
  }
}

all("form[data-draft]").forEach(keepDraft);
all(".picker").forEach((picker) => offerNames(picker, get));
for (const error of all('[role=alert] a[href^="#"]')) {
  const label = document.getElementById(error.getAttribute("href").slice(1))?.labels?.[0];
  if (label) error.prepend(`${label.textContent.trim()}: `);
}
all(".editor").forEach(numberLines);
offerNotifications();
document.querySelector("[data-focus]")?.focus();
if ("signedOut" in document.body.dataset) addEventListener("focus", () => location.assign(location.href));
document.querySelector("form[data-automatic]")?.requestSubmit();
keepFresh();
