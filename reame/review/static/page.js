// Shows one row at a time, and sends the person's decisions.

import { $, call, isTouchScreen, percent, say } from "./common.js";
import { makeField } from "./fields.js";
import { Memory } from "./memory.js";
import { onPick, revealInPicture, showPicture, updateBoxes } from "./picture.js";
import { showProgress } from "./progress.js";
import { onRowChosen } from "./rows.js";
import { isSelecting, onSelection, revealInText, showText } from "./text.js";

// In milliseconds.
const TIME_TO_LOOK = 400; // A press that comes sooner after a row appears was meant for the row before.
const TYPING_PAUSE = 250;
const NOTICEABLE_WAIT = 200;
const LONG_WAIT = 3000;

let memory = null;
let row = null;
let fields = [];
let active = null; // The field that is filled from the document.
let shownAt = 0;
let isEdited = false; // Since the row was shown.
let busy = false;
let replace = false; // The person has been told that the row was checked elsewhere.
let undone = []; // What the latest run of undos undid.

const cells = () => Object.fromEntries(fields.map((field) => [field.name, field.cell]));

// Decisions

// Runs one action at a time. The row stays on the screen, and cannot be edited, until the action has ended.
async function act({ pending, failed }, action) {
  if (busy) return;
  setBusy(true);
  say("problem", "");
  const stalled = `${pending} Reame has not answered yet, so this is still pending. What you typed is kept.`;
  const timers = [setTimeout(say, NOTICEABLE_WAIT, "pending", pending), setTimeout(say, LONG_WAIT, "pending", stalled)];
  try {
    await action();
  } catch (problem) {
    say("notice", "");
    say("problem", `${problem.lead ?? failed} ${problem.error ?? problem}`.trim());
    replace = problem.code === "checked_elsewhere";
    const field = fields.find((each) => each.name === problem.field);
    field?.box.classList.add("invalid");
    field?.input.focus();
  } finally {
    timers.forEach(clearTimeout);
    say("pending", "");
    setBusy(false);
    memory?.keep();
  }
}

function setBusy(isBusy) {
  busy = isBusy;
  $("answer").ariaBusy = String(isBusy);
  $("fields").querySelectorAll("input, textarea").forEach((input) => (input.readOnly = isBusy));
  $("fields").querySelectorAll("button").forEach((button) => (button.disabled = isBusy));
  $("undo").disabled = !memory?.decisions.length;
}

async function moveOn(undoneBy, notice) {
  memory.decisions.push({ call: undoneBy, key: row.key });
  memory.keep();
  const view = await call("next").catch((problem) => {
    throw { ...problem, lead: `${notice} There is no next row yet.` };
  });
  show(view, notice);
}

const hasHadTimeToLook = () => isEdited || performance.now() - shownAt > TIME_TO_LOOK;

function hasBeenSeen() {
  const hasBeen = hasHadTimeToLook();
  if (!hasBeen) say("problem", "This row had only just appeared, so that press did nothing.");
  return hasBeen;
}

function accept() {
  if (!row || busy || !hasBeenSeen()) return;
  const unfinished = fields.map((field) => field.unfinished?.()).find(Boolean);
  if (unfinished) return say("problem", unfinished);
  const { key, shown, checked, drawn, title } = row;
  act({ pending: "Saving…", failed: "Not saved." }, async () => {
    row.checked = (await call("accept", { key, shown, checked, drawn, replace, cells: cells() })).checked;
    delete memory.drafts[key];
    await moveOn("undo", `Saved ${title}.`);
  });
}

function skip() {
  if (!row || busy || !hasBeenSeen()) return;
  const { key, title } = row;
  act({ pending: "Skipping…", failed: "Not skipped." }, async () => {
    await call("skip", { key });
    await moveOn("unskip", key in memory.drafts ? `Skipped ${title}. What you typed there is kept.` : `Skipped ${title}.`);
  });
}

function withdraw() {
  if (!row || busy || !hasBeenSeen()) return;
  const { key, checked, title } = row;
  act({ pending: "Saving…", failed: "Not saved." }, async () => {
    const view = await call("withdraw", { key, checked });
    memory.decisions.push({ call: "undo", key });
    show(view, `${title} is no longer checked.`);
  });
}

function undo() {
  const last = memory?.decisions.at(-1);
  if (!last) return;
  act({ pending: "Undoing…", failed: "Not undone." }, async () => {
    const view = await call(last.call, { key: last.key }).catch((problem) => {
      // It will never succeed, and must not block the decisions before it.
      if (["gone", "changed_since"].includes(problem.code)) memory.decisions.pop();
      throw problem;
    });
    memory.decisions.pop();
    const all = [...undone, view.undone];
    show(view, `Undone: ${all.join("; ")}.`);
    undone = all;
  });
}

const open = (key) => act({ pending: "Opening…", failed: "Not opened." }, async () => show(await call("open", { key })));

async function start() {
  const view = await call("next");
  memory = new Memory(view.job, view.session);
  const key = memory.openRow;
  show(key in memory.drafts ? await call("open", { key }).catch(() => view) : view);
}

// The row

function show(view, notice = "") {
  row = view.row;
  [replace, isEdited, undone, active] = [false, false, [], null];
  showProgress(view);
  say("notice", notice);
  say("problem", "");
  say("failure", row?.error && `The job could not answer this row: ${row.error}`);
  $("document").hidden = $("accept").hidden = $("skip").hidden = !row;
  $("withdraw").hidden = !row?.checked;
  $("unskip").hidden = Boolean(row) || !view.skipped;
  memory.openRow = row?.key ?? null;
  const draft = memory.drafts[row?.key];
  const typed = new Map(Object.entries(draft?.cells ?? {}));
  const described = (row?.fields ?? []).map((field) => ({ ...field, cell: typed.get(field.name) ?? field.cell }));
  fields = described.map((field, at) => makeField(field, at, { focused: activate, edited }));
  $("fields").replaceChildren(...fields.map((field) => field.box));
  document.body.classList.toggle("has-grid", fields.some((field) => field.kind === "objects"));
  if (!row) return;
  row.drawn ??= draft?.drawn ?? null;
  keepDraft();
  showRow();
  if (draft) read(fields.find((field) => typed.has(field.name)) ?? fields[0], false);
}

function showRow() {
  $("title").textContent = row.title;
  showState();
  getSelection().removeAllRanges();
  showText(row.pieces, fields, null);
  showPicture(row, fields, cells);
  $("scroller").scrollTo(0, 0);
  scrollTo(0, 0);
  fields.forEach((field) => field.draw());
  showSums(row.sums);
  const first = fields.find((field) => field.doubtful) ?? fields[0];
  // On a phone, focus would bring up a keyboard over the text.
  if (isTouchScreen()) document.activeElement.blur();
  else first.input.focus({ preventScroll: true });
  activate(first);
  shownAt = performance.now();
}

const showSums = (sums) => fields.forEach((field) => field.showSum?.(sums[field.name]));

function showState() {
  const tags = [];
  if (row.checked) tags.push("checked");
  if (row.key in memory.drafts) tags.push("not saved yet");
  if (row.drawn) tags.push("drawn at random");
  if (row.confidence !== null) tags.push(`${percent(row.confidence)} sure`);
  say("why", tags.join(" · "));
}

function activate(field) {
  $("accept-key").textContent = field.usesEnter?.() ? "Ctrl Enter" : "Enter";
  if (field === active) return;
  active = field;
  fields.forEach((each) => each.box.classList.toggle("active", each === field));
  revealInText(field);
  revealInPicture(field);
}

function keepDraft() {
  const unsaved = fields.filter((field) => field.cell !== field.stored).map((field) => [field.name, field.cell]);
  if (unsaved.length) memory.drafts[row.key] = { cells: Object.fromEntries(unsaved), drawn: row.drawn };
  else delete memory.drafts[row.key];
  memory.keep();
  showState();
}

let typingTimer;
function edited(field) {
  isEdited = true;
  say("problem", "");
  activate(field);
  keepDraft();
  clearTimeout(typingTimer);
  if (field.startFilling) typingTimer = setTimeout(() => read(field, false), TYPING_PAUSE);
}

// Ask what a cell means, so that "18 June 2018" shows as the date that will be saved, and mark it in the document.
async function read(field, convert) {
  if (!fields.includes(field)) return;
  const { cell } = field;
  const answer = await call("read", { key: row.key, cells: cells() }).catch(() => null);
  if (!answer || !fields.includes(field) || field.cell !== cell) return;
  const meant = answer.cells[field.name] ?? cell;
  if (convert && meant !== cell && !busy) return field.edit(meant, field.replaced);
  if (answer.problems[field.name]) field.note.textContent = answer.problems[field.name];
  else if (meant !== cell && ["date", "number"].includes(field.kind)) field.note.textContent = `Saved as ${meant}`;
  showSums(answer.sums);
  if (!isSelecting()) showText(answer.pieces, fields, active);
  updateBoxes(cells());
}

// Filling a field from the document

let filling = null;
async function fill(text, { isNew, isFinal }) {
  const field = active;
  // The second half of a double click in the list of rows can land on the document.
  if (busy || !field?.startFilling || !hasHadTimeToLook()) return;
  if (isNew || filling?.field !== field) filling = { field, take: field.startFilling() };
  try {
    await filling.take(text);
  } catch (problem) {
    return say("problem", problem.error);
  }
  if (isFinal && !isTouchScreen()) field.input.focus({ preventScroll: true });
  read(field, true);
}

let lastPick = Promise.resolve();
function pick(place) {
  const field = active;
  const kind = field.currentKind?.() ?? field.kind;
  // In turn, so that a double click's second answer replaces its first.
  lastPick = lastPick.then(async () => {
    const answer = await call("pick", { ...place, kind }).catch((problem) => say("problem", problem.error));
    if (answer?.text && field === active) await fill(answer.text, { isNew: !place.whole, isFinal: true });
  });
}

// Keys and buttons

function actionOfEnter(event) {
  if (event.ctrlKey || event.metaKey) return accept;
  if (event.shiftKey || event.altKey) return null;
  if (event.target === $("accept")) return accept;
  if (event.target.matches("button") || active?.usesEnter?.()) return null;
  // A phone's Enter key is how its keyboard is closed.
  return isTouchScreen() ? () => event.target.blur() : accept;
}

function actionOfControlZ() {
  if (active && active.replaced !== null) return () => busy || active.putBack();
  // Once something is typed, the key is the text's, however often it is pressed.
  return isEdited ? null : undo;
}

document.addEventListener("keydown", (event) => {
  // Safari ends an input method's composition before it reports the Enter that confirms it, with this key code.
  if (event.defaultPrevented || event.isComposing || event.keyCode === 229 || $("rows").open) return;
  let action = null;
  if (event.key === "Enter") action = actionOfEnter(event);
  else if (event.key === "Escape") action = skip;
  else if (event.key === "z" && (event.ctrlKey || event.metaKey) && !event.shiftKey) action = actionOfControlZ();
  if (!action) return;
  event.preventDefault();
  // A key that is held down must not decide on rows that nobody has read.
  if (!event.repeat) action();
});

const unskip = () => act({ pending: "Opening…", failed: "" }, async () => show(await call("unskip")));
for (const [id, action] of Object.entries({ accept, skip, withdraw, undo, unskip })) {
  $(id).addEventListener("click", (event) => {
    if (event.detail < 2) action();
  });
}
onSelection(fill);
onPick(pick);
onRowChosen(open);
act({ pending: "Opening…", failed: "" }, start);
