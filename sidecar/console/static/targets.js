import { address, attempt, badge, card, contains, empty, field, h, heading, link, links, notify, search, table, update } from "./dom.js";
import { count, plural, rate } from "./format.js";
import { rowsTable } from "./results.js";
import { get, post } from "./server.js";

const FEW_QUERIES = 3;

function readers({ queries, flow }) {
  if (!queries.length) return badge("no query", flow.total && "warn");
  const rest = queries.length - FEW_QUERIES;
  return [links("query", queries.slice(0, FEW_QUERIES)), rest > 0 && h("span.dim", ` and ${rest} more`)];
}

export function targetsPage(root) {
  const [list, name] = [h("div"), h("input", { required: true })];
  const filter = search("Find a target", () => latest && refresh(latest));
  const open = async () => {
    await post("api/open", { target: name.value.trim(), auto_field: true });
    location.hash = address("target", name.value.trim());
  };
  let latest;
  root.append(heading("Targets", filter), card("", list), card("Open a target",
    h("form.fields", { onsubmit: attempt(open) }, field("Name", name), h("button", "Open"))));

  function refresh(overview) {
    latest = overview;
    const found = overview.targets.filter((target) => contains(target.name, filter.value));
    const nothing = overview.targets.length ? "No target matches." : "A target shows here once a record or a query names it.";
    update(list, !found.length ? empty(nothing) : table([
      ["Target", (target) => link("target", target.name), "name"],
      ["Fields seen", (target) => count(target.fields), "number"],
      ["In", (target) => rate(target.flow), "number"],
      ["Records", (target) => count(target.flow.total), "number"],
      ["Read by", readers],
    ], found));
  }

  return refresh;
}

function declaringForm(target) {
  const name = h("input", { required: true });
  const type = h("select", ["string", "integer", "float", "boolean"].map((each) => h("option", each)));
  const declare = async (event) => {
    await post("api/open", { target, auto_field: true });
    const { result } = await post("api/reserve", { target, fieldname: name.value.trim(), type: type.value });
    if (!result) notify(`${name.value} is declared already.`);
    event.target.reset();
  };
  return h("form.fields", { onsubmit: attempt(declare) }, field("Field", name), field("Type", type), h("button", "Declare"));
}

export function targetPage(root, { name }) {
  const [top, fields, records] = [h("div"), h("div"), h("div")];
  const close = async () => {
    if (!confirm(`Close ${name}, and remove the queries that read it?`)) return;
    await post("api/close", { target: name });
    location.hash = address("targets");
  };
  root.append(top, card("Fields", fields, declaringForm(name)), card("Sampled records", records));

  return async (overview) => {
    const detail = await get("v1/target", { name });
    const target = overview.targets.find((each) => each.name === name);
    update(top, heading(name,
      h("a.button", { href: `#/edit?${new URLSearchParams({ target: name })}` }, "Query this target"),
      detail.is_open && h("button.danger", { onclick: attempt(close) }, "Close")),
    target && h("p.lead", `${rate(target.flow)} · ${plural(target.flow.total, "record")} · `, readers(target)));
    update(fields, !detail.fields.length ? empty("No field is declared, and none has been seen.") : table([
      ["Field", (each) => each.name, "data"],
      ["Type", (each) => [each.type, " ", each.declared && badge("declared")]],
      ["In the sample", (each) => (each.share == null ? "–" : `${count(each.share * 100)}%`), "number"],
    ], detail.fields));
    const newest = detail.records.toReversed().map((event) => [event.time, event.record]);
    update(records, newest.length ? rowsTable(newest) : empty("No record has come since the server started."));
  };
}
