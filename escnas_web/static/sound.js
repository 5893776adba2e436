// A report's timeline and heat map.
import { embedded } from "./dom.js";
import { LEGEND_BELOW, onNewColours, plain, plot, token } from "./plotting.js";

const MOST_CLASSES = 12;

// Plotly ignores a zone, and so shows the site's own local time.
const wallClock = (time) => time.slice(0, 19);

function drawTimeline(element, { timeline, levels, colours, model_changes: changes }) {
  const x = timeline.times.map(wallClock);
  const width = timeline.step === "quarter" ? 900_000 : 86_400_000;
  const bars = Object.entries(timeline.shares).slice(0, MOST_CLASSES).map(([name, y]) => ({
    type: "bar", x, y, width, offset: 0, name: plain(name), marker: { color: colours[name], line: { width: 0 } },
    hovertemplate: "%{y:.0%}",
  }));
  const line = (name, y, colour) => ({
    x, y, name, yaxis: "y2", mode: "lines+markers", marker: { size: 3 }, line: { color: token(colour), width: 1.5, shape: "hv" },
    hovertemplate: `%{y:.1f} ${levels.unit}`,
  });
  plot(element, [...bars, ...(levels ? [line("LAeq", timeline.laeq, "--text"), line("LAFmax", timeline.lafmax, "--muted")] : [])], {
    x: { type: "date", range: [x[0], x.at(-1)] },
    y: { title: { text: "Share of time" }, tickformat: ".0%", domain: [0, levels ? 0.48 : 1] },
    yaxis2: { title: { text: levels?.unit }, domain: [0.54, 1], gridcolor: token("--line"), zeroline: false, automargin: true },
    barmode: "stack",
    hovermode: "x unified",
    hoverlabel: { bgcolor: token("--card") },
    legend: { ...LEGEND_BELOW, traceorder: "normal" },
    shapes: changes.slice(1, 30).map(({ time, model }) => ({
      type: "line", x0: wallClock(time), x1: wallClock(time), yref: "paper", y0: 0, y1: 1,
      line: { color: token("--accent"), dash: "dot", width: 1 },
      label: { text: plain(model), textposition: "end", xanchor: "left", font: { size: 11 } },
    })),
  });
}

function drawWeek(element, { week, levels, label }) {
  const format = label ? "%{z:.0%}" : `%{z:.1f} ${levels.unit}`;
  plot(element, [{
    type: "heatmap", z: week, y: ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"], xgap: 1, ygap: 1,
    colorscale: "Viridis", hoverongaps: false, hovertemplate: `%{y} %{x}:00: ${format}<extra></extra>`,
    colorbar: { thickness: 10, outlinewidth: 0, ...(label ? { tickformat: ".0%" } : { title: { text: levels.unit } }) },
  }], { x: { title: { text: "Hour" }, dtick: 3, showgrid: false }, y: { autorange: "reversed", showgrid: false } });
}

export function drawSound() {
  const sound = embedded("sound"), week = document.getElementById("week-chart");
  if (sound) drawTimeline(document.getElementById("timeline-chart"), sound);
  if (week) drawWeek(week, sound);
}

onNewColours(drawSound);
