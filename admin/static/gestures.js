// One gesture has one effect.

// After a list moves or a page arrives, forms rest, so that a click meant for one never lands on another.
export const SETTLE_MS = 600;
// A page that comes later than this after a click is not under the second half of it.
const RECENT_MS = 3000;

// The server carries out the same form from the same view of a page only once.
let view = crypto.getRandomValues(new Uint32Array(4)).join("-");
let resting;

function rest(ms) {
  document.body.dataset.resting = "";
  clearTimeout(resting);
  resting = setTimeout(() => delete document.body.dataset.resting, ms);
}

const posts = (form) => form?.getAttribute("method") === "post";

document.addEventListener("formdata", ({ target, formData }) => {
  if (posts(target)) formData.set("page_view", view);
}, true);

addEventListener("pageshow", ({ persisted }) => {
  if (persisted) view += "+";
});

document.addEventListener("pointerdown", () => (sessionStorage.clickedAt = Date.now()), true);

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (event.target.closest(".settling") || (question && !confirm(question))) event.preventDefault();
  else if (posts(event.target)) rest(SETTLE_MS);
});

// Enter sends a form from its buttons and its text fields. It answers a held call from a button alone.
document.addEventListener("keydown", (event) => {
  const { key, repeat, target } = event;
  if (key !== "Enter" || !posts(target.form) || target.matches("textarea")) return;
  if (repeat || target.matches("[type=checkbox], [type=radio], [type=search], .approval input")) event.preventDefault();
});

rest(Date.now() - sessionStorage.clickedAt < RECENT_MS ? SETTLE_MS : 0);
// Reloading the answer to a form, or coming back to it, then asks for a page and sends nothing.
if (document.body.dataset.reloadAt) history.replaceState(null, "", document.body.dataset.reloadAt);
