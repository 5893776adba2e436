// The sensors and their latest readings, kept up to date over the socket.
const SIGNED_OUT = 4403;
export const fleet = { sensors: new Map(), heard: new Map(), colours: new Map(), clockError: 0, link: "connecting" };
export const serverTime = () => Date.now() - fleet.clockError;

function apply({ complete, markers = [], removed = [], heard, colours, now }) {
  if (complete) fleet.sensors.clear();
  for (const [id, name, latitude, longitude, synthetic, status, model, groups, offset] of markers) {
    fleet.sensors.set(id, { id, name, position: L.latLng(latitude, longitude), synthetic, status, model, groups, offset });
  }
  for (const id of removed) fleet.sensors.delete(id);
  for (const [id, time, labels, level] of heard) fleet.heard.set(id, { time, labels, level });
  if (colours) fleet.colours = new Map(Object.entries(colours));
  Object.assign(fleet, { clockError: Date.now() - now, link: "live" });
}

export function follow(onChange) {
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/map/`);
  socket.onmessage = (event) => {
    const update = JSON.parse(event.data);
    apply(update);
    onChange(update);
  };
  socket.onclose = (event) => {
    if (event.code === SIGNED_OUT) return location.reload();
    fleet.link = "reconnecting";
    onChange({});
    setTimeout(() => follow(onChange), 1000 + Math.random() * 2000);
  };
}
