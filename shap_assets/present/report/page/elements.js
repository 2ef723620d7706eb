// Numbers as text, and the elements that hold them. Text goes in as text nodes, so it is never markup.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("figures").textContent);
const { terms } = data;
const known = (value) => value !== null && value !== undefined;
const some = (rows, name) => rows.some((row) => known(row[name]));
const sum = (rows, name) => rows.reduce((total, row) => total + (row[name] ?? 0), 0);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const listed = (words) => new Intl.ListFormat("en-GB").format(words);

/** A function that writes a number in one of Python's formats, such as "+.1%" or ",.0f". */
function number(spec) {
  const digits = Number(spec.match(/\d/) ?? 0);
  const { format } = new Intl.NumberFormat("en-US", {
    style: spec.endsWith("%") ? "percent" : "decimal",
    signDisplay: spec.startsWith("+") ? "exceptZero" : "negative",
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  });
  return (value) => (known(value) ? format(value).replace("-", "−") : "–");
}
const [rate, count, share, factor, ratio, signed] = [terms.format, ",", ".1%", ".3f", ".2f", "+.1%"].map(number);
const change = (percent) => signed(known(percent) ? percent / 100 : null);
const counted = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value || value === 0) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const note = (...sentences) => html("p", { class: "note" }, sentences.filter(Boolean).join(" "));
const figure = (attributes, title, ...content) => html("figure", attributes, html("h3", {}, title), content);
const put = (id, ...content) => byId(id).replaceChildren(...content.flat(Infinity).filter(Boolean));
const bullets = (sentences) => sentences.filter(Boolean).map((sentence) => html("li", {}, sentence));
const tile = (label, value, remark) =>
  html("div", {}, html("span", {}, label), html("strong", {}, value), remark && html("small", {}, remark));

/** Fill a section, which shows only if it has something in it. */
function section(id, ...content) {
  const body = byId(id).lastElementChild;
  body.replaceChildren(...content.flat().filter(Boolean));
  byId(id).hidden = !body.childElementCount;
}

/** A column is [heading, a function from a row to its cell, a class]. One that is false is left out. */
function table(rows, columns, rowClass = (row) => row.class) {
  const shown = columns.filter(Boolean);
  const head = html(
    "tr",
    {},
    shown.map(([heading, , kind]) => html("th", { class: kind, scope: "col" }, heading)),
  );
  const line = (row) =>
    html(
      "tr",
      { class: rowClass(row) },
      shown.map(([, cell, kind]) => html("td", { class: kind }, cell(row))),
    );
  return html(
    "div",
    { class: "scroll" },
    html("table", {}, html("thead", {}, head), html("tbody", {}, rows.map(line))),
  );
}

/** Content that is made when it is first asked for. */
function more(summary, make) {
  const details = html("details", {}, html("summary", {}, summary));
  const open = () => details.childElementCount > 1 || filled(details, {}, [make()]);
  details.firstChild.addEventListener("click", open);
  details.addEventListener("toggle", open);
  return details;
}

/** A table of any length: a page of rows at a time, and a box in which to find one by its name. */
function searchable(rows, draw) {
  const PAGE = 500;
  const [box, body] = [
    html("input", { type: "search", placeholder: "Find a level", "aria-label": "Find a level" }),
    html("div", {}),
  ];
  const show = (most) => {
    const found = rows.filter((row) => row.name.toLowerCase().includes(box.value.toLowerCase()));
    const button = html("button", {}, `Showing ${count(most)} of ${count(found.length)}: show more`);
    button.addEventListener("click", () => show(2 * most));
    body.replaceChildren(draw(found.slice(0, most)), found.length > most ? button : "");
  };
  box.addEventListener("input", () => show(PAGE));
  show(PAGE);
  return [box, body];
}
