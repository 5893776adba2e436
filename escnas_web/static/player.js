// One clip plays at a time. A button with data-play shows how far it is.
const audio = new Audio();
let button = null;

function follow() {
  button?.style.setProperty("--played", `${(100 * audio.currentTime) / audio.duration || 0}%`);
  if (!audio.paused) requestAnimationFrame(follow);
}

function stop() {
  audio.pause();
  if (button) button.ariaPressed = "false";
  button = null;
}

export function play(address, shownOn = null) {
  stop();
  button = shownOn;
  if (button) button.ariaPressed = "true";
  audio.src = address;
  // Starting another clip rejects this one's promise.
  audio.play().then(follow, () => {});
}

audio.addEventListener("ended", stop);
audio.addEventListener("error", stop);
document.addEventListener("click", ({ target }) => {
  const clicked = target.closest?.("[data-play]");
  if (clicked) clicked === button ? stop() : play(clicked.dataset.play, clicked);
});
