import { ask, say } from "./asking.js";
import { element, embedded, swatched } from "./dom.js";

const MAX_RECORDING_MS = 60_000, UPDATE_MS = 1500;
const colours = new Map(Object.entries(embedded("colours")));
const form = document.getElementById("trying"), record = document.getElementById("record");
const card = document.getElementById("heard"), audio = card.querySelector("audio"), picture = card.querySelector(".picture");
let seconds = 0, latest = 0, recorder = null;

const clock = (time) => (seconds < 120 ? `${time.toFixed(1)} s` : new Date(time * 1000).toISOString().slice(11, 19));

function lane(label, events) {
  const track = element("div", { className: "lane" });
  for (const { start, end, score } of events) {
    const mark = element("span", { title: `${label}, ${clock(start)} to ${clock(end)}: ${Math.round(score * 100)}%` });
    mark.style.cssText = `left: ${(100 * start) / seconds}%; width: ${(100 * (end - start)) / seconds}%; background: ${colours.get(label)}; opacity: ${0.35 + 0.65 * score}`;
    track.append(mark);
  }
  return [swatched(label, colours.get(label)), track];
}

async function classify(sound, name) {
  const number = ++latest, body = new FormData();
  body.append("file", sound, name);
  body.append("spectrogram", "true");
  try {
    const heard = await ask(form.action, "POST", body);
    if (number !== latest) return;
    seconds = heard.seconds;
    picture.firstElementChild.src = heard.spectrogram;
    document.getElementById("lanes").replaceChildren(...[...Map.groupBy(heard.events, (event) => event.label)].flatMap((group) => lane(...group)));
    document.getElementById("ticks").replaceChildren(...[0, 0.25, 0.5, 0.75, 1].map((share) => element("span", { textContent: clock(share * seconds) })));
    URL.revokeObjectURL(audio.src);
    audio.src = URL.createObjectURL(sound);
    card.hidden = false;
    const classes = heard.labels.map((label) => `${label} (${Math.round(heard.scores[label] * 100)}%)`);
    say(`Over the whole of it: ${classes.join(", ") || heard.label}.`);
  } catch (error) {
    if (number === latest) say(error.message, true);
  }
}

async function listen() {
  if (!navigator.mediaDevices) return say("Browsers give the microphone only to HTTPS pages, or to this machine's own.", true);
  // A sensor hears the street as it is, without the clean-up that is meant for calls.
  const wanted = { audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false } };
  const stream = await navigator.mediaDevices.getUserMedia(wanted).catch((error) => say(`No microphone: ${error.message}`, true));
  if (!stream) return;
  const pieces = [], own = (recorder = new MediaRecorder(stream, { audioBitsPerSecond: 128_000 }));
  let isBusy = false;
  own.ondataavailable = async ({ data }) => {
    pieces.push(data);
    if (isBusy && own.state === "recording") return;
    isBusy = true;
    await classify(new Blob(pieces, { type: own.mimeType }), "microphone");
    isBusy = false;
  };
  own.onstop = () => {
    for (const track of stream.getTracks()) track.stop();
    [record.textContent, record.ariaPressed] = ["Use the microphone", "false"];
  };
  own.start(UPDATE_MS);
  setTimeout(() => own.stop(), MAX_RECORDING_MS);
  [record.textContent, record.ariaPressed] = ["Stop", "true"];
  say("Listening…");
}

record.addEventListener("click", () => (recorder?.state === "recording" ? recorder.stop() : listen()));
form.file.addEventListener("change", () => {
  const [file] = form.file.files;
  if (file) say(`Classifying ${file.name}…`), classify(file, file.name);
});
audio.addEventListener("timeupdate", () => picture.style.setProperty("--played", `${(100 * audio.currentTime) / seconds}%`));
card.addEventListener("click", ({ target, clientX }) => {
  if (!target.closest(".picture, .lane") || audio.error) return;
  const { left, width } = picture.getBoundingClientRect();
  audio.currentTime = (seconds * (clientX - left)) / width;
  audio.play();
});
