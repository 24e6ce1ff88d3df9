// The page is renewed in place, since a reload would clear what the reader has selected.
const RENEW_MS = 5000;

// Make `shown` equal to `fresh`. Only what differs is touched, so a selection elsewhere stays.
function update(shown, fresh) {
  if (shown.nodeName !== fresh.nodeName) {
    shown.replaceWith(fresh);
  } else if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
  } else if (!shown.isEqualNode(fresh)) {
    for (const name of shown.getAttributeNames()) {
      if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);
    const old = [...shown.childNodes];
    const wanted = [...fresh.childNodes];
    wanted.forEach((child, index) => (index < old.length ? update(old[index], child) : shown.append(child)));
    old.slice(wanted.length).forEach((child) => child.remove());
  }
}

// Returns false once the server refuses the key. The page then says to reload.
async function renew() {
  try {
    const options = { headers: { "X-Requested-With": "fetch" }, signal: AbortSignal.timeout(30000) };
    const reply = await fetch(location.origin + location.pathname, options);
    if (!reply.ok && reply.status !== 401) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    document.title = fresh.title;
    update(document.querySelector("main"), fresh.querySelector("main"));
    return reply.ok;
  } catch {
    const state = document.getElementById("state");
    state.className = "stopped";
    state.textContent = "No answer from the server. The figures below are the last that it gave.";
    return true;
  }
}

async function keepRenewing() {
  if (await renew()) setTimeout(keepRenewing, RENEW_MS);
}
setTimeout(keepRenewing, RENEW_MS);
