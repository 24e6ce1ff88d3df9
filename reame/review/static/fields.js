// The fields of a row. Each holds its value as text in `cell`, and only the server says what that text means.
//
// A field has `box`, its element; `input`, which takes the focus; and `draw()`, which shows `cell`. One that can be
// filled from the document also has `startFilling()`. That returns a function to call with the selected text, as
// often as the selection changes.

import { button, element, fitHeight, percent } from "./common.js";
import { asGrid } from "./grid.js";

const HUES = [210, 140, 25, 285, 340, 180, 60];
const QUOTED_CHARACTERS = 200;
const EDITORS = { choice: asChoices, choices: asChoices, objects: asGrid };

// `listener` has `focused(field)` and `edited(field)`.
export function makeField(described, at, listener) {
  const field = { ...described, id: `field-${at}`, hue: HUES[at % HUES.length], note: element("small") };
  const label = element("label", { htmlFor: field.id, title: field.description }, field.name);
  const sureness = element("small", {}, field.confidence === null ? "" : `${percent(field.confidence)} sure`);
  field.box = element("div", { className: "field" }, element("div", { className: "head" }, label, sureness));
  field.box.classList.toggle("doubtful", field.doubtful);
  field.box.style.setProperty("--hue", field.hue);
  field.box.addEventListener("focusin", () => listener.focused(field));

  field.replaced = null; // The cell before the last change that the browser's own undo does not know of.
  field.edit = (cell, replaced = null) => {
    Object.assign(field, { cell, replaced });
    field.draw();
    listener.edited(field);
  };
  field.putBack = () => field.edit(field.replaced);
  const putBack = button("Put back what was there", field.putBack, { className: "link", tabIndex: -1 });

  const drawValue = (EDITORS[field.kind] ?? asText)(field);
  field.box.append(field.note, putBack);
  field.draw = () => {
    const changed = field.cell !== field.answer;
    field.box.classList.toggle("changed", changed);
    field.box.classList.remove("invalid");
    const said = field.answer.slice(0, QUOTED_CHARACTERS) || "nothing";
    field.note.textContent = changed && field.kind !== "objects" ? `The job said: ${said}` : "";
    putBack.hidden = [null, "", field.cell].includes(field.replaced);
    drawValue();
  };
  return field;
}

function asText(field) {
  const isList = field.kind === "texts";
  const isJson = ["list", "other"].includes(field.kind);
  const placeholder = isList ? "One on each line" : "Type it, or select it in the document";
  const input = element("textarea", { id: field.id, rows: 1, placeholder, spellcheck: false, dir: "auto" });
  input.addEventListener("input", () => field.edit(input.value));
  field.input = input;
  field.box.append(input);
  field.usesEnter = () => isList || isJson || field.cell.includes("\n");
  if (!isJson) {
    field.startFilling = () => {
      const before = field.cell;
      return (text) => {
        const value = text.replace(/\s+/g, " ");
        field.edit(isList ? `${before.replace(/(.)$/, "$1\n")}${value}\n` : value, before);
      };
    };
  }
  return () => {
    if (input.value !== field.cell) input.value = field.cell;
    fitHeight(input);
  };
}

function asChoices(field) {
  const many = field.kind === "choices";
  const placeholder = many ? "Type part of a name, then Enter" : "Type part of a name";
  const input = element("input", { id: field.id, placeholder, spellcheck: false, autocomplete: "off", dir: "auto" });
  const names = field.nullable && !many ? [...field.choices, ""] : field.choices;
  const shownAs = (name) => name || "(none)";
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ").trim();
  const chosen = () => (many ? JSON.parse(field.cell || "[]") : [field.cell]);
  const list = element("div", { className: "choices" });
  let aim = many ? -1 : names.indexOf(field.cell);
  let settled = field.cell; // What it goes back to when the typed part of a name is deleted.

  function matches() {
    const typed = plain(input.value);
    const rank = (name) => [name === typed, name.startsWith(typed), name.includes(typed)].indexOf(true);
    const ranked = names.map((name) => [typed ? rank(plain(shownAs(name))) : 0, name]);
    return ranked.filter(([place]) => place >= 0).sort((a, b) => a[0] - b[0]).map(([, name]) => name);
  }
  function pick(name) {
    const others = chosen().filter((each) => each !== name);
    settled = many ? JSON.stringify(chosen().includes(name) ? others : [...others, name]) : name;
    input.value = "";
    aim = many ? -1 : names.indexOf(name);
    field.edit(settled);
  }
  function aimAt(place) {
    aim = place;
    field.edit(many ? field.cell : (matches()[aim] ?? settled));
  }
  function clearSearch() {
    input.value = "";
    aimAt(-1);
  }

  input.addEventListener("input", () => aimAt(input.value ? 0 : -1));
  input.addEventListener("keydown", (event) => {
    if (event.isComposing || input.readOnly) return;
    const found = matches();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && found.length) aimAt((Math.max(aim + step, -1) + found.length) % found.length);
    else if (event.key === "Enter" && many && aim >= 0 && found.length) pick(found[aim]);
    else if (event.key === "Escape" && input.value) clearSearch();
    else return;
    event.preventDefault();
  });
  field.input = input;
  // Why the row cannot be saved yet, if what is typed here would be left out of it.
  field.unfinished = () => {
    if (input.value && !matches().length) return `Nothing in ${field.name} matches “${input.value}”.`;
    if (input.value && many) return `Choose what “${input.value}” stands for in ${field.name}, or delete it.`;
    return null;
  };
  field.box.classList.add("chooses");
  field.box.append(input, list);
  return () => {
    const buttons = matches().map((name, at) => {
      const properties = { tabIndex: -1, className: at === aim ? "aimed" : "", ariaPressed: String(chosen().includes(name)) };
      return button(shownAs(name), () => pick(name), properties);
    });
    list.replaceChildren(...buttons);
    list.scrollTop = (buttons[aim]?.offsetTop ?? 0) - list.clientHeight / 2;
  };
}
