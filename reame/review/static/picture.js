// The page of a PDF or a scan, with a box on each value. Places are in fractions of the page.

import { $, call, element, reveal, say } from "./common.js";

const CLICK_PIXELS = 5; // A pointer that moves less than this has clicked.
const PATIENCE = 300; // In milliseconds. The text stands in for a picture that takes longer.

let key = null; // Of the row whose file is shown.
let pages = 0;
let page = 1;
let boxes = [];
let fields = [];
let active = null;
let prefersText = false;
let isLate = false;
let lateTimer;

function layOut() {
  const showsPicture = Boolean(key) && !prefersText && !isLate;
  $("tools").hidden = !key;
  $("picture").hidden = $("picture-tools").hidden = !showsPicture;
  $("text").hidden = showsPicture;
  $("show-picture").ariaPressed = String(!prefersText);
  $("show-text").ariaPressed = String(prefersText);
  $("pager").hidden = pages < 2;
}

function endWaiting() {
  clearTimeout(lateTimer);
  isLate = false;
  layOut();
}

function fallBackToText(reason) {
  key = null;
  say("no-picture", reason);
  endWaiting();
}

// `cells()` gives the fields' cells as they are now.
export async function showPicture(row, rowFields, cells) {
  [key, pages, boxes, fields] = [row.has_picture ? row.key : null, 0, [], rowFields];
  $("scan").removeAttribute("src");
  $("picture").classList.add("loading");
  $("boxes").replaceChildren();
  say("no-picture", "");
  endWaiting();
  if (!key) return;
  lateTimer = setTimeout(() => {
    isLate = true;
    layOut();
  }, PATIENCE);
  try {
    const found = await call("boxes", { key, cells: cells() });
    if (fields !== rowFields) return;
    ({ pages, boxes } = found);
    turnTo((boxes.find((box) => box.field === active?.name) ?? boxes[0])?.page ?? 1);
  } catch (problem) {
    if (fields === rowFields) fallBackToText(problem.error);
  }
}

export async function updateBoxes(cells) {
  if (!key || !pages) return;
  const asked = fields;
  const found = await call("boxes", { key, cells }).catch(() => null);
  if (!found || fields !== asked) return;
  boxes = found.boxes;
  drawBoxes();
}

export function revealInPicture(field) {
  active = field;
  if (!key || !pages) return;
  const own = boxes.filter((box) => box.field === field.name);
  if (own.length && !own.some((box) => box.page === page)) turnTo(own[0].page);
  drawBoxes();
  revealActive();
}

function revealActive() {
  if (!$("picture").hidden) reveal([...$("boxes").querySelectorAll(".active")]);
}

function turnTo(number) {
  page = number;
  $("picture").classList.add("loading");
  $("scan").src = `picture?key=${key}&page=${page}`;
  $("page-number").textContent = `${page} of ${pages}`;
  $("previous-page").disabled = page === 1;
  $("next-page").disabled = page === pages;
  drawBoxes();
}

function place(node, [left, top, right, bottom]) {
  const sides = { left, top, width: right - left, height: bottom - top };
  for (const [name, share] of Object.entries(sides)) node.style[name] = `${100 * share}%`;
}

function drawBoxes() {
  const marks = boxes.filter((box) => box.page === page).map((box) => {
    const mark = element("div", { title: box.field, className: box.field === active?.name ? "box active" : "box" });
    mark.style.setProperty("--hue", fields.find((field) => field.name === box.field).hue);
    place(mark, box.box);
    return mark;
  });
  $("boxes").replaceChildren(...marks);
}

// Calls `pick({ key, page, box, whole })` after a click or a drag. A click's box has no size, and `whole` tells that it
// was a double click.
export function onPick(pick) {
  let start = null;
  let dragged = false;
  function boxBetween(one, other) {
    const { left, top, width, height } = $("scan").getBoundingClientRect();
    const across = [one, other].map((event) => (event.clientX - left) / width);
    const down = [one, other].map((event) => (event.clientY - top) / height);
    return [Math.min(...across), Math.min(...down), Math.max(...across), Math.max(...down)];
  }
  function endDrag() {
    start = null;
    $("drag").hidden = true;
  }
  const picture = $("picture");
  picture.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    [start, dragged] = [event, false];
    picture.setPointerCapture(event.pointerId);
  });
  picture.addEventListener("pointermove", (event) => {
    if (!start) return;
    dragged ||= Math.hypot(event.clientX - start.clientX, event.clientY - start.clientY) > CLICK_PIXELS;
    $("drag").hidden = !dragged;
    place($("drag"), boxBetween(start, event));
  });
  picture.addEventListener("pointerup", (event) => {
    if (start && dragged) pick({ key, page, box: boxBetween(start, event), whole: false });
    endDrag();
  });
  picture.addEventListener("pointercancel", endDrag);
  picture.addEventListener("click", (event) => {
    if (!dragged) pick({ key, page, box: boxBetween(event, event), whole: event.detail > 1 });
  });
}

function choose(text) {
  prefersText = text;
  layOut();
  reveal([...$("scroller").querySelectorAll(text ? "mark.active" : ".box.active")]);
}

$("scan").addEventListener("load", () => {
  $("picture").classList.remove("loading");
  $("picture").style.setProperty("--natural-width", `${$("scan").naturalWidth}px`);
  endWaiting();
  revealActive();
});
$("scan").addEventListener("error", () => fallBackToText("The page could not be drawn, so its text is shown."));
$("show-picture").addEventListener("click", () => choose(false));
$("show-text").addEventListener("click", () => choose(true));
$("previous-page").addEventListener("click", () => turnTo(page - 1));
$("next-page").addEventListener("click", () => turnTo(page + 1));
$("zoom").addEventListener("click", () => {
  $("zoom").ariaPressed = String($("picture").classList.toggle("zoomed"));
  revealActive();
});
