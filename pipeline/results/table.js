// The table of cases.
const TABLE_PAGE = 300;

function addDetails(line, row) {
  const details = Object.assign(document.createElement("tr"), { className: "details" });
  const box = add(details, "td", { colSpan: data.table.length });
  const settings = data.settings.filter((name) => cell(name, row) !== null);
  const isKernels = (name) => name.split(".")[0] === "kernel";
  const lines = Object.entries(data.lines).map(([label, texts]) => [label, texts[row]]);
  addFields(add(box, "dl"), [
    ["case", cell("case", row)],
    ["kernel", describe(row, settings.filter(isKernels))],
    ["on", describe(row, settings.filter((name) => !isKernels(name)))],
    ...lines.filter(([, text]) => !text.includes("\n")),
  ]);
  for (const [, text] of lines.filter(([, text]) => text.includes("\n"))) add(box, "pre", { textContent: text });
  if (cell("message", row)) add(box, "pre", { textContent: cell("message", row) });
  if (cell("warnings", row)) add(box, "pre", { className: "caution", textContent: cell("warnings", row) });
  add(add(box, "p", { textContent: "Run it again: " }), "code", { textContent: `${data.replay} ${cell("case", row)}` });
  line.after(details);
}

function addRow(body, row, className, alignment) {
  const line = add(body, "tr", { className, title: cell("message", row) ?? cell("warnings", row) ?? "" });
  const [first, status] = data.table.map(({ cells }, at) =>
    add(line, "td", { textContent: at ? cells[row] : "", className: alignment[at] }));
  const button = add(first, "button", { textContent: caseId(row), ariaExpanded: "false" });
  status.className = `${cell("status", row)}${cell("warnings", row) ? " warned" : ""}`;
  line.onclick = () => {
    button.ariaExpanded = button.ariaExpanded === "false";
    if (button.ariaExpanded === "true") addDetails(line, row);
    else line.nextSibling.remove();
  };
}

function showTable(section) {
  note(section, "Click a heading to sort, and a row for all its settings and its command. " +
    "The best of rival kernels is in bold.");
  const controls = add(section, "div", { className: "controls" });
  const filter = add(add(controls, "label", { textContent: "filter" }), "input", {
    type: "search", placeholder: "status=passed m>=1024 BM=64,128, or any word",
  });
  const count = add(controls, "output");
  const table = add(add(section, "div", { className: "scroller" }), "table");
  const headings = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = add(add(section, "p"), "button");
  const best = new Set(data.best);
  const alignment = data.table.map(({ name }) => (isNumeric(name) ? "figure" : ""));
  const order = [...columns.get("case").keys()];
  let limit = TABLE_PAGE;

  function fill() {
    let rows = [];
    try {
      rows = filterRows(order, filter.value);
      count.textContent = `${rows.length.toLocaleString("en")} of ${order.length.toLocaleString("en")} cases`;
    } catch (error) {
      count.textContent = error.message;
    }
    body.replaceChildren();
    for (const row of rows.slice(0, limit)) {
      addRow(body, row, best.has(row) ? "best" : cell("superseded", row) ? "superseded" : "", alignment);
    }
    Object.assign(more, { hidden: rows.length <= limit, textContent: `Show more (${rows.length - limit} left)` });
  }

  function sortBy(name, heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    order.sort((a, b) => {
      const [first, second] = [cell(name, a), cell(name, b)];
      return (first === null) - (second === null) || sign * ascending(first, second);
    });
    fill();
  }

  data.table.forEach(({ name, title }, at) => {
    const heading = add(headings, "th", { className: alignment[at], onclick: () => sortBy(name, heading) });
    add(heading, "button", { textContent: title });
  });
  filter.oninput = fill;
  more.onclick = () => {
    limit *= 4;
    fill();
  };
  fill();
}
