// Joins the map's parts. The view lives in the address, so that it can be shared.
import { element, swatch } from "../dom.js";
import { fleet, follow, serverTime } from "./fleet.js";
import { container, map, planBounds } from "./ground.js";
import { layerOf } from "./layers.js";
import { drawMarkers } from "./markers.js";
import { showHistory } from "./panel.js";
import { pinned } from "./placing.js";
import { fetchFrame, framesOf, written } from "./replay.js";

const REDRAW_MS = 150, LIVE_SHARE_MS = 15 * 60_000;
const form = document.getElementById("view"); // absent where the map only serves to place something
const asked = new URLSearchParams(location.search);
const view = { only: asked.getAll("only") };
for (const name of ["layer", "group", "label", "from", "to", "at", "sensor"]) view[name] = asked.get(name) ?? "";
let frame = null, latestRequest, playing, redrawDue, isMoving, failure;

const centre = pinned ?? ["lat", "lon"].map((name) => parseFloat(asked.get(name)));
let isFramed = Boolean(pinned) || centre.every(Number.isFinite); // then the view is the user's to move
if (isFramed) map.setView(centre, Number(asked.get("zoom")) || 15);

function remember() {
  if (!form) return;
  const { lat, lng } = map.getCenter(), { only, ...rest } = view;
  const place = isFramed ? { lat: lat.toFixed(6), lon: lng.toFixed(6), zoom: map.getZoom() } : {};
  const pairs = [...Object.entries({ ...place, ...rest }), ...only.map((key) => ["only", key])];
  history.replaceState(null, "", `?${new URLSearchParams(pairs.filter(([, value]) => value !== ""))}`);
}

function choose({ id, name, position, model, synthetic, sound }) {
  const lines = [sound?.labels.join(" + "), model && `Model ${model}`, synthetic && "Synthetic sound"].filter(Boolean);
  const link = element("a", { href: `${container.dataset.sensors}${id}/` }, name);
  map.openPopup(element("div", {}, element("strong", {}, link), ...lines.map((line) => element("div", {}, line))), position);
  if (form) openHistory(name);
}

function openHistory(name) {
  change({ sensor: name });
  showHistory(name, view.to.slice(0, 10), () => change({ sensor: "" }));
}

function drawLegend(rows) {
  const legend = document.getElementById("legend"), keys = JSON.stringify([rows.map(({ key, colour }) => key + colour), view.only]);
  // Rebuilt only when its rows change, or a click could not finish on one.
  if (legend.keys !== keys && !legend.querySelector(":active")) {
    const focused = legend.querySelector(":focus")?.value;
    legend.keys = keys;
    legend.replaceChildren(...rows.map(({ key, colour }) => {
      const isOn = view.only.includes(key);
      const onclick = () => change({ only: isOn ? view.only.filter((other) => other !== key) : [...view.only, key] });
      return element("li", {}, element("button", { type: "button", value: key, ariaPressed: String(isOn), onclick }, swatch(colour), key, element("span")));
    }));
    if (!rows.length) legend.append(element("li", {}, "No sensors yet."));
    [...legend.querySelectorAll("button")].find((button) => button.value === focused)?.focus();
  }
  const counts = new Map(rows.map(({ key, count }) => [key, count]));
  for (const button of legend.querySelectorAll("button")) button.lastChild.textContent = counts.get(button.value) ?? 0;
}

function redraw() {
  redrawDue ??= setTimeout(() => {
    redrawDue = null;
    if (isMoving) return;
    const { spots, rows } = layerOf(frame ?? (view.layer === "share" ? new Map() : null), view);
    drawMarkers(spots, choose);
    if (!form) return;
    drawLegend(rows);
    const state = failure ?? (fleet.link === "live" && framesOf(view.from, view.to) ? "replay" : fleet.link);
    Object.assign(document.getElementById("link"), { textContent: state, className: `tag ${state === "live" ? "online" : "offline"}` });
  }, REDRAW_MS);
}

async function loadFrame() {
  const frames = framesOf(view.from, view.to), now = serverTime();
  const at = frames && Math.min(frames.count - 1, Math.max(0, parseInt(view.at) || 0));
  const span = frames?.span(at) ?? (view.layer === "share" ? [now - LIVE_SHARE_MS, now] : null);
  Object.assign(form.elements.at, { max: (frames?.count ?? 1) - 1, value: at ?? 0, disabled: !frames });
  const request = (latestRequest = span && fetchFrame(span, view.label));
  const loaded = await request?.catch(() => "not loaded");
  if (request !== latestRequest) return;
  failure = loaded === "not loaded" ? loaded : null;
  frame = failure ? new Map() : loaded ?? null;
  const [since, until] = (span ?? []).map((time) => written(time).replace("T", " "));
  document.getElementById("moment").textContent = frames ? `${since} to ${until.slice(11)}` : span ? "Last 15 minutes" : "Right now";
  redraw();
}

function change(changes) {
  Object.assign(view, changes);
  for (const name of ["layer", "group", "label", "from", "to"]) form.elements[name].value = view[name];
  form.elements.label.hidden = view.layer !== "share";
  remember();
  redraw();
  return "only" in changes && !("layer" in changes) ? null : loadFrame();
}

function offer(select, names, chosen, ...first) {
  const all = [...new Set([...names, chosen])].filter(Boolean).sort();
  if (select.names === JSON.stringify(all)) return;
  select.names = JSON.stringify(all);
  select.replaceChildren(...first, ...all.map((name) => new Option(name, name)));
  select.value = chosen;
}

async function play() {
  const button = document.getElementById("play"), run = (playing = playing ? null : {});
  const last = () => (framesOf(view.from, view.to)?.count ?? 0) - 1;
  button.textContent = run ? "Pause" : "Play";
  if (run && last() < 0) setPeriod(1);
  for (let at = Number(view.at) >= last() ? 0 : Number(view.at); run && playing === run; at++) {
    if (at > last()) return play();
    await Promise.all([change({ at }), new Promise((done) => setTimeout(done, 400))]);
  }
}

function setPeriod(hours) {
  const end = serverTime() + 60_000;
  change(hours ? { from: written(end - hours * 3_600_000), to: written(end), at: 0 } : { from: "", to: "", at: "" });
}

follow(({ markers, colours }) => {
  if (!isFramed && markers && fleet.sensors.size + planBounds.length) {
    isFramed = true;
    const places = [...fleet.sensors.values()].map((sensor) => sensor.position);
    const bounds = planBounds.reduce((all, plan) => all.extend(plan), L.latLngBounds(places));
    // Captions are to the right of their markers.
    map.fitBounds(bounds, { paddingTopLeft: [60, 40], paddingBottomRight: [innerWidth < 700 ? 70 : 140, 40], maxZoom: planBounds.length ? 20 : 15, animate: false });
  }
  if (form && markers) offer(form.elements.group, [...fleet.sensors.values()].flatMap((sensor) => sensor.groups), view.group, new Option("All groups", ""));
  if (form && colours) offer(form.elements.label, Object.keys(colours), (view.label ||= view.layer === "share" ? Object.keys(colours)[0] ?? "" : ""));
  redraw();
});
map.on("movestart", () => (isMoving = true)).on("moveend", () => ((isMoving = false), remember(), redraw()));
setInterval(redraw, 2000); // markers fade even when no news comes

if (form) {
  form.addEventListener("input", ({ target: { name, value } }) => {
    const label = view.label || (value === "share" ? form.elements.label.options[0]?.value ?? "" : "");
    if (value || !["from", "to"].includes(name)) change({ [name]: value, ...(name === "layer" && { only: [], label }) });
  });
  form.addEventListener("click", ({ target }) => target.dataset.hours && setPeriod(Number(target.dataset.hours)));
  document.getElementById("play").addEventListener("click", play);
  document.getElementById("replay").open = Boolean(view.from);
  setInterval(() => view.layer === "share" && !view.from && loadFrame(), 10_000);
  view.sensor ? openHistory(view.sensor) : change({});
}
