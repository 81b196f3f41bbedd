// Pages are built from elements and text nodes, never from markup, so a record's text stays text.

const HANDLERS = ["onclick", "oninput", "onchange", "onsubmit", "onkeydown"];

/** h("td.number", {title: "…"}, children). The attributes may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "class") classes.push(value);
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.some(Boolean)) element.className = classes.filter(Boolean).join(" ");
  element.append(...shown(children));
  return element;
}

function shown(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}

/** Changes only what differs, so that focus, selection and scrolling outlast a refresh. */
export function update(parent, ...children) {
  const wanted = shown(children).map((child) => (child instanceof Node ? child : new Text(child)));
  const present = [...parent.childNodes];
  wanted.forEach((node, index) => (present[index] ? patch(present[index], node) : parent.append(node)));
  for (const extra of present.slice(wanted.length)) extra.remove();
}

function patch(old, node) {
  if (old === node) return;
  if (old.nodeName !== node.nodeName) return old.replaceWith(node);
  if (old instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of HANDLERS) old[name] = node[name];
  update(old, ...node.childNodes);
}

export const address = (page, name) => `#/${page}` + (name ? `?${new URLSearchParams({ name })}` : "");
export const link = (page, name) => h("a", { href: address(page, name) }, name);
export const links = (page, names) => names.map((name, index) => [index ? ", " : "", link(page, name)]);
export const badge = (text, tone) => h("span.badge", { class: tone }, text);
export const empty = (...text) => h("p.empty", text);
export const heading = (title, ...tools) => h("div.heading", h("h1", title), tools);
export const card = (title, ...body) => h("section.card", title && h("h2", title), body);
export const field = (label, input) => h("label", label, input);
export const search = (label, oninput) => h("input", { type: "search", placeholder: label, "aria-label": label, oninput });
export const contains = (text, part) => text.toLowerCase().includes(part.trim().toLowerCase());

/** A column is [title, cell(row), class]. */
export function table(columns, rows) {
  return h("div.scroll", { tabindex: 0 }, h("table",
    h("thead", h("tr", columns.map(([title, , kind]) => h("th", { class: kind, scope: "col" }, title)))),
    h("tbody", rows.map((row) => h("tr", columns.map(([, cell, kind]) => h("td", { class: kind }, [cell(row)]))))),
  ));
}

let noticeTimer;

export function notify(text) {
  const notice = Object.assign(document.getElementById("notice"), { textContent: text, hidden: false });
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), 8000);
}

/** An event handler that shows its failure. */
export const attempt = (work) => async (event) => {
  event.preventDefault();
  try {
    await work(event);
  } catch (error) {
    notify(error.message);
  }
};
