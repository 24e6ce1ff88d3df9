// The list of all rows, with its search.

import { $, button, call, element, say } from "./common.js";

const TYPING_PAUSE = 200;

// Calls `open(key)` for the row that is chosen.
export function onRowChosen(open) {
  let latest = 0;
  let timer;

  function entry(row) {
    const made = button("", () => {
      $("rows").close();
      open(row.key);
    });
    made.append(
      element("strong", { dir: "auto" }, row.title),
      element("small", { className: `tag ${row.state}` }, row.state),
      element("span", { dir: "auto" }, row.answer),
      element("small", { dir: "auto" }, row.excerpt),
    );
    return made;
  }

  async function load(start) {
    const asked = ++latest;
    $("more-rows").hidden = true;
    say("row-note", "Searching…");
    try {
      const found = await call("rows", { text: $("search").value, state: $("state").value, start });
      if (asked !== latest) return;
      if (!start) $("row-list").replaceChildren();
      $("row-list").append(...found.rows.map(entry));
      $("more-rows").hidden = !found.more;
      say("row-note", !$("row-list").children.length && "No row matches.");
    } catch (problem) {
      if (asked === latest) say("row-note", problem.error);
    }
  }

  $("show-rows").addEventListener("click", () => {
    $("rows").showModal();
    load(0);
  });
  $("search").addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => load(0), TYPING_PAUSE);
  });
  $("state").addEventListener("change", () => load(0));
  $("more-rows").addEventListener("click", () => load($("row-list").children.length));
  $("close-rows").addEventListener("click", () => $("rows").close());
}
