// A query's numeric columns over time, drawn by Plotly, which is fetched when the first chart is shown.

import { empty, h, update } from "./dom.js";
import { sum, text } from "./format.js";

const MOST_SERIES = 8;
const COLOURS = ["#3b82f6", "#f59e0b", "#10b981", "#ec4899", "#8b5cf6", "#06b6d4", "#84cc16", "#ef4444"];
const TICKS = [
  { dtickrange: [null, 999], value: "%H:%M:%S.%1f" },
  { dtickrange: [1000, 3_600_000], value: "%H:%M:%S" },
  { dtickrange: [3_600_001, null], value: "%b %-d %H:%M" },
];
let loading;

function loadPlotly() {
  return (loading ??= new Promise((resolve, reject) => {
    const script = h("script", { src: "static/plotly.min.js", onload: () => resolve(window.Plotly) });
    script.onerror = () => {
      loading = null;
      reject(new Error("The chart library could not be loaded."));
    };
    document.head.append(script);
  }));
}

/** Plotly reads tags, entities and `%{…}` in a label. */
const asLabel = (name) => name.slice(0, 40).replace(/[&<>%]/g, (mark) => `&#${mark.charCodeAt(0)};`);

function seriesOf(rows, keys, column) {
  const series = new Map();
  for (const [at, row] of rows) {
    const name = keys.map((key) => text(row[key] ?? null)).join(" · ") || column;
    if (!series.has(name)) series.set(name, new Map());
    if (row._retracted) series.get(name).delete(at);
    else if (typeof row[column] === "number") series.get(name).set(at, row[column]);
  }
  const weight = ([, points]) => sum([...points.values()].map(Math.abs));
  const largest = [...series].sort((a, b) => weight(b) - weight(a)).slice(0, MOST_SERIES);
  return [largest.sort(([a], [b]) => a.localeCompare(b)), series.size];
}

function traceOf([name, points], index) {
  const times = [...points.keys()].sort((a, b) => a - b);
  return {
    name: asLabel(name), x: times.map((at) => new Date(at)), y: times.map((at) => points.get(at)),
    mode: times.length > 40 ? "lines" : "lines+markers", line: { width: 2, color: COLOURS[index] }, marker: { size: 5 },
  };
}

function layoutFor(element, column) {
  const { color, borderColor, backgroundColor, fontFamily } = getComputedStyle(element);
  const axis = { gridcolor: borderColor, zerolinecolor: borderColor, automargin: true };
  return {
    width: element.clientWidth, height: 280, margin: { l: 40, r: 12, t: 8, b: 28 }, uirevision: column,
    paper_bgcolor: backgroundColor, plot_bgcolor: backgroundColor, font: { color, family: fontFamily, size: 12 },
    xaxis: { ...axis, type: "date", tickformatstops: TICKS, hoverformat: "%b %-d %H:%M:%S", nticks: 7 }, yaxis: { ...axis, rangemode: "tozero" },
    showlegend: true, legend: { orientation: "h", y: -0.14 }, hovermode: "x unified",
  };
}

export function resultChart() {
  const [plot, note] = [h("div.plot", { role: "img", "aria-label": "The rows below, over time" }), h("div")];
  const choice = h("select", { "aria-label": "Column to draw", onchange: () => draw(...latest) });
  const element = h("section.card", h("div.heading", h("h2", "Chart"), choice), plot, note);
  let latest;

  /** Takes [time, row] pairs, and the columns that the query groups by. */
  async function draw(rows, keys) {
    latest = [rows, keys];
    const entries = rows.slice(-200).flatMap(([, row]) => Object.entries(row));
    const columns = [...new Set(entries
      .filter(([name, value]) => typeof value === "number" && !keys.includes(name) && name !== "_revision")
      .map(([name]) => name))];
    update(choice, columns.map((name) => h("option", { value: name }, name)));
    plot.hidden = choice.hidden = !columns.length;
    if (!columns.length) return update(note, empty(rows.length ? "No column holds numbers." : "Waiting for rows."));
    const [series, total] = seriesOf(rows, keys, choice.value);
    try {
      const plotly = await loadPlotly();
      if (plot.isConnected) plotly.react(plot, series.map(traceOf), layoutFor(plot, choice.value), { displayModeBar: false });
      update(note, total > series.length && h("small.dim", `The ${series.length} largest of ${total} groups.`));
    } catch (error) {
      update(note, empty(error.message));
    }
  }

  return { element, draw };
}
