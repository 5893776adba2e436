export const embedded = (id) => JSON.parse(document.getElementById(id)?.textContent ?? "null");

// Names and labels are users' text, so they only ever go in as text nodes.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const swatch = (colour) => element("span", { className: "swatch", style: `--colour: ${colour ?? "var(--muted)"}` });
export const swatched = (name, colour) => element("div", {}, swatch(colour), name);

// Null if that page has no such part, as when it asks for a sign-in instead.
export async function fetchPart(address, id) {
  const response = await fetch(address);
  return new DOMParser().parseFromString(await response.text(), "text/html").getElementById(id);
}
