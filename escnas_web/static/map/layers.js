// From what each sensor heard to the spots that show it, and the legend's rows.
import { fleet, serverTime } from "./fleet.js";

const STALE_MS = 20_000, MUTED = "var(--muted)", NEUTRAL = "#8b93a1";
// Viridis, which reads the same to colour-blind eyes.
const SCALE = ["#440154", "#414487", "#2a788e", "#22a884", "#7ad151", "#fde725"];
const LEVEL_STEPS = [45, 55, 60, 65, 70], SHARE_STEPS = [0.01, 0.05, 0.15, 0.3, 0.6];
const percent = (share) => `${Math.round(share * 100)}%`;

function band(value, steps, write) {
  const index = steps.filter((step) => value >= step).length;
  return { key: index ? `${write(steps[index - 1])} or more` : `under ${write(steps[0])}`, colour: SCALE[index], rank: -index };
}

function live(sensor) {
  const heard = fleet.heard.get(sensor.id), isUp = ["online", "late"].includes(sensor.status);
  if (!heard || !isUp || serverTime() - heard.time > STALE_MS) return null;
  return { labels: heard.labels, level_db: heard.level + (sensor.offset ?? 0), calibrated: sensor.offset !== null };
}

function spotOf(sensor, sound, layer, isPast) {
  const spot = { ...sensor, sound, idle: !sound, note: "", halo: 0 };
  if (sound?.latitude !== undefined) spot.position = L.latLng(sound.latitude, sound.longitude);
  if (!sound) {
    const reason = isPast || sensor.status === "online" ? (isPast || sensor.model ? "no readings" : "no model") : sensor.status;
    return { ...spot, captions: [[reason, MUTED]], keys: [{ key: reason, colour: MUTED, rank: 9 }] };
  }
  const level = `${Math.round(sound.level_db)} ${sound.calibrated ? "dB(A)" : "dBFS"}`;
  if (layer === "level") {
    // dBFS says nothing of how loud a street is, so it stays off the scale.
    const key = sound.calibrated ? band(sound.level_db, LEVEL_STEPS, (db) => `${db} dB(A)`) : { key: "not calibrated", colour: NEUTRAL, rank: 8 };
    return { ...spot, captions: [[level, key.colour]], keys: [key] };
  }
  if (layer === "share") {
    const key = band(sound.share, SHARE_STEPS, percent);
    return { ...spot, captions: [[percent(sound.share), key.colour]], keys: [key] };
  }
  const keys = sound.labels.map((key) => ({ key, colour: fleet.colours.get(key) ?? NEUTRAL, rank: 0 }));
  const halo = sound.calibrated ? Math.round(Math.min(18, Math.max(0, (sound.level_db - 40) / 3))) : 0;
  return { ...spot, captions: keys.map(({ key, colour }) => [key, colour]), keys, note: level, halo };
}

// `frame` holds the sound of a past span, by sensor. Without one, the sound is live.
export function layerOf(frame, { layer, group, only }) {
  const spots = [], rows = new Map();
  for (const sensor of fleet.sensors.values()) {
    if (group && !sensor.groups.includes(group)) continue;
    const spot = spotOf(sensor, frame ? frame.get(sensor.id) : live(sensor), layer, Boolean(frame));
    for (const row of spot.keys) (rows.get(row.key) ?? rows.set(row.key, { ...row, count: 0 }).get(row.key)).count++;
    if (!only.length || spot.keys.some(({ key }) => only.includes(key))) spots.push(spot);
  }
  for (const key of only) if (!rows.has(key)) rows.set(key, { key, colour: fleet.colours.get(key) ?? NEUTRAL, rank: 0, count: 0 });
  return { spots, rows: [...rows.values()].sort((a, b) => a.rank - b.rank || a.key.localeCompare(b.key)) };
}
