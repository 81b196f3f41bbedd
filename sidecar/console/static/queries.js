import { resultChart } from "./chart.js";
import { address, attempt, badge, card, contains, empty, h, heading, link, links, search, table, update } from "./dom.js";
import { count, duration, rate, size, sum } from "./format.js";
import { highlighted } from "./highlight.js";
import { problemItem } from "./overview.js";
import { funnel, rowsTable } from "./results.js";
import { get, post } from "./server.js";

const SHOWN_ROWS = 100;
const MOST_CHARTED_ROWS = 20_000;

const problemsOf = (overview, name) => overview.problems.filter((each) => each.kind === "query" && each.name === name);
const nextClose = (query, now) => (query.next_due == null ? "–" : `in ${duration(query.next_due - now)}`);
const loss = (amount, tone) => h("span", { class: amount ? tone : "dim" }, count(amount));

function stateBadge(query, [problem]) {
  if (query.suspended) return badge("suspended");
  if (problem) return badge("problem", problem.severe ? "bad" : "warn");
  return query.received.total ? badge("running", "good") : badge("no input");
}

export function queriesPage(root) {
  const list = h("div");
  const filter = search("Find by name, target or group", () => latest && refresh(latest));
  let latest;
  root.append(heading("Queries", filter), card("", list));

  function refresh(overview) {
    latest = overview;
    const trouble = (query) => problemsOf(overview, query.name);
    const found = overview.queries
      .filter((query) => contains([query.name, query.group, ...query.targets].join(" "), filter.value))
      .sort((a, b) => Math.sign(trouble(b).length) - Math.sign(trouble(a).length));
    const nothing = overview.queries.length ? empty("No query matches.")
      : empty("There are no queries yet. ", h("a", { href: address("edit") }, "Write the first one"), ".");
    update(list, !found.length ? nothing : table([
      ["Query", (query) => link("query", query.name), "name"],
      ["State", (query) => stateBadge(query, trouble(query))],
      ["Owner", (query) => (query.in_config ? "config" : "API"), "dim"],
      ["Reads", (query) => links("target", query.targets)],
      ["In", (query) => rate(query.received), "number"],
      ["Records", (query) => count(query.received.total), "number"],
      ["Missing field", (query) => loss(sum(query.absences.map((each) => each.skipped)), "bad"), "number"],
      ["Wrong type", (query) => loss(query.mismatched, "warn"), "number"],
      ["Filtered", (query) => loss(query.filtered), "number"],
      ["Late", (query) => loss(query.late, "warn"), "number"],
      ["Rows", (query) => count(query.rows.total), "number"],
      ["Memory", (query) => size(query.state_bytes), "number"],
      ["Closes", (query) => nextClose(query, overview.now), "number"],
    ], found));
  }

  return refresh;
}

function actions({ entry, in_config, suspended }) {
  const edit = h("a.button", { href: address("edit", entry) }, in_config ? "Copy to editor" : "Edit");
  const change = (call) => post(`api/${call}`, { query_name: entry });
  const remove = async () => {
    if (!confirm(`Remove ${entry}, with its windows and unfetched rows?`)) return;
    await change("deregister");
    location.hash = address("queries");
  };
  return in_config ? edit : [
    edit,
    h("button", { onclick: attempt(() => change(suspended ? "resume" : "suspend")) }, suspended ? "Resume" : "Suspend"),
    h("button.danger", { onclick: attempt(remove) }, "Remove"),
  ];
}

function facts(query, { running, path }, now) {
  const onward = [...query.outputs, ...query.feeds.map((target) => `target ${target}`)];
  return h("dl", Object.entries({
    Reads: query.targets.length && links("target", query.targets),
    Tag: running?.tag,
    Group: query.group,
    "Goes to": onward.join(", "),
    Dialect: running?.dialect,
    State: running && size(query.state_bytes),
    "Next close": query.next_due && nextClose(query, now),
    "Defined in": query.in_config ? path : "the API",
  }).map(([term, value]) => (value ? h("div", h("dt", term), h("dd", value)) : null)));
}

export async function queryPage(root, { name }) {
  let detail = await get("v1/query", { name });
  if (detail.listed.name !== name) return location.replace(address("query", detail.listed.name));
  const [top, summary, recent, chart] = [h("div"), h("div.pair"), h("div"), resultChart()];
  let results = detail.results;
  root.append(top, summary, chart.element, card("Recent rows", recent));

  return async (overview) => {
    const query = overview.queries.find((each) => each.name === name);
    if (!query) return update(top, heading(name, badge("removed", "bad")));
    // Rows of the latest instant may still be coming, so they are asked for again.
    const after = results.at(-1)?.time ?? 0;
    detail = await get("v1/query", { name, after });
    if (detail.results.length) results = [...results.filter((each) => each.time < after), ...detail.results];
    let kept = 0;
    results = results.slice(results.findLastIndex((each) => (kept += each.rows.length) > MOST_CHARTED_ROWS) + 1);

    const problems = problemsOf(overview, name);
    update(top, heading([name, stateBadge(query, problems)], actions(query)),
      problems.length > 0 && h("ul.problems.here", problems.map(problemItem)));
    update(summary,
      card("Query", h("pre.code", highlighted(detail.listed.options.sql.trim())), facts(query, detail, overview.now)),
      card("Funnel", funnel(query)));
    const timed = (each) => each.rows.map((row) => [each.time, row]);
    const newest = results.slice(-SHOWN_ROWS).toReversed().flatMap(timed).slice(0, SHOWN_ROWS);
    const isPartial = sum(results.map((each) => each.rows.length)) < sum(results.map((each) => each.count));
    update(recent, newest.length ? rowsTable(newest) : empty("No rows yet."),
      isPartial && h("small.dim", "Large results are shown and charted in part. Outputs get every row."));
    chart.draw(results.flatMap(timed), detail.running?.keys ?? []);
  };
}
