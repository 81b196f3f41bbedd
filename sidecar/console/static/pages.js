// The smaller pages: tap, logs and export.

import { address, attempt, badge, card, contains, empty, field, h, heading, search, table, update } from "./dom.js";
import { count, time } from "./format.js";
import { get, post } from "./server.js";

const SHOWN_EVENTS = 100;
const TONES = { warn: "warn", error: "bad", fatal: "bad" };
const WATCHER = crypto.getRandomValues(new Uint32Array(2)).join("");

export async function tapPage(root, { name: pattern = "**" }) {
  const [list, input] = [h("div"), h("input", { value: pattern, required: true })];
  const read = () => post("v1/tap", { watcher: WATCHER, pattern });
  const watch = () => (location.hash = address("tap", input.value.trim()));
  const toggle = () => (pause.textContent = (isPaused = !isPaused) ? "Resume" : "Pause");
  const pause = h("button", { type: "button", onclick: toggle }, "Pause");
  let [events, seen, isPaused] = [[], 0, false];
  root.append(heading("Tap"), card("", h("form.fields", { onsubmit: attempt(watch) },
    field("Tags of records and results, as in app.** or query.*", input), h("button.primary", "Watch"), pause)), card("", list));
  try {
    await read();
  } catch (error) {
    return update(list, empty(error.message));
  }

  return async () => {
    if (isPaused) return;
    const tapped = await read();
    seen += tapped.events.length + tapped.skipped;
    events = [...tapped.events.reverse(), ...events].slice(0, SHOWN_EVENTS);
    update(list, !events.length ? empty(`Waiting for anything tagged ${pattern}`) : [
      h("small.dim", `Showing ${events.length} of ${count(seen)}, newest first.`),
      table([
        ["Time", (event) => time(event.time), "dim time"],
        ["Tag", (event) => [event.tag, " ", event.query && badge("result")], "name"],
        ["Record", (event) => JSON.stringify(event.record).slice(0, 2000), "data wrap"],
      ], events),
    ]);
  };
}

export function logsPage(root) {
  const [list, filter] = [h("div"), search("Find in the log", draw)];
  let lines = [];
  root.append(heading("Logs", filter), card("", list));

  function draw() {
    const found = lines.filter((line) => contains(line.join(" "), filter.value)).slice(-300).reverse();
    update(list, !found.length ? empty("No line matches.") : table([
      ["Time", ([at]) => at.slice(0, 19), "dim time"],
      ["Level", ([, level]) => badge(level, TONES[level])],
      ["Message", ([, , text]) => text, "data wrap"],
    ], found));
  }

  return async () => {
    lines = await get("api/logs");
    draw();
  };
}

/** In the form of Norikra's --stats file. */
async function norikraStats() {
  const targets = [];
  for (const { name, auto_field } of await get("api/targets")) {
    const fields = (await get("api/fields", { target: name })).filter(({ type }) => type !== "hash" && type !== "array");
    targets.push({ name, fields: Object.fromEntries(fields.map((each) => [each.name, each])), auto_field });
  }
  const queries = (await get("api/queries")).map(({ name, group, expression }) => ({ name, group, expression }));
  return JSON.stringify({ targets, queries }, null, 2);
}

function download(name, text) {
  const href = URL.createObjectURL(new Blob([text]));
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

export async function exportPage(root) {
  const { yaml } = await get("v1/export");
  root.append(
    heading("Export",
      h("button", { onclick: () => download("queries.yaml", yaml) }, "Download YAML"),
      h("button", { onclick: attempt(async () => download("stats.json", await norikraStats())) }, "Download Norikra's stats.json")),
    h("p.lead", "What the console and the API have added. Move it into the config file and reload: the queries keep their windows."),
    card("", yaml === "queries: {}\n" ? empty("Nothing has been added yet.") : h("pre.code", { tabindex: 0 }, yaml)));
}
