"use strict";
// Fetches the page anew and changes only what differs, which keeps scroll, focus, selection and typing.

// A page that sums months changes slowly, and may take long to make.
const SLOW = "slow" in document.body.dataset;
const PAUSE = SLOW ? 60000 : 2000;
const LONGEST_PAUSE = SLOW ? 300000 : 5000;
const LATE = SLOW ? 60000 : 4000;
const PATIENCE = SLOW ? 120000 : 30000;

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
  const text = await response.text();
  const page = new DOMParser().parseFromString(text, "text/html");
  if (page.getElementById("updated")) return page;
  // A standby says in a line of text why it has no answer. A proxy's error page is not worth showing.
  const told = response.headers.has("Retry-After") && response.headers.get("Content-Type")?.startsWith("text/plain");
  return told ? text.trim().slice(0, 200) : `dibs does not answer (HTTP ${response.status})`;
}

function warn(why) {
  const offline = document.getElementById("offline");
  offline.querySelector("span").textContent = why;
  offline.hidden = !why;
}

async function refresh() {
  const began = performance.now();
  if (!document.hidden) {
    const late = setTimeout(warn, LATE, "dibs is slow to answer, or hung");
    const answer = await load().catch(() => "dibs does not answer");
    clearTimeout(late);
    const failed = typeof answer === "string";
    warn(failed ? answer : "");
    for (const part of failed ? [] : ["main", "#updated", "#alerts"]) patch(document.querySelector(part), answer.querySelector(part));
  }
  // A page that is slow to make is asked for less often.
  setTimeout(refresh, Math.min(LONGEST_PAUSE, PAUSE + 4 * (performance.now() - began)));
}

setTimeout(refresh, PAUSE);
