import { address, card, empty, h, search, table, update } from "./dom.js";
import { count, duration, plural, rate, size } from "./format.js";
import { pipelinePicture } from "./pipeline.js";

const FEW_PROBLEMS = 5;

export function overviewPage(root) {
  const [tiles, problems, drops] = [h("div.tiles"), h("div"), h("div")];
  const picture = pipelinePicture();
  const filter = search("Find a tag, target, query or output", () => picture.filter(filter.value));
  let showsAll = false;
  root.append(h("h1.unseen", "Overview"), tiles, problems,
    h("section.card", h("div.heading", h("h2", "Pipeline"), filter), picture.element), drops);

  return function refresh(overview) {
    const { flows, gauges } = overview;
    update(tiles,
      tile("Records in", rate(flows.in), `${count(flows.in.total)} in all`),
      tile("Result rows", rate(flows.rows), `${count(flows.rows.total)} in all`),
      tile("Delivered", rate(flows.delivered), `${count(flows.delivered.total)} in all`),
      tile("Dropped", rate(flows.dropped), `${count(flows.dropped.total)} in all`, flows.dropped.rate && "bad"),
      tile("Memory", size(gauges.memory_bytes), `${size(gauges.disk_free_bytes)} of disk free`),
      tile("Up", duration(overview.now - overview.started), plural(gauges.connections, "connection")));
    const hidden = showsAll ? 0 : Math.max(overview.problems.length - FEW_PROBLEMS, 0);
    const showAll = () => {
      showsAll = true;
      refresh(overview);
    };
    update(problems, overview.problems.length > 0 && h("ul.problems", { "aria-label": "Problems" },
      overview.problems.slice(0, overview.problems.length - hidden).map(problemItem),
      hidden > 0 && h("li.more", h("button", { onclick: showAll }, `Show ${hidden} more`))));
    picture.draw(overview);
    update(drops, overview.drops.length > 0 && card("Dropped records", table([
      ["Reason", (drop) => drop.reason.replaceAll("_", " ")],
      ["Where", (drop) => `${drop.kind} ${drop.name}`],
      ["Now", (drop) => rate(drop.flow), "number"],
      ["In all", (drop) => count(drop.flow.total), "number"],
    ], overview.drops)), !flows.in.total && !overview.queries.length && firstSteps());
  };
}

function tile(title, value, note, tone) {
  return h("div.tile", { class: tone }, h("span", title), h("strong", value), h("small", note));
}

export function problemItem({ severe, kind, name, text, hint }) {
  const [label, href] = {
    query: ["Open", address("query", name)],
    target: ["Open", address("target", name)],
    tag: ["Tap", address("tap", name)],
  }[kind] ?? ["Logs", address("logs")];
  return h("li", { class: severe ? "bad" : "warn" }, h("span", text, " ", h("b", hint)), h("a", { href }, label));
}

function firstSteps() {
  return card("Nothing has arrived yet",
    empty("Point fluentd at the Forward port, or try one record. Then ", h("a", { href: address("edit") }, "write a query"), "."),
    h("pre.code", `echo '{"path": "/", "status": 200}' | sidecar send --tag www`));
}
