// Draws the spots that are in view, and gathers those that would overlap into clusters.
// A spot has an id, a name, a position, captions (each a text and a colour) and perhaps a halo.
import { element } from "../dom.js";
import { map } from "./ground.js";

const ROOMY_SPOTS = 60, NEAR_PIXELS = 26, CROWDED_PIXELS = 76, MAX_SLICES = 6;
const drawn = new Map(); // a sensor's id, or a cell -> its Leaflet marker

function cells(spots) {
  const bounds = map.getBounds().pad(0.15), zoom = map.getZoom();
  const visible = spots.filter((spot) => bounds.contains(spot.position));
  const size = visible.length > ROOMY_SPOTS ? CROWDED_PIXELS : NEAR_PIXELS, found = new Map();
  map.getContainer().classList.toggle("crowded", size === CROWDED_PIXELS);
  for (const spot of visible) {
    const { x, y } = map.project(spot.position, zoom), cell = `${Math.floor(x / size)} ${Math.floor(y / size)} ${zoom} ${size}`;
    found.get(cell)?.push(spot) ?? found.set(cell, [spot]);
  }
  return found;
}

function slices(members) {
  const counts = new Map();
  for (const { captions } of members) for (const [, colour] of captions) counts.set(colour, (counts.get(colour) ?? 0) + 1);
  const largest = [...counts].sort((a, b) => b[1] - a[1]).slice(0, MAX_SLICES);
  const total = largest.reduce((sum, [, count]) => sum + count, 0);
  let reached = 0;
  return `conic-gradient(${largest.map(([colour, count]) => `${colour} 0 ${Math.round((100 * (reached += count)) / total)}%`)})`;
}

function create(isCluster, onChoose) {
  const icon = L.divIcon({ className: isCluster ? "cluster" : "marker", iconSize: isCluster ? [40, 40] : [20, 20], html: element("span") });
  const marker = L.marker([0, 0], { icon, riseOnHover: true }).addTo(map);
  const choose = () => {
    const { members } = marker;
    if (!isCluster) return onChoose(members[0]);
    const bounds = L.latLngBounds(members.map((spot) => spot.position));
    if (map.getBoundsZoom(bounds) < map.getMaxZoom()) return map.fitBounds(bounds, { padding: [80, 80] });
    // They stand in one place, which no zoom will part.
    const choices = members.slice(0, 20).map((spot) => element("button", { onclick: () => onChoose(spot) }, spot.name));
    map.openPopup(element("div", { className: "stack" }, ...choices), marker.getLatLng());
  };
  return marker.on("click", choose).on("keypress", ({ originalEvent }) => originalEvent.key === "Enter" && choose());
}

function dress(marker, members) {
  const [spot] = members, icon = marker.getElement(), isCluster = members.length > 1;
  const mean = (name) => members.reduce((sum, { position }) => sum + position[name], 0) / members.length;
  const position = L.latLng(mean("lat"), mean("lng"));
  if (!marker.getLatLng().equals(position)) marker.setLatLng(position);
  const caption = isCluster ? String(members.length) : spot.captions.map(([text]) => text).join(" + ");
  const idle = members.every((member) => member.idle), gradient = slices(members);
  const look = JSON.stringify([caption, idle, gradient, !isCluster && [spot.name, spot.note, spot.halo]]);
  marker.members = members;
  if (look === marker.look) return;
  marker.look = look;
  icon.firstChild.textContent = caption;
  icon.classList.toggle("idle", idle);
  icon.style.setProperty("--slices", gradient);
  icon.ariaLabel = isCluster ? `${caption} sensors` : `${spot.name}: ${caption} ${spot.note}`;
  if (isCluster) return;
  icon.title = spot.name;
  icon.firstChild.dataset.note = spot.note;
  icon.classList.toggle("synthetic", spot.synthetic);
  icon.style.setProperty("--colour", spot.captions[0][1]);
  icon.style.setProperty("--halo", `${spot.halo}px`);
}

export function drawMarkers(spots, onChoose) {
  const wanted = new Map([...cells(spots)].map(([cell, members]) => [members.length > 1 ? cell : members[0].id, members]));
  for (const [key, marker] of drawn) if (!wanted.has(key)) marker.remove(), drawn.delete(key);
  for (const [key, members] of wanted) {
    if (!drawn.has(key)) drawn.set(key, create(members.length > 1, onChoose));
    dress(drawn.get(key), members);
  }
}
