// How far the checking has come, and what to run next.

import { $, count, element, percent, say } from "./common.js";

export function showProgress(view) {
  const { name, rows, checked, corrected, unanswered, estimate } = view;
  document.title = `${name} · Reame review`;
  $("name").textContent = name;
  const counts = [`${count(checked)} of ${count(rows)} checked`, `${count(corrected)} corrected`];
  if (unanswered) counts.push(`${count(unanswered)} unanswered`);
  $("count").textContent = counts.join(" · ");
  say("done", !view.row && whatIsLeft(view));
  $("estimate").textContent = estimate.rows
    ? `Probably ${estimate.interval.map(percent).join(" to ")} of its rows are wholly right (95% interval). ` +
      `Of the rows drawn at random, ${estimate.right} of ${estimate.rows} needed no change.`
    : "Not known yet. Some rows are drawn at random, and only those count here.";
  $("advice").textContent = advice(view);
  // So that no line ends within a flag.
  const words = view.command.split(/( )/).map((word) => (word[0] === "-" ? element("span", {}, word) : word));
  $("command").replaceChildren(...words);
}

function whatIsLeft({ skipped, unanswered }) {
  const state = skipped ? "checked or skipped" : "checked";
  if (!unanswered) return `Every row is ${state}.`;
  const left = unanswered === 1 ? "1 row is" : `${count(unanswered)} rows are`;
  return `The answered rows are all ${state}. ${left} still unanswered: run the command below.`;
}

function advice({ learns, unanswered }) {
  if (learns && unanswered) return "After 20 rows or so, let the job learn from them and answer all the others:";
  if (learns) return "After 20 rows or so, let the job learn from them and answer the others again:";
  if (unanswered) return "This answers the rest, and puts the checked rows in the output:";
  return "This puts the checked rows in the output:";
}
