"use strict";

const MOST_STACKS_OPENED = 5;
const search = document.getElementById("search");
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
let openedBySearch = [];

function filter() {
  const query = search.value.trim().toLowerCase();
  const matches = (element) => element.textContent.toLowerCase().includes(query);
  for (const details of openedBySearch) details.open = false;
  openedBySearch = [];
  for (const article of all("article")) {
    const stacks = all(".stack", article);
    const found = query && !matches(article.querySelector("h2")) ? stacks.filter(matches) : [];
    const kept = new Set(found.length ? found : stacks);
    article.hidden = !matches(article);
    for (const stack of stacks) stack.hidden = !kept.has(stack);
    for (const stack of found.slice(0, MOST_STACKS_OPENED)) {
      openedBySearch.push(...[stack, ...all(".fold", stack).filter(matches)].filter((d) => !d.open));
    }
  }
  for (const details of openedBySearch) details.open = true;
  for (const row of all("#matrix tbody tr")) {
    row.hidden = !matches(row) && all("a[href]", row).every((link) => targetOf(link).hidden);
  }
  const rows = all("#matrix tbody tr");
  const shown = rows.filter((row) => !row.hidden).length;
  document.getElementById("matches").textContent = query ? `${shown} of ${rows.length} match` : "";
}

function clearSearch() {
  search.value = "";
  filter();
}

function targetOf(link) {
  return document.getElementById(link.getAttribute("href").slice(1));
}

function reveal(target) {
  if (target.closest("[hidden]")) clearSearch();
  const isStack = target.matches("details");
  if (isStack) target.open = true;
  (isStack ? target.querySelector("summary") : target).focus({ preventScroll: true });
  target.scrollIntoView({ block: isStack ? "nearest" : "start" });
}

function step(by) {
  const articles = all("article:not([hidden])");
  const next = articles[articles.indexOf(document.activeElement.closest("article")) + by];
  if (next) reveal(next);
}

function toggleTheme() {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme || system) === "dark" ? "light" : "dark";
}

const KEYS = {
  "/": () => (search.focus(), search.select()),
  j: () => step(1),
  k: () => step(-1),
  t: toggleTheme,
  Escape: clearSearch,
};

search.addEventListener("input", filter);
document.getElementById("theme").addEventListener("click", toggleTheme);
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link) return;
  event.preventDefault();
  history.pushState(null, "", link.getAttribute("href"));
  reveal(targetOf(link));
});
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === search) {
    if (event.key === "Escape") clearSearch();
    if (event.key === "Escape" || event.key === "Enter") search.blur();
  } else if (Object.hasOwn(KEYS, event.key)) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
const linked = document.getElementById(location.hash.slice(1));
if (linked) reveal(linked);
