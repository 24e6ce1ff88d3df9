// A list of objects, edited as a grid. The field's `cell` is a JSON list of rows, each a list of the cells' texts.

import { button, call, element, isTouchScreen } from "./common.js";

const WIDE_KINDS = ["text", "texts", "list", "other"];

export function asGrid(field) {
  const columns = field.children;
  const rows = () => JSON.parse(field.cell);
  const blankRow = () => columns.map(() => "");
  const widthOf = (column) => (WIDE_KINDS.includes(column.kind) ? "wide" : column.kind);
  const headings = columns.map((column) => element("small", { className: widthOf(column), title: column.description }, column.name));
  const body = element("div");
  const add = button("Add a row", () => insertRow(rows().length), { id: field.id });
  const sum = element("small", { className: "sum" });
  let current = { row: null, column: 0 }; // The cell that a selection fills. With no row, it fills a new one.

  const inputAt = (row, column) => body.children[row]?.querySelectorAll("textarea")[column];

  function change(from, update, replaced = null) {
    const changed = JSON.parse(from);
    update(changed);
    field.edit(JSON.stringify(changed), replaced);
  }

  function moveTo(row, column) {
    current = { row, column };
    markCurrent();
    // On a phone, focus would bring up a keyboard over the document.
    if (!isTouchScreen()) field.input.focus();
  }

  function insertRow(at) {
    change(field.cell, (all) => all.splice(at, 0, blankRow()));
    moveTo(at, 0);
  }

  function removeRow(at, event) {
    if (event.detail > 1) return; // A double click would also remove the row that moves up.
    current = { row: null, column: 0 };
    change(field.cell, (all) => all.splice(at, 1), field.cell);
  }

  function markCurrent() {
    body.querySelector(".current")?.classList.remove("current");
    field.input = inputAt(current.row, current.column) ?? add;
    if (field.input !== add) field.input.classList.add("current");
  }

  function makeInput(row, column) {
    const { name } = columns[column];
    const properties = { rows: 1, placeholder: name, ariaLabel: `${name}, row ${row + 1}`, spellcheck: false, dir: "auto" };
    const input = element("textarea", { ...properties, className: widthOf(columns[column]) });
    input.addEventListener("focus", () => {
      current = { row, column };
      markCurrent();
    });
    input.addEventListener("input", () => change(field.cell, (all) => (all[row][column] = input.value)));
    input.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.ctrlKey || event.metaKey || event.isComposing) return;
      event.preventDefault();
      if (input.readOnly) return;
      if (row + 1 < rows().length) inputAt(row + 1, column).focus();
      else if (rows()[row].some(Boolean)) insertRow(row + 1);
    });
    return input;
  }

  function makeRow(row) {
    const small = (text, title, action) => button(text, action, { title, ariaLabel: title, tabIndex: -1 });
    return element(
      "div",
      { className: "item" },
      element("div", { className: "cells" }, ...columns.map((_, column) => makeInput(row, column))),
      small("+", `Add a row above row ${row + 1}`, () => insertRow(row)),
      small("×", `Remove row ${row + 1}`, (event) => removeRow(row, event)),
    );
  }

  field.showSum = (addsUp) => {
    sum.textContent = { true: "The amounts add up.", false: "The amounts do not add up." }[addsUp] ?? "";
    sum.classList.toggle("wrong", addsUp === false);
  };
  field.usesEnter = () => true;
  field.currentKind = () => columns[current.column].kind;
  // In an empty row, whole lines of the document are parted into their cells. Elsewhere, the text fills one cell.
  field.startFilling = () => {
    const before = field.cell;
    const row = current.row ?? rows().length;
    const { column } = current;
    const cells = rows()[row] ?? blankRow();
    let latest;
    return async (text) => {
      latest = text;
      const split = cells.some(Boolean) ? { rows: [] } : await call("split", { field: field.name, text });
      if (latest !== text) return;
      const filled = split.rows.length ? split.rows : [cells.with(column, text.replace(/\s+/g, " "))];
      change(before, (all) => all.splice(row, 1, ...filled), before);
      current = { row: split.rows.length ? null : row, column };
      markCurrent();
    };
  };

  const heading = element("div", { className: "item headings" }, element("div", { className: "cells" }, ...headings));
  field.box.classList.add("grid");
  field.box.append(heading, body, element("div", {}, add, sum));
  field.input = add;
  add.addEventListener("focus", () => {
    current = { row: null, column: 0 };
    markCurrent();
  });
  return () => {
    const all = rows();
    while (body.children.length > all.length) body.lastChild.remove();
    while (body.children.length < all.length) body.append(makeRow(body.children.length));
    const texts = all.flat();
    const inputs = [...body.querySelectorAll("textarea")];
    const stale = inputs.filter((input, at) => input.value !== texts[at] || input === document.activeElement);
    inputs.forEach((input, at) => {
      if (input.value !== texts[at]) input.value = texts[at];
    });
    // All heights are read before any is set, so that a long list is laid out once.
    stale.forEach((input) => (input.style.height = "auto"));
    const heights = stale.map((input) => input.scrollHeight + 2);
    stale.forEach((input, at) => (input.style.height = `${heights[at]}px`));
    if (current.row >= all.length) current = { row: null, column: 0 };
    markCurrent();
  };
}
