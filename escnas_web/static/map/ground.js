// The map itself: tiles, site plans, and a grid for when there are neither.
import { element, embedded } from "../dom.js";

export const container = document.getElementById("map");
export const setup = embedded("map-setup");
export const map = L.map(container, { worldCopyJump: true, minZoom: 2, maxZoom: 21, zoomSnap: 0.25 }).setView([25, 5], 2);

const Grid = L.GridLayer.extend({ createTile: () => element("div", { className: "grid-square" }) });
new Grid({ tileSize: 128, maxZoom: 21 }).addTo(map);
L.control.scale({ imperial: false }).addTo(map);
map.attributionControl.setPrefix(false);
if (setup.tiles.url) {
  // OpenStreetMap refuses tiles to pages that send no referrer, which is Django's default.
  const options = { attribution: setup.tiles.attribution, maxNativeZoom: 19, maxZoom: 21, referrerPolicy: "origin" };
  L.tileLayer(setup.tiles.url, options).addTo(map);
}

export const planBounds = setup.plans.map((plan) => L.latLng(plan.latitude, plan.longitude).toBounds(plan.width_metres));
setup.plans.forEach((plan, index) => {
  const image = element("img", { src: `${container.dataset.plans}${plan.id}/`, alt: plan.name });
  image.addEventListener("load", () => {
    const square = planBounds[index], half = ((square.getNorth() - plan.latitude) * image.naturalHeight) / image.naturalWidth;
    L.imageOverlay(image, [[plan.latitude - half, square.getWest()], [plan.latitude + half, square.getEast()]], { alt: plan.name }).addTo(map);
  }, { once: true });
});
