import { embedded } from "./dom.js";
import { showMistakes } from "./mistakes.js";
import { LEGEND_BELOW, onNewColours, plain, plot, token } from "./plotting.js";
import { drawSound } from "./sound.js";

function drawCurves(element, curves) {
  const measure = element.dataset.curve;
  const traces = curves
    .filter((curve) => curve.points[0][measure] !== null)
    .map((curve) => ({
      name: curve.name,
      x: curve.points.map((point) => point.step),
      y: curve.points.map((point) => point[measure]),
      mode: curve.points.length > 1 ? "lines" : "markers",
      line: { color: curve.colour },
    }));
  plot(element, traces, {
    x: { title: { text: "Training step" }, rangemode: "tozero" },
    y: measure === "loss" ? { rangemode: "tozero" } : { tickformat: ".0%", range: [0, 1.02] },
    showlegend: true,
    legend: { font: { size: 11 }, ...(innerWidth < 700 && LEGEND_BELOW) },
  });
}

function drawConfusion(element, { labels, counts }) {
  const names = labels.map(plain);
  const shares = counts.map((row) => {
    const total = row.reduce((sum, count) => sum + count, 0);
    return row.map((count) => count / (total || 1));
  });
  const isNew = !element.data;
  const few = names.length <= 20;
  const axis = (text) => ({ title: { text, standoff: 12 }, type: "category", showgrid: false, ticks: "" });
  plot(element, [{
    type: "heatmap", x: names, y: names, z: shares, zmin: 0, zmax: 1, showscale: false,
    xgap: few ? 1 : 0, ygap: few ? 1 : 0,
    colorscale: [[0, token("--page")], [1, token("--accent")]],
    text: counts.map((row) => row.map((count) => (count ? String(count) : ""))),
    texttemplate: few ? "%{text}" : "",
    customdata: counts,
    hovertemplate: "%{y} heard as %{x}: %{customdata}<extra></extra>",
  }], { x: axis("Heard as"), y: { ...axis("True class"), autorange: "reversed" } });
  if (isNew) element.on("plotly_click", ({ points: [{ pointIndex: [row, column] }] }) => {
    // A cell on the diagonal holds no mistakes, so it gives all those of its class.
    const query = new URLSearchParams({ missed: labels[row], wrong: row === column ? "" : labels[column] });
    showMistakes(`${element.dataset.mistakes}?${query}`);
  });
}

function drawDetectionCurves(element, curves) {
  const rates = curves.flatMap(({ points }) => points.map((point) => point.false_alarms_per_hour));
  const traces = curves.flatMap(({ name, colour, points, ...current }) => [points, [current]].map((shown, isCurrent) => ({
    name: plain(name), legendgroup: name, showlegend: !isCurrent,
    mode: isCurrent ? "markers" : "lines",
    x: shown.map((point) => point.false_alarms_per_hour),
    y: shown.map((point) => point.recall),
    customdata: shown.map((point) => point.threshold),
    line: { color: colour, width: 1.5 }, marker: { color: colour, size: 9 }, cliponaxis: false,
    hovertemplate: "%{fullData.name} at threshold %{customdata:.2f}<br>%{y:.1%} recall, %{x:,.1f} false alarms per hour<extra></extra>",
  })));
  // The axis covers the current thresholds with room to spare; zooming out shows the rest.
  const highest = Math.max(60, ...curves.map((curve) => 3 * curve.false_alarms_per_hour));
  plot(element, traces, {
    x: { title: { text: "False alarms per hour" }, range: [0, Math.min(highest, rates.reduce((a, b) => Math.max(a, b), 10))] },
    y: { title: { text: "Recall" }, tickformat: ".0%", range: [0, 1.02] },
    hovermode: "closest",
    showlegend: true,
    legend: { font: { size: 11 }, ...(innerWidth < 700 && LEGEND_BELOW) },
  });
}

function drawFront(element, { points, limit, teacher }) {
  const time = (point) => point.time.ms_per_second;
  const memory = (point) => point.flash_bytes + point.arena_bytes;
  const most = Math.max(...points.map(memory));
  const series = (name, chosen, colour, symbol) => ({
    name,
    mode: "markers",
    marker: { color: token(colour), symbol, size: chosen.map((point) => 6 + 10 * Math.sqrt(memory(point) / most)) },
    x: chosen.map(time),
    y: chosen.map((point) => point.score),
    text: chosen.map((point) => point.architecture),
    customdata: chosen.map((point) => [point.link, point.time.measured ? "measured" : "estimated", memory(point) / 1024]),
    cliponaxis: false,
    hovertemplate: "%{text}<br>%{y:.1%} at %{x:.3r} ms, %{customdata[1]}<br>%{customdata[2]:,.0f} KiB of flash and arena<extra></extra>",
  });
  const front = points.filter((point) => point.pareto).sort((a, b) => time(a) - time(b));
  // Some are on the front for their memory alone. The line joins those that lead on score and time.
  const leading = front.filter((point, index) => front.slice(0, index).every((other) => other.score < point.score));
  const times = [limit, ...points.map(time)];
  const scores = [...points.map((point) => point.score), teacher].filter((score) => score !== null);
  const isNew = !element.data;
  plot(element, [
    series("Pareto front", front, "--accent", "circle"),
    series("Others", points.filter((p) => p.fits && !p.pareto), "--muted", "circle"),
    series("Does not fit", points.filter((p) => !p.fits), "--bad", "x"),
    {
      x: leading.map(time), y: leading.map((point) => point.score), mode: "lines", hoverinfo: "skip", showlegend: false,
      line: { shape: "hv", width: 1, color: token("--accent") },
    },
  ], {
    x: {
      title: { text: "ms per second of audio" },
      type: "log", dtick: element.clientWidth < 500 ? 1 : "D2", minorloglabels: "complete",
      range: [Math.log10(Math.min(...times) / 2), Math.log10(Math.max(...times) * 1.6)],
    },
    y: { tickformat: ".1~%", range: scores.length ? [Math.min(...scores) - 0.03, Math.min(1.005, Math.max(...scores) + 0.03)] : [0, 1] },
    margin: { t: 24, r: 8, b: 8, l: 8 },
    shapes: [{
      type: "line", x0: limit, x1: limit, yref: "paper", y0: 0, y1: 1,
      line: { color: token("--bad"), dash: "dash", width: 1.5 },
      label: { text: "real time", textposition: "start", xanchor: "left", font: { color: token("--bad") } },
    }, ...(teacher === null ? [] : [{
      type: "line", xref: "paper", x0: 0, x1: 1, y0: teacher, y1: teacher,
      line: { color: token("--muted"), dash: "dot", width: 1.5 },
      label: { text: "the teacher", textposition: "start", yanchor: "bottom" },
    }])],
    hovermode: "closest",
    showlegend: true,
    legend: LEGEND_BELOW,
  });
  if (isNew) element.on("plotly_click", ({ points: [clicked] }) => {
    const [link] = clicked.customdata;
    // One with a query opens the training form, which is closed to viewers.
    if (!(link.includes("?") && document.body.matches(".viewer"))) location.assign(link);
  });
}

function drawHealth(element, samples) {
  const x = [], y = [];
  for (const sample of samples) {
    const time = new Date(sample.time), value = sample[element.dataset.health];
    // A sensor that was away leaves a gap in the line.
    if (time - x.at(-1) > 11 * 60_000) x.push(time), y.push(null);
    x.push(time), y.push(value === null ? null : value / (element.dataset.unit ?? 1));
  }
  const mode = samples.length < 50 ? "lines+markers" : "lines";
  plot(element, [{ x, y, mode, cliponaxis: false, line: { color: token("--accent"), width: 1.5 }, hovertemplate: "%{x}: %{y:,.4~r}<extra></extra>" }], {
    x: { type: "date", nticks: 4, range: [new Date(Math.min(x[0], Date.now() - 3_600_000)), new Date(Date.now() + 60_000)] },
    y: { range: [Math.min(0, ...y), Math.max(1, ...y) * 1.15] },
  });
}

// These change as a page refreshes itself.
function drawLive() {
  const front = document.getElementById("front-chart");
  if (front) drawFront(front, embedded("front"));
  for (const element of document.querySelectorAll("[data-curve]")) drawCurves(element, embedded("curves"));
}

function draw() {
  drawLive();
  for (const element of document.querySelectorAll("[data-health]")) drawHealth(element, embedded("samples"));
  const detection = document.getElementById("detection-chart");
  if (detection) drawDetectionCurves(detection, embedded("detection-curves-data"));
  const confusion = document.getElementById("confusion-chart");
  if (confusion) drawConfusion(confusion, embedded("confusion"));
}

draw();
drawSound();
document.addEventListener("htmx:afterSettle", drawLive);
onNewColours(draw);
