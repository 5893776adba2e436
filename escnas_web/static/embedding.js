import { ask } from "./asking.js";
import { element, embedded } from "./dom.js";
import { play } from "./player.js";
import { LEGEND_BELOW, onNewColours, plain, plot, token } from "./plotting.js";

const chart = document.getElementById("embedding");
const { classes } = embedded("labelling"), names = new Set(classes.map(([name]) => name));
const points = embedded("points").map(([id, labels, file, x, y]) => ({ id, labels: labels.filter((name) => names.has(name)), file, x, y }));
const SYMBOLS = ["circle", "diamond", "square", "triangle-up", "cross"]; // for when the colours repeat

const traces = [...classes, [undefined, token("--muted")]].map(([name, color], at) => {
  const own = points.filter((point) => point.labels[0] === name);
  return {
    name: plain(name ?? "no label"), mode: "markers", marker: { color, size: 7, symbol: SYMBOLS[Math.floor(at / 12) % 5] },
    x: own.map((point) => point.x), y: own.map((point) => point.y), customdata: own.map((point) => point.id),
    text: own.map((point) => `${plain(point.labels.join(", "))}<br>${plain(point.file)}`), hoverinfo: "text",
  };
});
const draw = () => plot(chart, traces, { x: { visible: false }, y: { visible: false }, hovermode: "closest", legend: innerWidth < 700 ? LEGEND_BELOW : {} });
draw();
onNewColours(draw);

chart.on("plotly_click", async ({ points: [{ customdata: id }] }) => {
  const clip = await ask(document.getElementById("clips").dataset.address.replace("/0/", `/${id}/`));
  play(`${chart.dataset.sounds}${clip.digest}/wav/`);
  const link = element("a", { href: `${chart.dataset.clips}?search=${encodeURIComponent(clip.file)}` }, clip.file);
  document.getElementById("chosen").replaceChildren("Playing ", link, `, labelled ${clip.labels.join(", ") || "as none of the classes"}.`);
});
