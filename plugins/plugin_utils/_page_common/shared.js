"use strict";
// What every page's script starts with. Names and messages come from the cluster, and reach a page only as text nodes.
const report = JSON.parse(document.getElementById("report").textContent);
const PER_CLICK = 50;
const COMMAND = /(ansible-playbook gpufleet\.cluster\.\w+ -e gpufleet_only_nodes=[a-z0-9.-]*[a-z0-9])/;
const NUMBERS = new Intl.NumberFormat("en");
const byId = (id) => document.getElementById(id);
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const whole = (number) => NUMBERS.format(number);
const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const utc = (time) => time.replace("T", " ").replace("Z", " UTC");
const present = (parts) => parts.filter((part) => part);
const searchText = (...parts) => parts.join(" ").toLowerCase();
const byName = new Intl.Collator("en", { numeric: true }).compare;

function listed(names, most) {
  const rest = names.length > most ? ` and ${whole(names.length - most)} more` : "";
  return names.slice(0, most).join(", ") + rest;
}

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...present(children));
  return element;
}

const button = (className, onclick, ...children) => Object.assign(make("button", className, ...children), { onclick });
const badge = (status) => make("span", `badge ${status}`, status);
const note = (text) => make("p", "quiet", text);
// One click selects a whole command.
const withCommands = (text) => text.split(COMMAND).map((part, position) => (position % 2 ? make("code", "", part) : part));
const labelled = (label, text) => text && make("p", "", make("b", "", `${label}: `), ...withCommands(text));

// Draws the `first` items, and more with each click, so that a large fleet opens at once.
function paged(container, items, first, draw, step = PER_CLICK) {
  const more = button("more", () => show(step));
  let shown = 0;
  function show(size) {
    container.append(...items.slice(shown, shown + size).map(draw));
    shown += size;
    const left = whole(items.length - shown);
    more.textContent = `Show more (${left} left)`;
    more.dataset.print = `${left} more not printed`;
    if (shown >= items.length) more.remove();
  }
  show(first);
  return items.length > first ? [container, more] : [container];
}

const list = (items, first, draw) => (items.length ? paged(make("div", ""), items, first, draw) : []);

// A section with nothing to show is hidden.
function fill(id, parts) {
  byId(id).hidden = !parts.length;
  byId(id).lastElementChild.replaceChildren(...parts);
}

// A column has a `title`, a `kind` for its class, a `value` to sort by, and `draw`. Texts sort up, and numbers down.
function sortableTable(columns, rows, first, className = "table") {
  const head = make("tr", "", ...columns.map(drawHeading));
  const table = make("table", "", make("thead", "", head), make("tbody", ""));
  const frame = make("div", "", make("div", className, table));
  function drawCell(column, row) {
    const cell = make("td", column.kind, column.draw(row));
    cell.dataset.label = column.title;
    return cell;
  }
  function drawBody(ordered) {
    const drawRow = (row) => make("tr", "", ...columns.map((column) => drawCell(column, row)));
    const [body, ...more] = paged(make("tbody", ""), ordered, first, drawRow);
    table.tBodies[0].replaceWith(body);
    frame.querySelector(":scope > .more")?.remove();
    frame.append(...more);
  }
  function sortBy(column, heading) {
    const isText = typeof column.value(rows[0]) === "string";
    const ascending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
    const compare = isText ? byName : (a, b) => a - b;
    for (const other of head.cells) other.ariaSort = null;
    heading.ariaSort = ascending ? "ascending" : "descending";
    drawBody(rows.toSorted((a, b) => (ascending ? 1 : -1) * compare(column.value(a), column.value(b))));
  }
  function drawHeading(column) {
    const heading = make("th", column.kind, button("plain", () => sortBy(column, heading), column.title));
    return heading;
  }
  drawBody(rows);
  return frame;
}

// The test of a lower-case text against every word in the filter.
function filterTest() {
  const words = present(byId("filter").value.toLowerCase().split(/\s+/));
  return (textOf) => words.every((word) => textOf().includes(word));
}

function drawTitle(title, facts) {
  document.title = `${title}: ${report.fleet ?? "GPU fleet"}`;
  document.querySelector("h1").textContent = title;
  byId("subtitle").append(present([report.fleet && `Fleet ${report.fleet}`, ...facts]).join(" · "));
}

function drawTotals(totals) {
  const tile = ([name, number]) => make("div", "", make("dt", "", name), make("dd", "", whole(number)));
  byId("totals").append(...Object.entries(totals).map(tile));
}

// On paper nothing can be unfolded.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
