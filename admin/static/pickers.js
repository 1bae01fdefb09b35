// Ticking a name adds a line to a text area, and unticking removes it.

const MOST_SHOWN = 200;
let known;

export function offerNames(picker, get) {
  const field = document.getElementById(picker.dataset.for);
  const list = picker.lastElementChild;
  const search = Object.assign(document.createElement("input"), { type: "search", placeholder: "Find" });
  search.setAttribute("aria-label", `Find ${picker.dataset.pick}`);
  list.before(search);
  const lines = () => field.value.split("\n").filter((line) => line.trim());
  const nameIn = (line) => (picker.dataset.ending ? line.split("=")[0] : line).trim();

  function choice(name) {
    const box = Object.assign(document.createElement("input"), { type: "checkbox" });
    box.checked = lines().map(nameIn).includes(name);
    box.onchange = () => {
      const others = lines().filter((line) => nameIn(line) !== name);
      field.value = [...others, ...(box.checked ? [name + picker.dataset.ending] : [])].join("\n");
      field.form.dispatchEvent(new Event("input"));
    };
    const label = Object.assign(document.createElement("label"), { className: "check" });
    label.append(box, name);
    return label;
  }

  async function draw() {
    if (!picker.open) return;
    known ??= await get("/names").then((response) => response.json()).catch(() => undefined);
    const wanted = search.value.toLowerCase();
    const found = known?.[picker.dataset.pick].filter((name) => name.toLowerCase().includes(wanted));
    list.replaceChildren(...(found ?? []).slice(0, MOST_SHOWN).map(choice));
    if (!found?.length) list.append(found ? "None found." : "The names could not be fetched.");
    if (found?.length > MOST_SHOWN) list.append("Type to find the others.");
  }

  picker.addEventListener("toggle", draw);
  for (const input of [search, field]) input.addEventListener("input", draw);
}
