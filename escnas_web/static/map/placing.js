// Beside a form with a position, a click fills it in. Elsewhere it offers to add a sensor.
import { element } from "../dom.js";
import { container, map } from "./ground.js";

const fields = ["latitude", "longitude"].map((name) => document.querySelector(`input[name=${name}]`));
const pin = L.circleMarker([0, 0], { radius: 9, weight: 3, interactive: false });

function showPin() {
  const position = fields.map((field) => field.valueAsNumber);
  if (position.every(Number.isFinite)) pin.setLatLng(position).addTo(map);
  return map.hasLayer(pin);
}

map.on("click", ({ latlng }) => {
  const [latitude, longitude] = [latlng.lat, latlng.wrap().lng].map((degrees) => degrees.toFixed(6));
  if (fields[0]) {
    [fields[0].value, fields[1].value] = [latitude, longitude];
    showPin();
  } else if (!document.body.matches(".viewer")) {
    const href = `${container.dataset.newSensor}?${new URLSearchParams({ latitude, longitude, zoom: map.getZoom() })}`;
    map.openPopup(element("a", { href }, "Add a sensor here"), latlng);
  }
});

if (fields[0]) for (const field of fields) field.addEventListener("change", () => showPin() && map.panTo(pin.getLatLng()));

export const pinned = fields[0] && showPin() ? pin.getLatLng() : null;
