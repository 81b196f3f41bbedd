// Rows as a table, and what became of a query's records as a funnel.

import { h, table } from "./dom.js";
import { count, sum, text, time } from "./format.js";

const MOST_COLUMNS = 40;
const LONGEST_CELL = 500;

/** Takes [time, record] pairs. */
export function rowsTable(rows) {
  const names = [...new Set(rows.flatMap(([, row]) => Object.keys(row)))].slice(0, MOST_COLUMNS);
  return table([
    ["Time", ([at]) => time(at), "dim time"],
    ...names.map((name) => [
      name,
      ([, row]) => (Object.hasOwn(row, name) ? cell(row[name]) : ""),
      rows.every(([, row]) => row[name] == null || typeof row[name] === "number") ? "number data" : "data",
    ]),
  ], rows);
}

function cell(value) {
  if (value === null) return h("span.dim", "null");
  const whole = text(value);
  const isLongFraction = typeof value === "number" && !Number.isInteger(value) && whole.length > 10;
  const short = isLongFraction ? String(Number(value.toPrecision(7))) : whole.slice(0, LONGEST_CELL);
  return short === whole ? whole : h("span", { title: whole.slice(0, 10 * LONGEST_CELL) }, short, isLongFraction ? "" : "…");
}

export function absenceNote({ field, skipped, never_seen, nearest }) {
  const state = never_seen ? " is in no sampled record." : ` was missing from ${count(skipped)}.`;
  return h("small.note", h("code", field), state, nearest && [" Did you mean ", h("code", nearest), "?"]);
}

export function funnel({ received, absences, mismatched, filtered, late, dropped, rows }) {
  const most = Math.max(received.total, rows.total, 1);
  const step = (title, amount, tone, ...notes) => h("li", { class: amount || notes.flat().length ? tone : "dim" },
    h("span", title), h("progress", { max: most, value: amount, "aria-hidden": "true" }), h("b", count(amount)), notes);
  const reasons = Object.entries(dropped).map(([why, n]) => h("small.note", `${why.replaceAll("_", " ")}: ${count(n)}`));
  return h("ol.funnel",
    step("Records in", received.total, ""),
    step("Missing a field", sum(absences.map((each) => each.skipped)), "bad", absences.map(absenceNote)),
    step("Wrong type", mismatched, "warn"),
    step("Filtered out", filtered, "plain"),
    step("Late", late, "warn"),
    step("Dropped", sum(Object.values(dropped)), "bad", reasons),
    step("Rows out", rows.total, "good"));
}
