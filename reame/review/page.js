// Shows one row at a time. All that comes from a document or a model is set as text, never as markup.
"use strict";

const HUES = [210, 140, 25, 285, 340, 180, 60];
const SHORT_TEXT = 300;
// A receipt has many short lines, which fit on the screen side by side.
const MANY_LINES = 24;
const SHORT_LINE = 20;
const $ = (id) => document.getElementById(id);
const percent = (share) => `${Math.round(100 * share)}%`;
const count = (number) => number.toLocaleString("en");

// For each of this tab's decisions, the call that undoes it and its row. They outlast a reload.
const decided = JSON.parse(sessionStorage.getItem("decided") ?? "[]");
let row = null;
let fields = [];
let active = null; // The field that a selection in the text goes to.
let busy = false;
let replace = false; // The person has been told that another tab checked this row.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function say(id, text) {
  $(id).textContent = text ?? "";
  $(id).hidden = !text;
}

async function call(name, body = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(name, request).catch(() => {
    throw { error: "Reame does not answer. Start `reame review` again, and then try again here." };
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw { error: `Reame answered with status ${response.status}.`, ...answer };
  return answer;
}

// One thing at a time, and the row stays on the screen until its decision is on the disk.
async function act(name, body, failed, then = () => {}) {
  if (busy) return;
  busy = true;
  try {
    const answer = await call(name, body);
    then();
    sessionStorage.setItem("decided", JSON.stringify(decided));
    failed = "That is saved, but there is no next row yet. ";
    show("row" in answer ? answer : await call("next"));
  } catch (problem) {
    say("problem", failed + (problem.error ?? problem));
    if (problem.code === "gone") decided.length = 0;
    replace = problem.code === "checked_elsewhere";
    const field = fields.find((each) => each.name === problem.field);
    field?.box.classList.add("invalid");
    field?.input.focus();
  } finally {
    busy = false;
  }
}

const cells = () => Object.fromEntries(fields.map((field) => [field.name, field.cell]));

function accept() {
  if (!row) return;
  const lost = fields.find((field) => field.matchesNothing?.());
  if (lost) return say("problem", `Nothing in ${lost.name} matches “${lost.input.value}”.`);
  const { key, shown, drawn } = row;
  act("accept", { key, shown, drawn, replace, cells: cells() }, "Not saved. ", () => decided.push(["undo", key]));
}

function skip() {
  if (row) act("skip", { key: row.key }, "Not skipped. ", () => decided.push(["unskip", row.key]));
}

function undo() {
  const [name, key] = decided.at(-1) ?? [];
  if (name) act(name, { key }, "Not undone. ", () => decided.pop());
}

function show(view) {
  row = view.row;
  replace = false;
  showProgress(view);
  say("problem", "");
  say("failure", row?.error && `The job could not answer this row: ${row.error}`);
  say("done", !row && (view.skipped ? "Every row is checked or skipped." : "Every row is checked."));
  $("document").hidden = $("accept").hidden = $("skip").hidden = !row;
  $("unskip").hidden = Boolean(row) || !view.skipped;
  $("undo").disabled = !decided.length;
  fields = (row?.fields ?? []).map(makeField);
  $("fields").replaceChildren(...fields.map((field) => field.box));
  if (!row) return;
  $("title").textContent = row.title;
  const sureness = row.confidence === null ? "" : `${percent(row.confidence)} sure`;
  say("why", [row.drawn && "drawn at random", sureness].filter(Boolean).join(" · "));
  getSelection().removeAllRanges();
  showText(row.pieces);
  $("scroller").scrollTop = 0;
  scrollTo(0, 0);
  fields.forEach((field) => field.draw());
  const first = fields.find((field) => field.doubtful) ?? fields[0];
  // On a phone, focus would bring up a keyboard over the text.
  if (!matchMedia("(pointer: coarse)").matches) first.input.focus({ preventScroll: true });
  activate(first);
}

function showProgress({ name, rows, checked, corrected, estimate, command, learns }) {
  document.title = `${name} · Reame review`;
  $("name").textContent = name;
  $("count").textContent = `${count(checked)} of ${count(rows)} checked · ${count(corrected)} corrected`;
  $("estimate").textContent = estimate.rows
    ? `Probably ${estimate.interval.map(percent).join(" to ")} of its rows are wholly right (95% interval). ` +
      `Of the rows drawn at random, ${estimate.right} of ${estimate.rows} needed no change.`
    : "Not known yet. Some rows are drawn at random, and only those count here.";
  $("advice").textContent = learns
    ? "After 20 rows or so, let the job learn from them and answer the others again:"
    : "This puts the checked rows in the output:";
  // So that no line ends within a flag.
  $("command").replaceChildren(...command.split(/( )/).map((word) => (word[0] === "-" ? element("span", {}, word) : word)));
}

function showText(pieces) {
  const nodes = pieces.map(([text, name]) => {
    const field = fields.find((each) => each.name === name);
    if (!field) return text;
    const mark = element("mark", { title: name, className: field === active ? "active" : "" }, text);
    mark.style.setProperty("--hue", field.hue);
    return mark;
  });
  $("text").replaceChildren(...nodes);
  const { length } = $("text").textContent;
  const lines = $("text").textContent.split("\n").length;
  $("text").className = lines > MANY_LINES && length / lines < SHORT_LINE ? "narrow" : length < SHORT_TEXT ? "short" : "";
}

function activate(field) {
  active = field;
  const marks = [...$("text").querySelectorAll("mark")];
  marks.forEach((mark) => mark.classList.toggle("active", mark.title === field.name));
  const own = marks.filter((mark) => mark.title === field.name);
  const { top, height } = $("scroller").getBoundingClientRect();
  const depths = own.map((mark) => mark.getBoundingClientRect().top - top);
  if (own.length && !depths.some((depth) => depth >= 0 && depth + 20 < height)) {
    $("scroller").scrollTop += depths[0] - height / 3;
  }
}

function makeField(described, at) {
  const chooses = described.kind.startsWith("choice");
  const field = { ...described, chooses, hue: HUES[at % HUES.length], note: element("small") };
  field.input = element(chooses ? "input" : "textarea", { id: `field-${at}`, spellcheck: false, dir: "auto" });
  field.input.addEventListener("focus", () => activate(field));
  const label = element("label", { htmlFor: field.input.id, title: field.description }, field.name);
  const sureness = element("small", {}, field.confidence === null ? "" : `${percent(field.confidence)} sure`);
  field.box = element("div", { className: "field" }, element("div", { className: "head" }, label, sureness), field.input);
  field.box.classList.toggle("doubtful", field.doubtful);
  field.box.classList.toggle("chooses", chooses);
  field.box.style.setProperty("--hue", field.hue);
  const drawValue = (chooses ? asChoices : asText)(field);
  field.box.append(field.note);
  field.draw = () => {
    const changed = field.cell !== field.answer;
    field.box.classList.toggle("changed", changed);
    field.box.classList.remove("invalid");
    field.note.textContent = changed ? `The job said: ${field.answer.slice(0, 200) || "nothing"}` : "";
    drawValue();
  };
  return field;
}

function asText(field) {
  const { input } = field;
  const hint = field.kind === "texts" ? "One on each line" : "Type it, or select it in the text";
  Object.assign(input, { rows: 1, placeholder: hint });
  let timer;
  input.addEventListener("input", () => {
    field.cell = input.value;
    field.draw();
    clearTimeout(timer);
    timer = setTimeout(() => read(field, false), 250);
  });
  return () => {
    if (input.value !== field.cell) input.value = field.cell;
    input.style.height = "auto";
    input.style.height = `${input.scrollHeight + 2}px`;
  };
}

function asChoices(field) {
  const { input } = field;
  const many = field.kind === "choices";
  const names = [...field.choices, ...(field.nullable && !many ? [""] : [])];
  const shownAs = (name) => name || "(none)";
  const plain = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replaceAll("_", " ").trim();
  const chosen = () => (many ? JSON.parse(field.cell || "[]") : [field.cell]);
  const list = element("div", { className: "choices" });
  let aim = many ? -1 : names.indexOf(field.cell);

  function matches() {
    const typed = plain(input.value);
    const rank = (name) => [name === typed, name.startsWith(typed), name.includes(typed)].indexOf(true);
    const ranked = names.map((name) => [typed ? rank(plain(shownAs(name))) : 0, name]);
    return ranked.filter(([place]) => place >= 0).sort((a, b) => a[0] - b[0]).map(([, name]) => name);
  }
  function pick(name) {
    const others = chosen().filter((each) => each !== name);
    field.cell = many ? JSON.stringify(chosen().includes(name) ? others : [...others, name]) : name;
    input.value = "";
    aim = many ? -1 : names.indexOf(name);
    field.draw();
  }
  function aimAt(place) {
    aim = place;
    if (!many) field.cell = matches()[aim] ?? field.answer;
    field.draw();
  }

  input.placeholder = many ? "Type part of a name, then Enter" : "Type part of a name";
  input.addEventListener("input", () => aimAt(input.value ? 0 : -1));
  input.addEventListener("keydown", (event) => {
    const found = matches();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && found.length) aimAt((Math.max(aim + step, -1) + found.length) % found.length);
    else if (event.key === "Enter" && many && aim >= 0 && found.length) pick(found[aim]);
    else if (event.key === "Escape" && input.value) (input.value = ""), aimAt(-1);
    else return;
    event.preventDefault();
  });
  field.matchesNothing = () => Boolean(input.value) && !matches().length;
  field.box.append(list);
  return () => {
    const buttons = matches().map((name, at) => {
      const properties = { type: "button", tabIndex: -1, className: at === aim ? "aimed" : "", onclick: () => pick(name) };
      return element("button", { ...properties, ariaPressed: String(chosen().includes(name)) }, shownAs(name));
    });
    list.replaceChildren(...buttons);
    list.scrollTop = (buttons[aim]?.offsetTop ?? 0) - list.clientHeight / 2;
  };
}

// Ask what a cell means, so that "18 June 2018" shows as the date that will be saved, and mark it in the text.
async function read(field, convert) {
  const [asked, cell] = [row, field.cell];
  const answer = fields.includes(field) && (await call("read", { key: row.key, cells: cells() }).catch(() => null));
  if (!answer || row !== asked || field.cell !== cell) return;
  const meant = answer.cells[field.name] ?? cell;
  if (convert) field.cell = meant;
  field.draw();
  if (answer.problems[field.name]) field.note.textContent = answer.problems[field.name];
  else if (meant !== field.cell && ["date", "number"].includes(field.kind)) field.note.textContent = `Saved as ${meant}`;
  // New marks would end a selection that is just beginning, or that a finger is still dragging.
  if (!selectedText() && !$("text").matches(":active")) showText(answer.pieces);
}

function selectedText() {
  const selection = getSelection();
  const within = $("text").contains(selection.anchorNode) && $("text").contains(selection.focusNode);
  return within ? selection.toString().trim().replace(/\s+/g, " ") : "";
}

let listBefore = null; // While a selection grows, it stays one entry of a list.
function takeSelection(isFinal) {
  const text = selectedText();
  if (!text) listBefore = null;
  if (!text || !active || active.chooses || active.kind === "json") return;
  listBefore ??= active.cell.replace(/(.)$/, "$1\n");
  active.cell = active.kind === "texts" ? `${listBefore}${text}\n` : text;
  active.draw();
  if (isFinal) {
    getSelection().removeAllRanges();
    active.input.focus({ preventScroll: true });
  }
  read(active, true);
}

let usesMouse = false;
document.addEventListener("pointerdown", (event) => (usesMouse = event.pointerType === "mouse"));
document.addEventListener("mouseup", (event) => usesMouse && takeSelection(event.detail < 2));
document.addEventListener("selectionchange", () => (usesMouse && selectedText()) || takeSelection(false));

document.addEventListener("keydown", (event) => {
  if (event.defaultPrevented || event.isComposing) return;
  const untouched = fields.every((field, at) => field.cell === row.fields[at].cell);
  const onOtherButton = event.target.matches("#actions button");
  let action;
  if (event.key === "Enter" && !event.shiftKey && !onOtherButton) action = accept;
  else if (event.key === "Escape") action = skip;
  else if (event.key === "z" && (event.ctrlKey || event.metaKey) && untouched) action = undo;
  else return;
  event.preventDefault();
  // A key that is held down must not accept rows that nobody has read.
  if (!event.repeat) action();
});
$("answer").addEventListener("submit", (event) => (event.preventDefault(), accept()));
$("skip").addEventListener("click", skip);
$("undo").addEventListener("click", undo);
$("unskip").addEventListener("click", () => act("unskip", {}, ""));
act("next", {}, "");
