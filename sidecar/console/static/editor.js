// A transparent textarea over a coloured copy of its text, with completion.

import { h, update } from "./dom.js";
import { highlighted, KEYWORDS } from "./highlight.js";

const MOST_SUGGESTIONS = 8;

function candidates(text, before, { targets, tables, functions }) {
  const words = new Set(text.match(/[\p{L}\w]+/gu));
  const read = Object.keys(targets).filter((name) => words.has(name));
  const sources = [
    ...Object.keys(targets).map((name) => ({ name, note: "target" })),
    ...tables.map((name) => ({ name, note: "table" })),
  ];
  const fields = (read.length ? read : Object.keys(targets)).flatMap((target) =>
    Object.entries(targets[target]).map(([name, type]) => ({
      name, note: `${type} in ${target}`, insert: /^[\p{L}_][\p{L}\w.$]*$/u.test(name) ? name : `\`${name}\``,
    })));
  const calls = functions.map(({ name, signature, summary }) => ({
    name, label: signature, note: summary, insert: signature.includes("(") ? `${name}(` : name,
  }));
  if (/\b(from|join)\s+$/i.test(before)) return sources;
  if (before.endsWith(".")) return [...calls.filter(({ name }) => name.includes(":")), ...fields];
  return [...fields, ...KEYWORDS.map((name) => ({ name, note: "" })), ...calls, ...sources];
}

/** What could stand at the caret, and where the typed part starts. */
function suggest(text, caret, vocabulary, isAsked) {
  const dotted = text.slice(Math.max(caret - 200, 0), caret).match(/[\p{L}\w.:$]*$/u)[0];
  for (const typed of new Set([dotted, dotted.split(".").at(-1)])) {
    const start = caret - typed.length;
    const before = text.slice(0, start);
    const isQuoted = /["']/.test(before.replace(/"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'/g, ""));
    if (isQuoted || /^\d/.test(dotted) || !(typed || isAsked || /(\.|\b(from|join) )$/i.test(before))) break;
    const fitting = candidates(text, before, vocabulary).filter(({ name }) =>
      [name, name.split(":").at(-1)].some((each) => each.toLowerCase().startsWith(typed.toLowerCase())));
    // A finished word needs no list, which would take the Enter that is meant for a new line.
    if (!isAsked && fitting.some(({ name }) => name.toLowerCase() === typed.toLowerCase())) break;
    const items = [...new Map(fitting.map((item) => [item.name, item])).values()].slice(0, MOST_SUGGESTIONS);
    if (items.length) return { start, items };
  }
  return { items: [] };
}

export function queryEditor(text, vocabulary, onchange) {
  const [copy, ruler] = [h("pre", { "aria-hidden": "true" }), h("pre.ruler", { "aria-hidden": "true" })];
  const list = h("ul.suggestions", { id: "suggestions", role: "listbox", "aria-label": "Completions", hidden: true });
  const input = h("textarea", {
    "aria-label": "Query", "aria-autocomplete": "list", "aria-controls": "suggestions", "aria-describedby": "verdict",
    spellcheck: "false", autocapitalize: "off", autocomplete: "off", required: true,
    placeholder: "SELECT path, count(*) AS hits\nFROM www.win:time_batch(10 sec)\nGROUP BY path",
  });
  let offer = { items: [] };
  let chosen = 0;

  const paint = (mistake) => update(copy, highlighted(input.value, mistake), "\n");

  function show(next, index = 0) {
    [offer, chosen] = [next, index];
    list.hidden = !offer.items.length;
    update(list, offer.items.map((item, at) => h("li",
      { id: `suggestion-${at}`, role: "option", "aria-selected": String(at === chosen), onclick: () => accept(item) },
      h("code", item.label ?? item.name), h("small", item.note))));
    if (list.hidden) return input.removeAttribute("aria-activedescendant");
    input.setAttribute("aria-activedescendant", `suggestion-${chosen}`);
    const anchor = h("span", "|");
    ruler.replaceChildren(input.value.slice(0, offer.start), anchor);
    list.style.top = `${anchor.offsetTop + anchor.offsetHeight + 6}px`;
    list.style.left = `${Math.max(Math.min(anchor.offsetLeft - 8, input.offsetWidth - list.offsetWidth), 0)}px`;
  }

  const complete = (isAsked) => show(suggest(input.value, input.selectionStart, vocabulary(), isAsked));
  const close = () => show({ items: [] });

  function accept(item) {
    input.setSelectionRange(offer.start, input.selectionEnd);
    document.execCommand("insertText", false, item.insert ?? item.name); // the only way that keeps undo
    close();
  }

  input.oninput = (event) => {
    paint();
    if (event.data?.length === 1 && !event.isComposing) complete(false);
    else close();
    onchange();
  };
  input.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: offer.items.length - 1 }[event.key];
    if (event.ctrlKey && event.key === " ") complete(true);
    else if (list.hidden || event.isComposing || event.ctrlKey || event.metaKey) return;
    else if (step !== undefined) show(offer, (chosen + step) % offer.items.length);
    else if (event.key === "Enter" || event.key === "Tab") accept(offer.items[chosen]);
    else if (/^(Escape|Arrow|Home|End|Page)/.test(event.key)) return close();
    else return;
    event.preventDefault();
  };
  input.onblur = input.onclick = close;
  list.onpointerdown = (event) => event.preventDefault(); // keeps the focus in the text
  input.value = text;
  paint();

  return {
    element: h("div.editor", copy, ruler, input, list),
    input,
    /** The server counts columns in characters, and JavaScript in UTF-16 units. */
    mark(mistake) {
      input.ariaInvalid = String(Boolean(mistake));
      if (!mistake?.line) return paint();
      const lines = input.value.split("\n").slice(0, mistake.line);
      paint([...lines.slice(0, -1), [...lines.at(-1)].slice(0, mistake.column - 1).join("")].join("\n").length);
    },
  };
}
