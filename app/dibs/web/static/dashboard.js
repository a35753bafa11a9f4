"use strict";
// Fetches the page anew and changes only what differs, which keeps scroll, focus, selection and typing.

const PAUSE = 2000;
const PATIENCE = 30000;

const keyOf = (node) => node.id || node.dataset?.key || node.nodeName;

function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  const spare = new Map();
  for (const child of old.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) patch(kept, child);
    return kept ?? child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const child of wanted) {
    // An element that moves loses focus, so the others move round the one that has it.
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

async function load() {
  const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!page.getElementById("updated")) throw new Error(`HTTP ${response.status}`);
  return page;
}

async function refresh() {
  const began = performance.now();
  if (!document.hidden) {
    const page = await load().catch(() => null);
    document.getElementById("offline").hidden = page !== null;
    for (const part of page ? ["main", "#updated"] : []) patch(document.querySelector(part), page.querySelector(part));
  }
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, PAUSE + 4 * Math.min(performance.now() - began, PAUSE * 2));
}

setTimeout(refresh, PAUSE);
