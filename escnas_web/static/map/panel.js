// A chosen sensor's history, under the map. Plotly is large, so it loads only when this opens.
import { element, fetchPart } from "../dom.js";
import { container, map } from "./ground.js";

const panel = document.getElementById("panel");
let plotly, wanted;

export async function showHistory(name, lastDay, onClose) {
  plotly ??= new Promise((onload) => document.head.append(element("script", { src: container.dataset.plotly, onload })));
  const address = (wanted = `${container.dataset.reports}?${new URLSearchParams({ sensor: name, last: lastDay })}`);
  const [report, { drawSound }] = await Promise.all([fetchPart(address, "report"), import("../sound.js"), plotly]);
  if (address !== wanted || !report) return;
  for (const chart of panel.querySelectorAll(".chart")) Plotly.purge(chart);
  panel.replaceChildren(report);
  panel.hidden = false;
  panel.querySelector("[data-close]").onclick = () => {
    panel.hidden = true;
    map.invalidateSize();
    onClose();
  };
  map.invalidateSize();
  drawSound();
  panel.querySelector("h1").scrollIntoView({ block: "center", behavior: "smooth" });
}
