// Keeps the parts of a page that are marked data-live current, and says so when it cannot.
// The server renders and escapes everything; without this script the pages still work.
"use strict";

// An answer that takes longer than this leaves the page marked as out of date until it comes.
const patience = 4000;

const identity = node => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.key ?? ""}`;

// morph makes node equal to fresh in place, so that the focus, a selection and the scroll position survive.
function morph(node, fresh) {
  if (node.isEqualNode(fresh)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) return morphText(node, fresh.data);
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const unused = Map.groupBy(node.childNodes, identity);
  const pairs = [...fresh.childNodes].map(child => [unused.get(identity(child))?.shift(), child]);
  for (const gone of [...unused.values()].flat()) gone.remove();
  // Moving a node takes its focus away, so the others move around the one that has it.
  const wanted = pairs.map(([old, child]) => old ?? child);
  const anchor = wanted.findIndex(child => child.contains(document.activeElement));
  let next = node.firstChild;
  wanted.forEach((child, i) => {
    if (child === next || i === anchor) next = child.nextSibling;
    else node.insertBefore(child, next);
  });
  for (const [old, child] of pairs) if (old) morph(old, child);
}

// morphText keeps the start that has not changed, and any selection in it.
function morphText(node, text) {
  let same = 0;
  while (same < text.length && text[same] === node.data[same]) same++;
  node.replaceData(same, node.length - same, text.slice(same));
}

// warn takes the colour out of the page, and puts the reason in place of the verdict.
function warn(reason) {
  const time = document.querySelector("#verdict time")?.textContent;
  const stale = document.getElementById("stale");
  const text = (time ? `These figures are from ${time}. ` : "") + reason;
  if (stale.querySelector("span").textContent !== text) stale.querySelector("span").textContent = text;
  stale.hidden = false;
  document.title = "Out of date";
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(120000) });
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // The last figures are worth more than an error page.
  if (!fresh.getElementById("main") || (response.status >= 500 && !document.getElementById("problem"))) {
    return warn(fresh.getElementById("problem")?.textContent ?? `The console answers with status ${response.status}.`);
  }
  for (const part of document.querySelectorAll("[data-live]")) morph(part, fresh.getElementById(part.id));
  document.title = fresh.title;
  document.getElementById("stale").hidden = true;
}

// Nothing is read while nobody looks.
async function untilVisible() {
  while (document.hidden) {
    warn("Reading them again.");
    document.title = "Paused while hidden";
    await new Promise(resolve => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function poll() {
  await untilVisible();
  const began = performance.now();
  const watchdog = setTimeout(warn, patience, "The console is slow to answer.");
  await refresh().catch(() => warn("The console does not answer: it has stopped, or its tunnel has closed."));
  clearTimeout(watchdog);
  // A page that is costly to NATS is asked for less often.
  const took = performance.now() - began;
  setTimeout(poll, Math.min(Math.max(1000, 2 * took), patience));
}

setTimeout(poll, 1000);
