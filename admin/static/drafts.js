// What is typed into a long form outlasts Back, a reload and a visit to another page, in this tab.

export function keepDraft(form) {
  const key = `draft ${location.pathname}`;
  const fields = () => [...form.elements].filter((field) => field.name && !field.matches("button, [name=seal]"));
  const valueOf = (field) => (field.type === "checkbox" ? (field.checked ? "on" : "") : field.value);
  const typed = () => JSON.stringify(Object.fromEntries(fields().map((field) => [field.name, valueOf(field)])));
  const keep = () => (sessionStorage[key] = typed());
  const [notice, restore, discard] = ["draft", "restore-draft", "discard-draft"].map((id) => document.getElementById(id));

  form.addEventListener("input", keep);
  // If saving fails, the page that says so keeps the draft again.
  form.addEventListener("submit", ({ submitter }) => {
    if (["save", "shadow"].includes(submitter?.value)) delete sessionStorage[key];
  });
  if (!document.body.dataset.address) return keep();
  if (!sessionStorage[key] || sessionStorage[key] === typed()) return;

  const draft = JSON.parse(sessionStorage[key]);
  notice.hidden = false;
  discard.onclick = () => {
    delete sessionStorage[key];
    location.reload();
  };
  if (String(Object.keys(draft)) === String(fields().map((field) => field.name))) {
    for (const field of fields()) field[field.type === "checkbox" ? "checked" : "value"] = draft[field.name];
    notice.firstElementChild.textContent = "This is your draft. It is not saved yet.";
    restore.remove();
  }
  // A draft with other rules than this page has needs the server to lay it out.
  restore.onclick = () => {
    const carrier = document.body.appendChild(document.createElement("form"));
    carrier.setAttribute("method", "post");
    for (const [name, value] of Object.entries({ ...draft, do: "more" })) {
      carrier.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    carrier.requestSubmit();
  };
}
