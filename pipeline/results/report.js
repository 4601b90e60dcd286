// Lays out the report. Text from the results reaches the page only as text nodes.
const TABLE_PAGE = 300;

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const note = (parent, text) => add(parent, "p", { className: "note", textContent: text });

function draw(plot, [traces, layout]) {
  const common = {
    modebar: { orientation: "v" }, margin: { l: 10, r: 30, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    showlegend: true, legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" }, hovermode: "closest",
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  Plotly.react(plot, traces, { ...common, ...layout }, { responsive: true, displaylogo: false, modeBarButtons });
}

// A plot under its menus. Each menu is [label, choices, index of the first shown]; a choice has a title.
function plotWithMenus(section, menus, figure) {
  const controls = add(section, "div", { className: "controls" });
  const plot = add(section, "div", { className: "plot" });
  const chosen = menus.map(([label, choices, selectedIndex = 0]) => {
    const select = add(add(controls, "label", { textContent: label, hidden: choices.length < 2 }), "select");
    for (const { title } of choices) add(select, "option", { textContent: title });
    return Object.assign(select, { selectedIndex, onchange: () => redraw() });
  });
  const redraw = () => draw(plot, figure(...menus.map(([, choices], at) => choices[chosen[at].selectedIndex])));
  redraw();
}

const largest = (problems) => problems.reduce((most, rows) => (rows.length >= most.length ? rows : most), []);

function problemChoices(problems) {
  const choices = problems.map((rows) => ({ title: describe(rows[0], problemColumns), rows }));
  return ["problem", choices, problems.indexOf(largest(problems))];
}

function showHeader() {
  document.getElementById("counts").textContent = data.counts;
  for (const [label, text] of data.shared.filter(([, text]) => text)) {
    const pair = add(document.getElementById("shared"), "div");
    add(pair, "dt", { textContent: label });
    add(pair, "dd", { textContent: text });
  }
  document.getElementById("cautions").textContent = [
    data.onHost && "Host times say nothing of a GPU.",
    data.drawn.length && cell("status", data.drawn[0]) !== "passed" && "The plotted cases were not verified.",
    data.unpublished && "The run had not finished when this page was made.",
  ].filter(Boolean).join(" ");
  const versions = Object.entries(data.provenance);
  document.getElementById("provenance").textContent = versions.map((pair) => pair.join(" ")).join(", ");
}

function showThroughput(section) {
  if (!data.drawn.length) return note(section, "No case both passed and was timed.");
  const column = (name, title) => ({ title, of: (row) => cell(name, row) });
  const isTwin = (name, other) => data.current.every((row) => cell(name, row) === cell(other, row));
  const twins = (name) => [...names.keys()].filter((other) => other.startsWith("problem.") && isTwin(name, other));
  const sizes = sizeColumns.map((name) => column(name, twins(name).map((twin) => names.get(twin)).join(" = ")));
  const amounts = [column("flops", "FLOP"), column("bytes", "bytes")].filter(({ of }) => data.drawn.some(of));
  if (sizes.length > 1) {
    const title = sizeColumns.map((name) => names.get(name)).join(" × ");
    amounts.push({ title, of: (row) => sizes.reduce((product, { of }) => product * of(row), 1) });
  }
  const choices = sizes.length === 1 ? [...sizes, ...amounts] : [...amounts, ...sizes];
  if (!choices.length) return note(section, "This needs a swept size, or declared flops or bytes on a GPU.");
  note(section, "Each kernel's fastest case for each problem.");
  plotWithMenus(section, [["size", choices], ["figure", METRICS]], throughputFigure);
}

function showHeatmap(section) {
  const count = (name, rows) => new Set(rows.map((row) => cell(name, row))).size;
  const mostValuesFirst = (settings, rows) => settings.toSorted((a, b) => count(b, rows) - count(a, rows));
  const tuned = mostValuesFirst(tunedColumns, largest(data.problems));
  const settings = [...tuned, ...mostValuesFirst(problemColumns, data.current)];
  if (settings.length < 2 || !data.drawn.length) return note(section, "This needs a timed sweep of two settings.");
  const choices = settings.map((name) => ({ name, title: names.get(name) }));
  note(section, "Each cell is the fastest case with those two settings.");
  const menus = [["across", choices, 0], ["down", choices, 1], ["figure", METRICS], problemChoices(data.problems)];
  plotWithMenus(section, menus, (across, down, metric, problem) => {
    // An axis frees its own part of the problem, and any part that was swept in step with it.
    const axes = [across.name, down.name].filter((name) => problemColumns.includes(name));
    const follows = (name) => grouped(data.current, (row) => describe(row, [...axes, name])).size
      === grouped(data.current, (row) => describe(row, axes)).size;
    const fixed = problemColumns.filter((name) => !follows(name));
    const rows = data.current.filter((row) => fixed.every((name) => cell(name, row) === cell(name, problem.rows[0])));
    return heatmapFigure(rows, across.name, down.name, metric);
  });
}

function showRoofline(section) {
  const rows = data.drawn.filter((row) => cell("tflops", row) && cell("gbps", row));
  if (!rows.length) return note(section, "This needs cases timed on a GPU, with both flops and bytes declared.");
  note(section, "From the declared flops and bytes, under the device's nominal peaks.");
  plotWithMenus(section, [], () => rooflineFigure(rows));
}

function showSamples(section) {
  const problems = data.problems.filter((rows) => rows.some((row) => data.samples[row]));
  if (!problems.length) return note(section, "No case both passed and was timed.");
  note(section, `Every sample of a problem's fastest cases, ${SAMPLE_ROWS} at most.`);
  plotWithMenus(section, [problemChoices(problems)], ({ rows }) => samplesFigure(rows));
}

function showFailures(section) {
  const { count, shown } = data.failures;
  section.hidden = !count;
  if (count > shown.length) note(section, `${shown.length} of ${count}. kernelbed show --case explains any other.`);
  for (const { row, maps } of shown) {
    const failure = add(section, "div", { className: "failure" });
    const words = add(failure, "div");
    const heading = add(words, "h3");
    add(heading, "span", { className: cell("status", row), textContent: cell("status", row) });
    heading.append(` ${caseId(row)} ${describe(row, [...new Set(["kernel", ...problemColumns, ...tunedColumns])])}`);
    add(words, "pre", { textContent: cell("message", row) });
    for (const map of maps) draw(add(failure, "div", { className: "plot" }), errorMapFigure(map));
  }
}

function showTable(section) {
  note(section, "Click a heading to sort. The fastest of rival kernels is in bold.");
  const controls = add(section, "div", { className: "controls" });
  const filter = add(add(controls, "label", { textContent: "filter" }), "input", { type: "search" });
  const table = add(add(section, "div", { className: "scroller" }), "table");
  const headings = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  const more = add(add(section, "p"), "button");
  const best = new Set(data.best);
  const alignment = data.table.map(({ name }) => (isNumeric(name) ? "figure" : ""));
  const order = [...columns.get("case").keys()];
  let limit = TABLE_PAGE;

  function fill() {
    const words = filter.value.toLowerCase().split(/\s+/);
    const rows = order.filter((row) =>
      words.every((word) => data.table.some(({ cells }) => cells[row].toLowerCase().includes(word))));
    body.replaceChildren();
    for (const row of rows.slice(0, limit)) {
      const className = best.has(row) ? "best" : cell("superseded", row) ? "superseded" : "";
      const line = add(body, "tr", { className, title: cell("message", row) ?? cell("warnings", row) ?? "" });
      data.table.forEach(({ name, cells }, at) =>
        add(line, "td", { textContent: cells[row], className: name === "status" ? cell(name, row) : alignment[at] }));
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

showHeader();
showThroughput(document.getElementById("throughput"));
showHeatmap(document.getElementById("heatmap"));
showRoofline(document.getElementById("roofline"));
showSamples(document.getElementById("samples"));
showFailures(document.getElementById("failures"));
showTable(document.getElementById("cases"));
