// A page fills `main` once, and returns what to do with each fresh overview.

import { badge, empty, update } from "./dom.js";
import { editPage } from "./edit.js";
import { plural } from "./format.js";
import { overviewPage } from "./overview.js";
import { exportPage, logsPage, tapPage } from "./pages.js";
import { queriesPage, queryPage } from "./queries.js";
import { get } from "./server.js";
import { targetPage, targetsPage } from "./targets.js";

const PAGES = new Map(Object.entries({
  overview: overviewPage, queries: queriesPage, query: queryPage, edit: editPage,
  targets: targetsPage, target: targetPage, tap: tapPage, logs: logsPage, export: exportPage,
}));
const main = document.querySelector("main");
let refreshPage, timer;

async function open() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split("?");
  const page = PAGES.has(path) ? path : "overview";
  const parameters = Object.fromEntries(new URLSearchParams(query));
  for (const link of document.querySelectorAll("nav a")) {
    link.ariaCurrent = link.dataset.pages.split(" ").includes(page) ? "page" : null;
  }
  document.title = `${parameters.name ?? page[0].toUpperCase() + page.slice(1)} · sidecar`;
  const root = document.createElement("div");
  refreshPage = null;
  main.replaceChildren(root);
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  try {
    const refresh = await PAGES.get(page)(root, parameters);
    if (root.isConnected) refreshPage = refresh;
  } catch (error) {
    root.replaceChildren(empty(error.message));
  }
  await poll();
}

async function poll() {
  const health = document.getElementById("health");
  try {
    if (!document.hidden) {
      const overview = await get("v1/overview");
      const { problems } = overview;
      const tone = problems.some((problem) => problem.severe) ? "bad" : problems.length ? "warn" : "good";
      update(health, badge(problems.length ? plural(problems.length, "problem") : "Healthy", tone));
      await refreshPage?.(overview);
      main.classList.remove("stale");
    }
  } catch (error) {
    console.warn(error);
    update(health, badge("No answer from the server", "bad"));
    main.classList.add("stale");
  }
  clearTimeout(timer);
  timer = setTimeout(poll, 1000);
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
(prefersDark.onchange = () => setTheme(localStorage.getItem("theme") ?? (prefersDark.matches ? "dark" : "light")))();
document.getElementById("theme").onclick = () => {
  setTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
  localStorage.setItem("theme", document.documentElement.dataset.theme);
};
addEventListener("hashchange", open);
open();
