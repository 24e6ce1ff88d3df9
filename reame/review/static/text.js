// The row's text, with each value marked where it stands.

import { $, element, reveal } from "./common.js";

const SHORT_TEXT = 300;
// A receipt has many short lines, which fit on the screen side by side.
const MANY_LINES = 24;
const SHORT_LINE = 20;

export function showText(pieces, fields, active) {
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
  const isNarrow = lines > MANY_LINES && length / lines < SHORT_LINE;
  $("text").classList.toggle("narrow", isNarrow);
  $("text").classList.toggle("short", !isNarrow && length < SHORT_TEXT);
}

export function revealInText(field) {
  const marks = [...$("text").querySelectorAll("mark")];
  marks.forEach((mark) => mark.classList.toggle("active", mark.title === field.name));
  if (!$("text").hidden) reveal(marks.filter((mark) => mark.title === field.name));
}

function selectedText() {
  const selection = getSelection();
  const within = $("text").contains(selection.anchorNode) && $("text").contains(selection.focusNode);
  return within ? selection.toString().trim() : "";
}

// New marks would end a selection that is just beginning, or that a finger is still dragging.
export const isSelecting = () => Boolean(selectedText()) || $("text").matches(":active");

// Calls `take(text, { isNew, isFinal })` as a selection is made and changed.
export function onSelection(take) {
  let usesMouse = false;
  let isNew = true;
  function report(isFinal) {
    const text = selectedText();
    if (text) take(text, { isNew, isFinal });
    isNew = !text || isFinal;
    if (text && isFinal) getSelection().removeAllRanges();
  }
  document.addEventListener("pointerdown", (event) => (usesMouse = event.pointerType === "mouse"));
  // A double click may yet become a triple one, so its selection stays.
  $("document").addEventListener("mousedown", () => {
    document.addEventListener("mouseup", (event) => usesMouse && report(event.detail < 2), { once: true });
  });
  document.addEventListener("selectionchange", () => {
    if (!usesMouse || !selectedText()) report(false);
  });
}
