// Lays out the report. Text from the results reaches the page only as text nodes.

function add(parent, tag, properties = {}) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

const note = (parent, text) => add(parent, "p", { className: "note", textContent: text });

function addFields(list, fields) {
  for (const [label, text] of fields.filter(([, text]) => text)) {
    const pair = add(list, "div");
    add(pair, "dt", { textContent: label });
    add(pair, "dd", { textContent: text });
  }
}

function draw(plot, [traces, layout]) {
  const common = {
    modebar: { orientation: "v" }, margin: { l: 10, r: 30, t: 10, b: 10 },
    font: { family: "system-ui, sans-serif", size: 12, color: "#1c2430" },
    showlegend: true, legend: { orientation: "h", x: 0, y: 1.01, yanchor: "bottom" }, hovermode: "closest",
  };
  const modeBarButtons = [["zoom2d", "pan2d", "resetScale2d", "toImage"]];
  if (layout.height) plot.style.height = `${layout.height}px`;
  Plotly.react(plot, traces, { ...common, ...layout }, { responsive: true, displaylogo: false, modeBarButtons });
}

// A plot under its menus. Each menu is [label, choices, index of the first shown]; a choice has a title.
function plotWithMenus(section, menus, figure) {
  const controls = add(section, "div", { className: "controls" });
  const plot = add(add(section, "div", { className: "scroller" }), "div", { className: "plot" });
  const chosen = menus.map(([label, choices, selectedIndex = 0]) => {
    const select = add(add(controls, "label", { textContent: label, hidden: choices.length < 2 }), "select");
    for (const { title } of choices) add(select, "option", { textContent: title });
    return Object.assign(select, { selectedIndex, onchange: () => redraw() });
  });
  const redraw = () => draw(plot, figure(...menus.map(([, choices], at) => choices[chosen[at].selectedIndex])));
  redraw();
}

const hasNames = data.current.some((row) => cell("name", row) !== null);
const largest = (problems) => problems.reduce((most, rows) => (rows.length >= most.length ? rows : most), []);

function problemChoices(problems) {
  const choices = problems.map((rows) => ({ title: problemTitle(rows[0]), rows }));
  const plotted = problems.filter((rows) => rows.some((row) => cell(METRICS[0].name, row) !== null));
  return ["problem", choices, Math.max(0, problems.indexOf(largest(plotted)))];
}

function showHeader() {
  document.getElementById("counts").textContent = data.counts;
  addFields(document.getElementById("shared"), data.shared);
  document.getElementById("cautions").textContent = [
    data.onHost && "Host times say nothing of a GPU.",
    data.drawn.length && cell("status", data.drawn[0]) !== "passed" && "The plotted cases were not verified.",
    data.objective.column !== "time_ms" && `The best case is the one with ${data.objective.words}.`,
    data.unpublished && "The run had not finished when this page was made.",
  ].filter(Boolean).join(" ");
  const versions = Object.entries(data.provenance);
  document.getElementById("provenance").textContent = versions.map((pair) => pair.join(" ")).join(", ");
}

function showWarnings(section) {
  section.hidden = !data.warnings.length;
  const list = add(section, "ul");
  for (const { text, rows } of data.warnings) {
    const others = rows.length > 1 ? ` and ${rows.length - 1} more` : "";
    const item = add(list, "li", { textContent: `${caseId(rows[0])}${others}: ` });
    add(item, "span", { className: "caution", textContent: text });
  }
}

function showRatios(section) {
  const raced = (rows, { key }) => rows.filter((row) => cell(`${key}.ratio`, row) > 0);
  const baselines = data.baselines.filter((baseline) => raced(data.drawn, baseline).length);
  section.hidden = !baselines.length;
  if (section.hidden) return;
  note(section, "Each problem's best case, worst first. Left of 1, the baseline is faster.");
  const problemOf = new Map(data.problems.flatMap((rows, index) => rows.map((row) => [row, index])));
  plotWithMenus(section, [["baseline", baselines]], (baseline) => {
    const problems = grouped(raced(data.drawn, baseline), (row) => problemOf.get(row));
    return ratiosFigure([...problems.values()].map(([row]) => row), baseline);
  });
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
  if (hasNames) choices.push({ ...column("name", "name"), isLabel: true });
  if (!choices.length) return note(section, "This needs a swept size, or declared flops or bytes on a GPU.");
  note(section, "Each kernel's best case for each problem.");
  plotWithMenus(section, [["size", choices], ["figure", METRICS]], throughputFigure);
}

function showHeatmap(section) {
  const count = (name, rows) => new Set(rows.map((row) => cell(name, row))).size;
  const mostValuesFirst = (settings, rows) => settings.toSorted((a, b) => count(b, rows) - count(a, rows));
  const tuned = mostValuesFirst(tunedColumns, largest(data.problems));
  const settings = [...tuned, ...mostValuesFirst(problemColumns, data.current)];
  if (settings.length < 2 || !data.drawn.length) return note(section, "This needs a timed sweep of two settings.");
  if (hasNames && !settings.includes("name")) settings.push("name");
  const choices = settings.map((name) => ({ name, title: names.get(name) }));
  note(section, "Each cell is the best case with those two settings.");
  const menus = [["across", choices, 0], ["down", choices, 1], ["figure", METRICS], problemChoices(data.problems)];
  plotWithMenus(section, menus, (across, down, metric, problem) => {
    // An axis frees its own part of the problem, and any part that was swept in step with it.
    const axes = [across.name, down.name].filter((name) => name === "name" || problemColumns.includes(name));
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

function showScatter(section) {
  const { numbers } = data;
  if (data.drawn.length < 2 || numbers.length < 2) return note(section, "This needs two cases that passed.");
  const varies = ({ name }) => data.drawn.some((row) => cell(name, row) !== cell(name, data.drawn[0]));
  const first = (...tests) => tests.map((test) => numbers.findIndex(test)).find((index) => index >= 0) ?? 0;
  const up = first(({ name }) => name === data.objective.column);
  const explains = (each) => each !== numbers[up] && varies(each);
  const across = first(
    (each) => explains(each) && each.name.startsWith("counters."),
    (each) => explains(each) && data.settings.includes(each.name),
    explains,
  );
  const problems = data.problems.length > 1 ? problemChoices(data.problems)[1] : [];
  const menus = [["across", numbers, across], ["up", numbers, up], ["problem", [{ title: "all", rows: data.drawn }, ...problems]]];
  plotWithMenus(section, menus, scatterFigure);
}

function showSamples(section) {
  const problems = data.problems.filter((rows) => rows.some((row) => data.samples[row]));
  if (!problems.length) return note(section, "No case both passed and was timed.");
  note(section, `Every sample of a problem's best cases, ${SAMPLE_ROWS} at most.`);
  plotWithMenus(section, [problemChoices(problems)], ({ rows }) => samplesFigure(rows));
}

function showFailures(section) {
  const { count, shown } = data.failures;
  section.hidden = !count;
  if (count > shown.length) note(section, `${shown.length} of ${count}. kernelbed show --case explains any other.`);
  for (const { row, maps, others } of shown) {
    const failure = add(section, "div", { className: "failure" });
    const words = add(failure, "div");
    const heading = add(words, "h3");
    add(heading, "span", { className: cell("status", row), textContent: cell("status", row) });
    heading.append(` ${caseId(row)} ${problemTitle(row)} ${describe(row, [...new Set(["kernel", ...tunedColumns])])}`);
    add(words, "pre", { textContent: cell("message", row) });
    if (others.length) note(words, `Also wrong: ${others.join(", ")}`);
    for (const map of maps) draw(add(failure, "div", { className: "plot" }), errorMapFigure(map));
  }
}

showHeader();
showWarnings(document.getElementById("warnings"));
showRatios(document.getElementById("ratios"));
showThroughput(document.getElementById("throughput"));
showHeatmap(document.getElementById("heatmap"));
showRoofline(document.getElementById("roofline"));
showSamples(document.getElementById("samples"));
showScatter(document.getElementById("scatter"));
showFailures(document.getElementById("failures"));
showTable(document.getElementById("cases"));
