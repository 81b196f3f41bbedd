import { address, attempt, card, empty, field, h, heading, update } from "./dom.js";
import { queryEditor } from "./editor.js";
import { plural } from "./format.js";
import { funnel, rowsTable } from "./results.js";
import { get, post } from "./server.js";

const TYPING_PAUSE = 200;

function starterFor(target) {
  return target ? `SELECT count(*) AS records\nFROM ${target}.win:time_batch(10 sec)` : sessionStorage.getItem("draft") ?? "";
}

function verdictOf({ outcome: { mistake, dialect }, absences, silent }) {
  if (mistake) return h("p.bad", mistake.line && `Line ${mistake.line}, column ${mistake.column}: `, mistake.message);
  const meant = (word) => (word ? ` Did you mean ${word}?` : "");
  const doubts = [
    ...Object.entries(silent).map(([target, similar]) => `No record has come for ${target}.${meant(similar)}`),
    ...absences.filter((each) => each.never_seen).map((each) => `No sampled record has ${each.field}.${meant(each.nearest)}`),
  ];
  return doubts.length ? doubts.map((doubt) => h("p.warn", doubt)) : h("p.good", `Valid ${dialect.toUpperCase()}.`);
}

function previewOf({ outcome: { mistake, rows, has_more, stats }, absences }) {
  if (mistake) return card("Preview", empty("The rows will show once the query is valid."));
  const amount = `${has_more ? "The first " : ""}${plural(rows.length, "row")}`;
  return h("div.pair.wide",
    card("Preview", h("small.dim", `${amount} from ${plural(stats.received, "sampled record")}, with open windows closed early.`),
      rows.length ? rowsTable(rows) : empty("No rows.")),
    card("Funnel of the sample", funnel({ ...stats, absences, received: { total: stats.received }, rows: { total: stats.rows } })));
}

export async function editPage(root, { name, target }) {
  let vocabulary = await get("v1/vocabulary");
  const listed = name && (await get("v1/query", { name })).listed;
  const isEdit = Boolean(listed) && !listed.in_config;
  const options = listed?.options ?? {};
  const [verdict, preview] = [h("div.verdict", { id: "verdict", "aria-live": "polite" }), h("div.preview")];
  const editor = queryEditor(options.sql ?? starterFor(target), () => vocabulary, changed);
  const inputs = {
    name: h("input", { required: true, readonly: isEdit, value: isEdit ? name : name && `${name}_copy` }),
    tag: h("input", { value: options.tag, placeholder: "query.NAME" }),
    group: h("input", { value: options.group, placeholder: "none" }),
    dialect: h("select", { onchange: changed }, ["", "epl", "sql", "jaql"].map((value) =>
      h("option", { value, selected: value === options.dialect }, value || "automatic"))),
  };
  let timer, isAsking, awaitsRecords;

  const draft = () => ({
    ...options, sql: editor.input.value,
    ...Object.fromEntries(["tag", "group", "dialect"].map((key) => [key, inputs[key].value.trim() || null])),
  });

  function changed() {
    if (!listed) sessionStorage.setItem("draft", editor.input.value);
    clearTimeout(timer);
    timer = setTimeout(tryOut, TYPING_PAUSE);
  }

  async function tryOut() {
    const { sql, dialect, targets } = draft();
    if (isAsking) return changed();
    if (!sql.trim()) {
      update(verdict, h("p.dim", "Ctrl+Space completes names. Ctrl+Enter registers."));
      return update(preview, card("Preview", empty("As you type, the query runs on a sample of recent records.")));
    }
    isAsking = true;
    try {
      const answer = await post("v1/preview", { sql, dialect, targets });
      if (sql !== editor.input.value) return;
      awaitsRecords = Object.keys(answer.silent);
      editor.mark(answer.outcome.mistake);
      update(verdict, verdictOf(answer));
      update(preview, previewOf(answer));
    } catch (error) {
      update(verdict, h("p.bad", error.message));
    } finally {
      isAsking = false;
    }
  }

  async function save() {
    const chosen = inputs.name.value.trim();
    await post("v1/save", { name: chosen, query: draft(), replace: isEdit });
    clearTimeout(timer);
    if (!listed) sessionStorage.removeItem("draft");
    location.hash = address("query", chosen);
  }

  const form = h("form.card", {
    onsubmit: attempt(save),
    onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && form.requestSubmit()),
  }, editor.element, verdict, h("div.fields",
    field("Name", inputs.name), field("Tag", inputs.tag), field("Group", inputs.group), field("Dialect", inputs.dialect),
    h("button.primary", isEdit ? "Replace" : "Register")));
  root.append(heading(isEdit ? `Edit ${name}` : "New query"), form, preview);
  editor.input.focus();
  tryOut();

  let knownFields;
  return async ({ targets }) => {
    const fields = JSON.stringify(targets.map((each) => [each.name, each.fields]));
    if (knownFields && fields !== knownFields) {
      vocabulary = await get("v1/vocabulary");
      if (awaitsRecords?.length) tryOut();
    }
    knownFields = fields;
  };
}
