// Keeps a page current, and adds keys. Every page and form works without it.
"use strict";

const REFRESH_MS = 10_000;
const PATIENCE_MS = 8_000;
const MOST_SKIPS = 3;

// The server words every time, so it has to know the viewer's zone.
const zoneCookie = `fsc_zone=${encodeURIComponent(Intl.DateTimeFormat().resolvedOptions().timeZone)}`;
const hasZone = () => document.cookie.split("; ").includes(zoneCookie);
if (!hasZone()) {
  document.cookie = `${zoneCookie}; path=/fsc; max-age=31536000; samesite=lax`;
  if (hasZone() && decodeURIComponent(zoneCookie) !== `fsc_zone=${document.documentElement.dataset.zone}`) {
    location.reload();
  }
}

// What an action said belongs to this visit, and not to an address that is shared or reloaded.
if (new URLSearchParams(location.search).has("done")) history.replaceState(null, "", location.pathname);

const ownTitle = document.title;
let skips = 0;
let isRefreshing = false;

async function refresh() {
  // Leave alone for a while what somebody is copying.
  if (isRefreshing || (!getSelection().isCollapsed && skips++ < MOST_SKIPS)) return;
  skips = 0;
  isRefreshing = true;
  try {
    const reply = await fetch(document.body.dataset.refreshesFrom || location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    show(new DOMParser().parseFromString(await reply.text(), "text/html"));
  } catch {
    showLost();
  } finally {
    isRefreshing = false;
  }
}

function show(fresh) {
  if (!fresh.getElementById("read-at")) throw new Error("A proxy has answered in place of the board.");
  // Forms lie outside the live parts, so nothing that was typed is ever replaced.
  for (const part of document.querySelectorAll("[data-live]")) swap(part, fresh.getElementById(part.id));
  document.title = document.body.dataset.refreshesFrom ? ownTitle : fresh.title;
  document.body.className = fresh.body.className;
  document.getElementById("lost").hidden = true;
}

function swap(part, fresh) {
  for (const { id } of part.querySelectorAll("details[open]")) {
    fresh.ownerDocument.getElementById(id)?.setAttribute("open", "");
  }
  if (part.isEqualNode(fresh)) return;
  const focused = document.activeElement;
  const twins = (root) => [...root.querySelectorAll("a, summary")].filter((each) => nameOf(each) === nameOf(focused));
  const place = twins(part).indexOf(focused);
  part.replaceWith(fresh);
  twins(fresh)[place]?.focus({ preventScroll: true });
}

const nameOf = (control) => control.getAttribute("href") ?? control.parentElement?.id;

function showLost() {
  const banner = document.getElementById("lost");
  banner.querySelector("span").textContent = document.getElementById("read-at").textContent;
  banner.hidden = false;
  document.body.className = "unsure lost";
  document.title = "No answer · fsc";
}

function move(step) {
  const stops = [...document.querySelectorAll("main a.name")].filter((link) => link.checkVisibility());
  stops[Math.max(stops.indexOf(document.activeElement) + step, 0)]?.focus();
}

const KEYS = {
  "/": () => document.querySelector("[type=search]").select(),
  j: () => move(1),
  k: () => move(-1),
};

addEventListener("keydown", (event) => {
  if (event.target.matches("input, textarea, select")) {
    if (event.key === "Escape") event.target.blur();
  } else if (KEYS[event.key] && !(event.ctrlKey || event.metaKey || event.altKey)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

setInterval(refresh, REFRESH_MS);
addEventListener("online", refresh);
addEventListener("pageshow", (event) => event.persisted && refresh());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
