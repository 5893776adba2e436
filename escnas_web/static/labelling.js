import { ask, say } from "./asking.js";
import { embedded, swatched } from "./dom.js";

const { multi_label: isMultiLabel, classes, set_aside: setAside, clips: listed } = embedded("labelling");
const colours = new Map(classes), clips = new Map(listed.map((clip) => [String(clip.id), clip]));
const table = document.getElementById("clips"), rows = [...table.querySelectorAll("[data-clip]")];
const form = document.getElementById("typed"), typed = form.querySelector("[list]");
const undone = [];
let current = rows[0];
let saving = Promise.resolve(); // changes go one by one, so that each builds on the last

const clipOf = (row) => clips.get(row.dataset.clip);

function draw(row) {
  const { labels, dropped } = clipOf(row);
  const shown = labels.filter((name) => !isMultiLabel || !setAside.includes(name));
  row.querySelector(".labels").replaceChildren(...shown.map((name) => swatched(name, colours.get(name))), dropped ? "dropped" : shown.length ? "" : "none");
  row.classList.toggle("dropped", dropped);
}

function select(row) {
  if (!row) return;
  current.ariaCurrent = null;
  (current = row).ariaCurrent = "true";
  row.querySelector(".sound").focus({ preventScroll: true });
  row.scrollIntoView({ block: "nearest" });
}

function change(row, fieldsFor, isUndo = false) {
  if (document.body.matches(".viewer")) return; // the keys still move and play
  saving = saving.then(async () => {
    const before = clipOf(row), fields = fieldsFor(before);
    const after = await ask(table.dataset.address.replace("/0/", `/${before.id}/`), "PATCH", fields);
    if (!isUndo) undone.push([row, Object.fromEntries(Object.keys(fields).map((key) => [key, before[key]]))]);
    clips.set(row.dataset.clip, after);
    draw(row);
    say(`Saved ${after.file}: ${after.dropped ? "dropped" : after.labels.join(", ") || "no label"}.`);
  }).catch((error) => say(error.message, true));
}

function label(name) {
  const toggled = ({ labels }) => (labels.includes(name) ? labels.filter((other) => other !== name) : [...labels, name]);
  change(current, (clip) => ({ labels: isMultiLabel ? toggled(clip) : [name] }));
  select(isMultiLabel ? current : current.nextElementSibling ?? current);
}

function move(row, otherwise) {
  const wasPlaying = current.querySelector("[aria-pressed=true]");
  if (!row) return otherwise?.();
  select(row);
  if (wasPlaying) row.querySelector(".sound").click();
}

const keys = {
  arrowdown: () => move(current.nextElementSibling, () => saving.then(() => document.querySelector("[rel=next]")?.click())),
  arrowup: () => move(current.previousElementSibling),
  " ": () => current.querySelector(".sound").click(),
  l: () => typed.focus({ preventScroll: true }),
  x: () => change(current, ({ dropped }) => ({ dropped: !dropped })),
  a() {
    const cell = current.querySelector(".suggested");
    if (!cell) return;
    const suggested = [...cell.children].map((line) => line.textContent);
    change(current, ({ labels }) => ({ labels: [...suggested, ...labels.filter((name) => isMultiLabel && setAside.includes(name))] }));
    select(current.nextElementSibling);
  },
  u: () => saving.then(() => {
    const [row, fields] = undone.pop() ?? [];
    if (row) select(row), change(row, () => fields, true);
  }),
};
Object.assign(keys, { j: keys.arrowdown, k: keys.arrowup });
classes.slice(0, 10).forEach(([name], at) => (keys[(at + 1) % 10] = () => label(name)));

if (current) {
  rows.forEach(draw);
  current.ariaCurrent = "true";
  document.addEventListener("keydown", (event) => {
    const { target, key } = event;
    if (target === typed && key === "Escape") return select(current);
    const isBusy = target.matches("input, select") || (key === " " && target.matches("a, button:not(.sound)"));
    if (isBusy || event.ctrlKey || event.metaKey || event.altKey || !keys[key.toLowerCase()]) return;
    event.preventDefault();
    keys[key.toLowerCase()]();
  });
  table.addEventListener("click", ({ target }) => select(target.closest("[data-clip]")));
  form.addEventListener("click", ({ target }) => {
    const { dataset } = target.closest("button") ?? {};
    if (dataset) dataset.key ? keys[dataset.key]() : label(dataset.class);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    // The start of a name is enough when only one class begins so.
    const text = typed.value.trim(), begun = [...colours.keys()].filter((name) => name.toLowerCase().startsWith(text.toLowerCase()));
    const known = begun.find((name) => name.length === text.length) ?? (begun.length === 1 ? begun[0] : null);
    if (text && (known || confirm(`Make a new class, “${text}”?`))) label(known ?? text);
    typed.value = "";
  });
}
