// Adds a search field to the list of AudioSet classes. Checked classes always stay visible.
const list = document.getElementById("id_classes");
const checkboxes = [...list.querySelectorAll("input")];
const search = Object.assign(document.createElement("input"), {
  type: "search", placeholder: `Search ${checkboxes.length} classes`, ariaLabel: "Search the classes",
});
const status = Object.assign(document.createElement("p"), { className: "muted small flush", role: "status" });

function updateList() {
  const query = search.value.trim().toLowerCase();
  const matches = new Set(checkboxes.filter(({ value }) => value.toLowerCase().includes(query)));
  for (const checkbox of checkboxes) checkbox.closest("div").hidden = !(checkbox.checked || matches.has(checkbox));
  const pickedCount = checkboxes.filter(({ checked }) => checked).length;
  status.textContent = `${pickedCount} picked${query ? `; ${matches.size} matching` : ""}`;
}

search.addEventListener("input", updateList);
search.addEventListener("keydown", (event) => {
  if (event.key === "Enter") event.preventDefault();  // it would submit the form
});
list.addEventListener("change", updateList);
list.before(search);
list.after(status);
updateList();
