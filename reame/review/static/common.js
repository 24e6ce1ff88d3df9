// What every part of the page uses. All that comes from a document or a model is set as text, never as markup.

const MARGIN = 48; // In pixels, around a mark that is scrolled to.

export const $ = (id) => document.getElementById(id);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (number) => number.toLocaleString("en");
export const isTouchScreen = () => matchMedia("(pointer: coarse)").matches;

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function button(text, onclick, properties = {}) {
  return element("button", { type: "button", onclick, ...properties }, text);
}

export function say(id, text) {
  $(id).textContent = text || "";
  $(id).hidden = !text;
}

export function fitHeight(textarea) {
  textarea.style.height = "auto";
  textarea.style.height = `${textarea.scrollHeight + 2}px`;
}

// The name is relative to the page's address, so each call carries the token.
export async function call(name, body = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(name, request).catch(() => {
    throw {
      error: "Reame does not answer. Start `reame review` again, and open its new address in this tab, which keeps what you typed.",
    };
  });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw { error: `Reame answered with status ${response.status}.`, ...answer };
  return answer;
}

// Scroll the document no further than it takes to show the first of these marks, unless one of them is in sight.
export function reveal(marks) {
  const frame = $("scroller").getBoundingClientRect();
  const isInSight = (mark) => {
    const { top, left } = mark.getBoundingClientRect();
    return top >= frame.top && top + 20 < frame.bottom && left >= frame.left && left + 20 < frame.right;
  };
  if (!marks.length || marks.some(isInSight)) return;
  const { top, right, bottom, left } = marks[0].getBoundingClientRect();
  const shift = (start, end, least, most) => Math.min(start - least - MARGIN, Math.max(0, end - most + MARGIN));
  $("scroller").scrollBy(shift(left, right, frame.left, frame.right), shift(top, bottom, frame.top, frame.bottom));
}
