// The report's figures, as plotly traces and layouts. A case is a row number into the summary's columns.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const columns = new Map(Object.entries(data.columns));
const names = new Map(Object.entries(data.names));
const COLOURS = ["#1f6fd0", "#d9730d", "#17915a", "#8a4fd0", "#c93a6b", "#0e94a8", "#8c6d1f", "#56606e"];
const PEER_COLOUR = "#8b94a1";
const SAMPLE_ROWS = 8;

const cell = (name, row) => columns.get(name)?.[row] ?? null;
const isNumeric = (name) => data.current.every((row) => typeof cell(name, row) !== "string");
const caseId = (row) => data.table[0].cells[row];
const colour = (index) => COLOURS[index % COLOURS.length];
const peerSymbol = (index) => `${["diamond", "square", "triangle-up", "circle", "star"][index % 5]}-open`;

// Plotly reads tags in any text that it is given.
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function describe(row, settings) {
  const given = settings.filter((name) => cell(name, row) !== null);
  return given.map((name) => (name === "kernel" ? "" : `${names.get(name)}=`) + cell(name, row)).join(" ");
}

// A problem goes by its name, if a list of shapes gave it one.
const problemTitle = (row) => [cell("name", row), describe(row, problemColumns)].filter(Boolean).join(": ");

function hover(row) {
  const lines = data.table.filter(({ cells }) => cells[row]).map(({ title, cells }) => `${title}: ${cells[row]}`);
  return lines.map(plain).join("<br>");
}

function grouped(rows, keyOf) {
  const groups = new Map();
  for (const row of rows) {
    const key = keyOf(row);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(row);
  }
  return groups;
}

function ascending(a, b) {
  if (typeof a === "number" && typeof b === "number") return a - b;
  return String(a).localeCompare(String(b), "en", { numeric: true });
}

// The figures that can be plotted. A rate tells more than the time that it comes from, so the rates go first.
const isRate = ({ name }) => ["tflops", "gbps"].includes(name);
const METRICS = data.figures.filter(({ name }) => data.drawn.some((row) => cell(name, row) !== null))
  .map(({ name, title, format, better }) => ({
    name, lessIsBetter: better === "lower",
    title: format === "duration" ? `${data.onHost ? "host " : ""}${title} (ms)` : title,
  }))
  .sort((a, b) => isRate(b) - isRate(a));

const { sizeColumns, kindColumns, tunedColumns } = data;
const problemColumns = [...sizeColumns, ...kindColumns];
const seriesColumns = ["kernel", ...kindColumns];
const seriesOf = new Map(data.drawn.map((row) => [row, describe(row, seriesColumns)]));
const seriesNames = [...new Set(seriesOf.values())].sort(ascending);
const seriesColour = (row) => colour(seriesNames.indexOf(seriesOf.get(row)));
const series = (rows) => seriesNames.map((name) => [name, rows.filter((row) => seriesOf.get(row) === name)]);

function axis(title, values = []) {
  const least = values.reduce((a, b) => Math.min(a, b), Infinity);
  const most = values.reduce((a, b) => Math.max(a, b), -Infinity);
  const scale = least > 0 && most / least >= 16 ? { type: "log", dtick: most / least > 300 ? 1 : "D2" } : {};
  const style = { gridcolor: "#eceff3", zeroline: false, automargin: true, exponentformat: "SI" };
  return { title: { text: plain(title), standoff: 10 }, minorloglabels: "complete", ...style, ...scale };
}

function points(name, rows, x, y, style) {
  const labels = { name: plain(name), text: rows.map(hover), hoverinfo: "text" };
  return { x: rows.map(x), y: rows.map(y), cliponaxis: false, ...labels, ...style };
}

function throughputFigure(size, metric) {
  const x = size.isLabel ? (row) => plain(size.of(row)) : size.of;
  const y = (row) => cell(metric.name, row);
  const along = (a, b) => (size.isLabel ? a - b : x(a) - x(b));
  const measured = data.drawn.filter((row) => size.of(row) !== null && y(row) !== null);
  const groups = series(measured).map(([name, rows], index) => {
    const fastest = [...grouped(rows, (row) => describe(row, problemColumns)).values()].map(([row]) => row);
    return { name, index, rows: fastest.sort(along) };
  });
  // A line would suggest a trend between shapes that have nothing but their size in common.
  const isTrend = ({ rows }) => new Set(rows.map(x)).size === rows.length && rows.every((row, index) =>
    !index || sizeColumns.every((name) => cell(name, row) >= cell(name, rows[index - 1])));
  const mode = !size.isLabel && groups.every(isTrend) ? "lines+markers" : "markers";
  const traces = groups.map(({ name, index, rows }) =>
    points(name, rows, x, y, { mode, marker: { size: 8, color: colour(index) } }));
  const fastest = groups.flatMap(({ rows }) => rows);
  for (const [index, { key, title }] of (isRate(metric) || metric.name === "time_ms" ? data.baselines : []).entries()) {
    const time = (row) => cell(`${key}.time_ms`, row);
    const peerY = (row) => (isRate(metric) ? y(row) * cell("time_ms", row) / time(row) : time(row));
    for (const [types, rows] of grouped(fastest.filter(time), (row) => describe(row, kindColumns))) {
      const once = [...grouped(rows, (row) => describe(row, problemColumns)).values()].map(([row]) => row);
      const marker = { size: 9, color: types ? seriesColour(rows[0]) : PEER_COLOUR, symbol: peerSymbol(index) };
      traces.unshift(points(`${title} ${types}`.trim(), once.sort(along), x, peerY, {
        mode, marker, line: { dash: "dot" }, hoverinfo: "name+x+y",
      }));
    }
  }
  const yaxis = metric.lessIsBetter ? axis(metric.title, measured.map(y)) : axis(metric.title);
  const xaxis = size.isLabel ? { ...axis(size.title), type: "category" } : axis(size.title, measured.map(x));
  return [traces, { xaxis, yaxis: { ...yaxis, rangemode: "tozero" } }];
}

// The worst loss comes first. The axis is logarithmic, so that half the speed looks as large as twice.
function ratiosFigure(rows, { key, title }) {
  const ratio = (row) => cell(`${key}.ratio`, row);
  rows = rows.toSorted((a, b) => ratio(a) - ratio(b));
  const reach = 1.15 * Math.max(0.04, ...[rows[0], rows.at(-1)].map((row) => Math.abs(Math.log10(ratio(row)))));
  const isNamedOnce = new Set(rows.map((row) => cell("name", row) ?? cell("name", rows[0]))).size === rows.length;
  const label = (row) => (isNamedOnce && cell("name", row)) || problemTitle(row) || caseId(row);
  const trace = {
    type: "bar", orientation: "h", base: 1, x: rows.map((row) => ratio(row) - 1), y: [...rows.keys()],
    marker: { color: rows.map((row) => (ratio(row) < 1 ? COLOURS[1] : COLOURS[0])) }, cliponaxis: false,
    text: rows.map((row) => ratio(row).toFixed(3)), textposition: "outside",
    hovertext: rows.map(hover), hoverinfo: "text",
  };
  const steps = [1.05, 1.1, 1.25, 1.5, 2, 3, 5, 10, 30, 100].filter((step) => Math.log10(step) > reach / 8);
  const tickvals = [1, ...steps, ...steps.map((step) => Number((1 / step).toPrecision(2)))];
  return [[trace], {
    showlegend: false, height: 90 + 20 * rows.length,
    xaxis: { ...axis(`speed over ${title}'s`), type: "log", range: [-reach, reach], tickvals, side: "top" },
    yaxis: {
      ...axis(""), showgrid: false, range: [rows.length - 0.5, -0.5],
      tickvals: trace.y, ticktext: rows.map((row) => plain(label(row))),
    },
  }];
}

function heatmapFigure(rows, across, down, metric) {
  const ticks = (name) => [...new Set(rows.map((row) => cell(name, row) ?? "unset"))].sort(ascending);
  const [xs, ys] = [ticks(across), ticks(down)];
  const place = new Map(data.drawn.map((row, index) => [row, index]));
  const ranked = rows.toSorted((a, b) => (place.get(a) ?? place.size) - (place.get(b) ?? place.size));
  const key = (x, y) => JSON.stringify([x ?? "unset", y ?? "unset"]);
  const cells = grouped(ranked, (row) => key(cell(across, row), cell(down, row)));
  const grid = (of) => ys.map((y) => xs.map((x) => (cells.has(key(x, y)) ? of(cells.get(key(x, y))[0]) : null)));
  const value = (row) => (place.has(row) ? cell(metric.name, row) : null);
  const hasRoom = xs.length <= 12 && ys.length <= 14;
  const gaps = grid((row) => (place.has(row) ? null : cell("status", row))).flatMap((line, y) =>
    line.map((status, x) => ({ x, y, text: status?.replace("_", "<br>"), showarrow: false, font: { size: 10 } })));
  const trace = {
    type: "heatmap", z: grid(value), text: grid(hover), hoverinfo: "text", xgap: 2, ygap: 2,
    texttemplate: hasRoom ? "%{z:.3~r}" : "", colorscale: "Viridis", reversescale: Boolean(metric.lessIsBetter),
    colorbar: { title: { text: plain(metric.title), side: "right" }, thickness: 12, outlinewidth: 0 },
  };
  const labelled = (name, values) => {
    const tickvals = [...values.keys()].filter((index) => index % Math.ceil(values.length / 20) === 0);
    return { ...axis(names.get(name)), showgrid: false, tickvals, ticktext: tickvals.map((at) => plain(values[at])) };
  };
  const annotations = hasRoom ? gaps.filter(({ text }) => text) : [];
  return [[trace], { xaxis: labelled(across, xs), yaxis: labelled(down, ys), annotations, showlegend: false }];
}

function rooflineFigure(rows) {
  const intensity = (row) => cell("tflops", row) * 1e3 / cell("gbps", row);
  const traces = series(rows).map(([name, own], index) => points(name, own, intensity, (row) => cell("tflops", row), {
    mode: "markers", marker: { size: 7, color: colour(index), opacity: 0.8 },
  }));
  const roofed = rows.filter((row) => cell("peak_gbps", row));
  const roofs = [...grouped(roofed, (row) => `${cell("peak_gbps", row)} ${cell("peak_tflops", row)}`).values()];
  const knees = roofs.map(([row]) => cell("peak_tflops", row) * 1e3 / cell("peak_gbps", row)).filter(Boolean);
  const span = [...rows.map(intensity), ...knees].sort(ascending);
  const [left, right] = [span[0] / 2, span.at(-1) * 2];
  const highest = rows.reduce((most, row) => Math.max(most, cell("tflops", row)), 0);
  for (const [row] of roofs) {
    const [gbps, peak] = [cell("peak_gbps", row), cell("peak_tflops", row)];
    const color = roofs.length > 1 ? seriesColour(row) : PEER_COLOUR;
    // With no known arithmetic peak, the slope ends just above the dots: nothing says how far it goes on.
    const end = Math.min(right, 1.5 * highest * 1e3 / gbps);
    const x = peak ? [left, peak * 1e3 / gbps, right] : [Math.min(left, end / 4), end];
    traces.unshift({
      name: `peak: ${Math.round(gbps)} GB/s${peak ? `, ${Math.round(peak)} TFLOP/s` : "; arithmetic not known"}`,
      x, y: x.map((at) => Math.min(at * gbps / 1e3, peak ?? Infinity)),
      mode: "lines", line: { color, width: 2 }, hoverinfo: "name", hoverlabel: { namelength: -1 },
    });
  }
  const logarithmic = (title, values) => ({ dtick: "D2", ...axis(title, values), type: "log" });
  const heights = traces.flatMap(({ y }) => y);
  return [traces, { xaxis: logarithmic("FLOP per byte", [left, right]), yaxis: logarithmic("TFLOP/s", heights) }];
}

function scatterFigure(across, up, problem) {
  const kept = new Set(problem.rows);
  const rows = data.drawn.filter((row) => kept.has(row) && cell(across.name, row) !== null && cell(up.name, row) !== null);
  const [x, y] = [across, up].map(({ name }) => (row) => cell(name, row));
  const traces = series(rows).map(([name, own], index) =>
    points(name, own, x, y, { mode: "markers", marker: { size: 9, color: colour(index), opacity: 0.8 } }));
  const labelled = ({ name, title, isShare }, of) => ({
    ...axis(data.onHost && name === "time_ms" ? `host ${title}` : title, isShare ? [] : rows.map(of)),
    ...(isShare ? { tickformat: ".0%" } : {}),
  });
  return [traces, { xaxis: labelled(across, x), yaxis: labelled(up, y) }];
}

function samplesFigure(problem) {
  const rows = data.drawn.filter((row) => data.samples[row] && problem.includes(row)).slice(0, SAMPLE_ROWS);
  const scale = cell("time_ms", rows[0]) < 1 ? 1e3 : 1;
  const boxes = (name, kept, color) => {
    const samples = rows.map((row) => data.samples[row][kept] ?? []);
    return {
      type: "box", orientation: "h", name, boxpoints: "all", pointpos: 0, jitter: 0.7,
      x: samples.flat().map((ms) => ms * scale), y: samples.flatMap((own, index) => own.map(() => index)),
      marker: { color, size: 3, opacity: 0.6 }, line: { color, width: 1.5 }, hoverinfo: "x", hoveron: "boxes",
    };
  };
  const kernels = new Set(rows.map((row) => cell("kernel", row)));
  const own = kernels.size === 1 ? plain(cell("kernel", rows[0])) : "kernel";
  const peers = data.baselines.map(({ key, title }, index) =>
    boxes(plain(title), `${key}.samples_ms`, index ? colour(index) : PEER_COLOUR));
  const traces = [boxes(own, "samples_ms", COLOURS[0]), ...peers];
  const telling = tunedColumns.filter((name) => new Set(rows.map((row) => cell(name, row))).size > 1);
  const label = (row) => (describe(row, telling).length <= 36 && describe(row, telling)) || caseId(row);
  return [traces.filter(({ x }) => x.length), {
    boxmode: "group",
    xaxis: axis(`${data.onHost ? "host time" : "time"} (${scale === 1 ? "ms" : "us"})`),
    yaxis: {
      ...axis(""), showgrid: false, autorange: "reversed",
      tickvals: [...rows.keys()], ticktext: rows.map((row) => plain(label(row))),
    },
  }];
}

function errorMapFigure({ tensor, counts, shares, edges }) {
  const percents = (cells) => Array.from({ length: cells + 1 }, (_, index) => index * 100 / cells);
  const [y, x] = edges ?? [percents(counts.length), percents(counts[0].length)];
  const trace = {
    type: "heatmap", z: shares, zmin: 0, zmax: 1, x, y, customdata: counts,
    colorscale: [[0, "#eef1f5"], [1e-12, "#f2a08f"], [1, "#9c1111"]],
    colorbar: { title: { text: "elements wrong", side: "right" }, tickformat: ".0%", thickness: 12, outlinewidth: 0 },
    hovertemplate: "%{customdata} wrong (%{z:.3~p}) near row %{y:d}, column %{x:d}<extra></extra>",
  };
  const along = (what) => ({ ...axis(`${what} of ${tensor}${edges ? "" : " (%)"}`), showgrid: false });
  const isMatrix = counts.length > 1;
  const yaxis = { ...along("row"), autorange: "reversed", visible: isMatrix };
  return [[trace], { xaxis: along(isMatrix ? "column" : "element"), yaxis, showlegend: false }];
}
