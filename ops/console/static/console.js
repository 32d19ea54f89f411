// Keeps the parts of a page that are marked data-live current. The server
// renders and escapes everything; without this script the pages still work.
"use strict";

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(60000) });
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(next.querySelector("#problem")?.textContent ?? response.statusText);
  if (document.querySelector("#problem")) return location.reload();
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = next.getElementById(part.id);
    // Replacing a part would take the focus or the selection away from the reader.
    const selection = getSelection();
    const inUse = part.querySelector(":focus-visible, :active") || (!selection.isCollapsed && selection.containsNode(part, true));
    if (fresh && !inUse && !fresh.isEqualNode(part)) part.replaceWith(fresh);
  }
}

async function poll() {
  const stale = document.getElementById("stale");
  const began = performance.now();
  try {
    if (!document.hidden) await refresh();
    stale.hidden = true;
  } catch (error) {
    stale.textContent = "This page is out of date: " + error.message;
    stale.hidden = Boolean(document.querySelector("#problem"));
  }
  // A page that is costly to NATS is asked for less often.
  setTimeout(poll, Math.min(Math.max(1000, 10 * (performance.now() - began)), 15000));
}

if (document.querySelector("[data-live]")) setTimeout(poll, 1000);
