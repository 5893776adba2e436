import { fetchPart } from "./dom.js";

// Shows some of a model's mistakes under its scores, and plays the first.
export async function showMistakes(address) {
  const found = await fetchPart(address, "mistakes"), card = document.getElementById("chosen-mistakes");
  if (!found) return location.assign(address);
  card.replaceChildren(...found.children);
  card.hidden = false;
  card.scrollIntoView({ block: "nearest" });
  card.querySelector("[data-play]")?.click();
}

document.addEventListener("click", (event) => {
  if (!event.target.matches?.("a[data-mistakes]")) return;
  event.preventDefault();
  showMistakes(event.target.href);
});
