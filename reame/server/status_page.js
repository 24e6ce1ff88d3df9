// Renew the figures in place, since a reload would clear what the reader has selected.
async function renew() {
  try {
    const reply = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(30000) });
    if (!reply.ok) throw new Error(reply.statusText);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelectorAll("[data-live]");
    const selection = getSelection();
    document.querySelectorAll("[data-live]").forEach((part, index) => {
      if (selection.isCollapsed || !part.contains(selection.anchorNode)) part.replaceWith(fresh[index]);
    });
  } catch {
    const state = document.getElementById("state");
    state.className = "stopped";
    state.textContent = "No answer from the server. The figures below are the last that it gave.";
  }
  setTimeout(renew, 5000);
}
setTimeout(renew, 5000);
