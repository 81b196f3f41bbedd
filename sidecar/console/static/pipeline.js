// Tags, targets, queries and outputs as four columns, with a line wherever records can pass.

import { address, contains, h, update } from "./dom.js";
import { count, plural, rate, size } from "./format.js";

const MOST_IN_COLUMN = 9;
const SVG = "http://www.w3.org/2000/svg";
const COLUMNS = { tag: "Tags", target: "Targets", query: "Queries", output: "Outputs" };
const PAGES = { tag: "tap", target: "target", query: "query" };

function graphOf({ tags, targets, queries, outputs, problems }) {
  const nodes = new Map();
  const add = (kind, name, flow, note, onward, intake = flow?.total) => {
    const id = `${kind} ${name}`;
    const to = Object.entries(onward).flatMap(([next, names]) => names.map((each) => `${next} ${each}`));
    nodes.set(id, { id, kind, name, flow, intake, note, to, from: [] });
  };
  for (const { name, flow, targets: target, outputs: output, route } of tags) {
    add("tag", name, flow, `${count(flow.total)} in${route ? "" : " · no route"}`, { target, output });
  }
  for (const { name, flow, queries: query, fields } of targets) {
    const readers = query.length ? plural(query.length, "query", "queries") : "no query";
    add("target", name, flow, `${plural(fields, "field")} · ${readers}`, { query });
  }
  for (const { name, received, rows, suspended, feeds, outputs: output } of queries) {
    const note = suspended ? "suspended" : `${count(received.total)} in → ${plural(rows.total, "row")}`;
    add("query", name, suspended ? null : rows, note, { target: feeds, output }, received.total);
  }
  for (const { name, flow, type, queued_bytes, failures } of outputs) {
    const notes = [type, queued_bytes && `${size(queued_bytes)} queued`, failures && plural(failures, "failure")];
    add("output", name, flow, notes.filter(Boolean).join(" · "), {});
  }
  for (const node of nodes.values()) for (const id of node.to) nodes.get(id)?.from.push(node.id);
  for (const problem of problems.toReversed()) {
    Object.assign(nodes.get(`${problem.kind} ${problem.name}`) ?? {}, { problem });
  }
  return nodes;
}

/** The ids of `starts`, and of all that feeds them or that they feed. */
function connected(nodes, starts) {
  return new Set(["from", "to"].flatMap((direction) => {
    const reached = new Set(starts);
    for (const id of reached) for (const next of nodes.get(id)?.[direction] ?? []) reached.add(next);
    return [...reached];
  }));
}

function nodeElement({ id, kind, name, flow, note, problem }) {
  const tone = problem ? (problem.severe ? "bad" : "warn") : flow?.total ? "" : "idle";
  const href = PAGES[kind] ? address(PAGES[kind], name) : address("logs");
  return h("a.node", { href, class: tone, "data-id": id, title: problem?.text ?? name },
    h("b", name), flow && h("span", rate(flow)), h("small", note));
}

function curve(from, to) {
  const [x1, y1] = [from.right, from.top + from.height / 2];
  const [x2, y2] = [to.left, to.top + to.height / 2];
  if (x2 > x1) return `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
  const middle = (from.left + to.right) / 2;
  return `M${from.left} ${y1 + 10}C${middle} ${y1 + 10} ${middle} ${y2 + 10} ${to.right} ${y2 + 10}`;
}

export function pipelinePicture() {
  const [columns, lines] = [h("div.columns"), document.createElementNS(SVG, "svg")];
  const element = h("div.pipeline", lines, columns);
  let nodes = new Map();
  let wanted = "";
  let pointed;

  function drawColumns() {
    const all = [...nodes.values()];
    const found = connected(nodes, all.filter((node) => contains(node.name, wanted)).map((node) => node.id));
    const troubled = connected(nodes, all.filter((node) => node.problem && node.kind !== "output").map((node) => node.id));
    const places = new Map();
    const place = (node) => Math.min(MOST_IN_COLUMN, ...node.from.map((id) => places.get(id) ?? MOST_IN_COLUMN));
    // Totals count by order of magnitude, so that boxes of about the same weight do not trade places.
    const weight = (node) => (node.problem ? 400 : troubled.has(node.id) ? 200 : 0)
      + (place(node) < MOST_IN_COLUMN ? 100 : 0) + Math.floor(Math.log10(node.intake || 0.1));
    update(columns, Object.entries(COLUMNS).map(([kind, title]) => {
      const own = all.filter((node) => node.kind === kind && found.has(node.id));
      // Each box stands as near as it can to what feeds it, which keeps lines from crossing.
      const chosen = own.toSorted((a, b) => weight(b) - weight(a)).slice(0, MOST_IN_COLUMN).sort((a, b) => place(a) - place(b));
      chosen.forEach((node, index) => places.set(node.id, index));
      return h("div.column", h("h3", title, h("span", count(own.length))), chosen.map(nodeElement),
        own.length > chosen.length && h("small.rest", `and ${own.length - chosen.length} more`),
        !own.length && h("small.rest.none", "none"));
    }));
    drawLines();
  }

  function drawLines() {
    const origin = element.getBoundingClientRect();
    const boxes = new Map([...columns.querySelectorAll(".node")].map((box) => {
      const { x, y, width, height } = box.getBoundingClientRect();
      return [box.dataset.id, new DOMRect(x - origin.x, y - origin.y, width, height)];
    }));
    const lit = pointed && connected(nodes, [pointed]);
    update(lines, [...boxes].flatMap(([id, box]) => nodes.get(id).to.filter((to) => boxes.has(to)).map((to) => {
      const [path, node] = [document.createElementNS(SVG, "path"), nodes.get(id)];
      const isBlocked = (node.kind === "tag" ? node : nodes.get(to)).problem?.severe;
      path.setAttribute("d", curve(box, boxes.get(to)));
      path.classList.add(isBlocked ? "bad" : node.flow?.total ? "flowing" : "idle");
      path.classList.toggle("faint", Boolean(lit) && !(lit.has(id) && lit.has(to)));
      return path;
    })));
  }

  function point(event) {
    pointed = event.type.match(/over|in$/) && event.target.closest(".node")?.dataset.id;
    drawLines();
  }

  for (const type of ["pointerover", "pointerleave", "focusin", "focusout"]) columns.addEventListener(type, point);
  new ResizeObserver(drawLines).observe(element);
  lines.ariaHidden = "true";
  return {
    element,
    draw(overview) {
      nodes = graphOf(overview);
      drawColumns();
    },
    filter(text) {
      wanted = text;
      drawColumns();
    },
  };
}
