document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  const question = form.dataset.confirm;
  // A second click would start a second search, or upload the zip twice.
  if (submitter?.ariaBusy || (question && !confirm(question))) event.preventDefault();
  else if (submitter && !("stays" in form.dataset)) submitter.ariaBusy = "true";
  if (!event.defaultPrevented && "upload" in form.dataset) event.preventDefault(), upload(form, submitter);
});

// Only XMLHttpRequest tells how far an upload is.
function upload(form, button) {
  const bar = form.querySelector("progress"), said = bar.nextElementSibling, request = new XMLHttpRequest();
  const megabytes = (bytes) => Math.round(bytes / 1e6).toLocaleString("en");
  request.upload.onprogress = ({ loaded, total }) => {
    bar.value = loaded / total;
    said.textContent = loaded < total ? `${megabytes(loaded)} of ${megabytes(total)} MB. Keep this page open.` : "Storing it…";
  };
  request.onloadend = () => {
    if (request.responseURL && request.responseURL !== form.action) return location.assign(request.responseURL);
    // The chosen files stay chosen, so a mistake in another field costs no second search for them.
    const page = new DOMParser().parseFromString(request.responseText, "text/html");
    const errors = [...page.querySelectorAll(".errorlist li")].map((item) => item.textContent).join(" ");
    const refusal = request.responseText.startsWith("{") && JSON.parse(request.responseText).detail;
    said.textContent = errors || refusal || "The upload broke off, and nothing was imported. Try again.";
    said.classList.add("refused");
    [bar.hidden, button.ariaBusy] = [true, null];
  };
  said.classList.remove("refused");
  bar.hidden = bar.parentElement.hidden = false;
  request.open("POST", form.action);
  request.send(new FormData(form));
}

addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[aria-busy]")) button.ariaBusy = null;
});

document.addEventListener("click", async ({ target }) => {
  if (target.dataset?.print === "") print();
  if (!target.dataset?.copy) return;
  await navigator.clipboard.writeText(document.querySelector(target.dataset.copy).textContent);
  target.textContent = "Copied";
});

// On a phone a table of records has no heading row, so each cell after the first carries its title.
function titleCells() {
  for (const table of document.querySelectorAll(".records")) {
    const titles = [...table.tHead.rows[0].cells].map((cell) => cell.textContent);
    for (const cell of table.querySelectorAll("tbody td + td:not([data-title])")) {
      const isBlank = cell.classList.toggle("blank", !cell.textContent.trim() && !cell.childElementCount);
      if (!isBlank && cell.colSpan === 1 && !cell.matches(".wraps")) cell.dataset.title = titles[cell.cellIndex];
    }
  }
}
titleCells();
new MutationObserver(titleCells).observe(document.body, { childList: true, subtree: true });

// A part that refreshes itself must not take the keyboard's focus or the scroll position away.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.querySelector(":focus-visible, :is(a, button):active, [aria-busy]")) detail.shouldSwap = false;
  detail.target.querySelectorAll(".scrolls").forEach(({ scrollLeft }, at) => {
    if (scrollLeft) queueMicrotask(() => document.querySelectorAll("#live .scrolls")[at]?.scrollTo(scrollLeft, 0));
  });
});
