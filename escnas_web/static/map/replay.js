// The past, a frame at a time. Times are typed and shown in the site's zone, not the browser's.
import { container, setup } from "./ground.js";

const MINUTE = 60_000, HOUR = 60 * MINUTE, DAY = 24 * HOUR, MOST_FRAMES = 400;
const clock = new Intl.DateTimeFormat("sv", { timeZone: setup.zone, dateStyle: "short", timeStyle: "short" });

export const written = (time) => clock.format(time).replace(" ", "T");

function parsed(text) {
  const asIfUtc = Date.parse(`${text}Z`);
  if (Number.isNaN(asIfUtc)) return NaN;
  const corrected = (guess) => guess + asIfUtc - Date.parse(`${written(guess)}Z`);
  return corrected(corrected(asIfUtc));
}

// Null unless the two times make a period.
export function framesOf(from, to) {
  const start = parsed(from), end = parsed(to);
  if (!(start >= 0 && start < end)) return null;
  const step = [MINUTE, 15 * MINUTE, HOUR].find((size) => (end - start) / size <= MOST_FRAMES) ?? DAY;
  const first = step === MINUTE ? start : start - (start % (15 * MINUTE));
  return { count: Math.ceil((end - first) / step), span: (index) => [first + index * step, first + (index + 1) * step] };
}

export async function fetchFrame([since, until], label) {
  const query = new URLSearchParams({ since: new Date(since).toISOString(), until: new Date(until).toISOString(), label });
  const response = await fetch(`${container.dataset.frames}?${query}`);
  if (!response.ok) throw new Error(response.statusText);
  return new Map((await response.json()).results.map((sound) => [sound.id, sound]));
}
