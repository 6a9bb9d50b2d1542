// Live speech. Its one button is never disabled while it works, so it keeps the keyboard's focus.

import { Entry } from "./entries.js";
import { request, token } from "./server.js";
import { $, say, setActivity } from "./status.js";

const PROBLEMS = {
  NotAllowedError: "The microphone is blocked. Allow it in the browser's settings for this page.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone cannot be read. Another program may be using it.",
};
const NO_MICROPHONE = "Browsers give the microphone only to pages on HTTPS or on localhost. " +
  "You can still choose a file.";
const MAX_UNSENT_BYTES = 2 ** 21;
const SILENT_SECONDS = 30;

function setButton(label, activity, action) {
  $("speak").textContent = label;
  $("speak").classList.toggle("listening", label !== "Speak");
  $("speak").onclick = action;
  setActivity("microphone", activity);
}

export function offerMicrophone() {
  if (navigator.mediaDevices?.getUserMedia) return setButton("Speak", "", listen);
  $("speak").disabled = true;
  $("hint").textContent += ` ${NO_MICROPHONE}`;
  $("speak").title = NO_MICROPHONE;
}

async function listen() {
  const controller = new AbortController();
  const { signal } = controller;
  const cancel = () => controller.abort();
  let [microphone, node, awake, entry] = [];
  const release = () => {
    for (const track of microphone?.getTracks() ?? []) track.stop();
    awake?.then((lock) => lock?.release());
    if (node) {
      node.port.onmessage = null;
      node.context.close();
    }
    node = null;
    $("level").style.transform = "";
  };
  say("");
  setButton("Stop", "Starting the microphone…", () => {
    cancel();
    offerMicrophone(); // The browser's question about the microphone may stay open for long.
  });
  try {
    // A browser does not tell a page why a WebSocket was refused, so the token is tried first.
    await request("v1/models", { signal, patience: SILENT_SECONDS });
    // Models are trained on unprocessed recordings.
    const audio = { echoCancellation: false, noiseSuppression: false };
    microphone = await navigator.mediaDevices.getUserMedia({ audio });
    awake = navigator.wakeLock?.request("screen").catch(() => null);
    node = await capture(microphone);
    if (signal.aborted) return release();
    const now = new Date().toLocaleTimeString([], { timeStyle: "short" });
    entry = new Entry(`Speech at ${now}`);
    entry.setState("working");
    await stream(entry, node, microphone.getAudioTracks()[0], release, controller);
    entry.setState("done");
  } catch (error) {
    if (signal.aborted && !entry) return release();
    if (!signal.aborted) say(PROBLEMS[error.name] ?? error.message, true);
    entry?.setState("cancelled", "The last words may be missing.");
  }
  release();
  if (entry && !entry.text) entry.remove();
  offerMicrophone();
}

async function capture(microphone) {
  let context = new AudioContext({ sampleRate: 24000 });
  let source;
  try {
    source = context.createMediaStreamSource(microphone);
  } catch {
    // Some browsers cannot resample a microphone. The server then does.
    context.close();
    context = new AudioContext();
    source = context.createMediaStreamSource(microphone);
  }
  await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
  const mono = { channelCount: 1, channelCountMode: "explicit" };
  const node = new AudioWorkletNode(context, "capture", mono);
  source.connect(node).connect(context.destination);
  await context.resume();
  return node;
}

function connect() {
  const url = new URL("v1/realtime", location.href);
  url.protocol = url.protocol.replace("http", "ws");
  const key = encodeURIComponent(token()).replace(/[()]/g, escape);
  return new WebSocket(url, ["realtime", ...(key ? [`openai-insecure-api-key.${key}`] : [])]);
}

// Settles when the server has sent the last words, or when the connection fails.
function stream(entry, node, track, release, controller) {
  const socket = connect();
  const send = (type, fields) => socket.send(JSON.stringify({ type, ...fields }));
  let problem = "The server refused the connection. It may be full or still loading.";
  let [timer, pings] = [];
  return new Promise((resolve, reject) => {
    const expectAnswer = () => {
      clearTimeout(timer);
      const silence = new Error(`The server has not answered for ${SILENT_SECONDS} seconds.`);
      timer = setTimeout(reject, 1000 * SILENT_SECONDS, silence);
    };
    const finish = () => {
      release();
      setButton("Cancel", "Finishing…", () => controller.abort());
      send("input_audio_buffer.commit");
      // The server answers in order, so the reply to this one follows the last words.
      send("input_audio_buffer.clear");
      expectAnswer();
    };
    controller.signal.onabort = () => reject(controller.signal.reason);
    setButton("Stop", "Connecting…", () => controller.abort());
    expectAnswer();
    socket.onopen = () => {
      // Silence gets no events, so the server is asked now and then whether it still answers.
      pings = setInterval(send, (1000 * SILENT_SECONDS) / 3, "session.update", { session: {} });
      problem = "The connection was lost. Press Speak to go on.";
      const input = { format: { type: "audio/pcm", rate: node.context.sampleRate } };
      const include = ["item.input_audio_transcription.words"];
      send("session.update", { session: { type: "transcription", audio: { input }, include } });
      node.port.onmessage = ({ data }) => {
        const audio = btoa(String.fromCharCode(...new Uint8Array(data.buffer)));
        send("input_audio_buffer.append", { audio });
        entry.duration += data.length / input.format.rate;
        const peak = data.reduce((most, sample) => Math.max(most, sample), 0) / 32768;
        $("level").style.transform = `scaleX(${Math.sqrt(peak)})`;
        if (socket.bufferedAmount > MAX_UNSENT_BYTES) {
          reject(new Error("The connection or the server is too slow for live speech."));
        }
      };
      setButton("Stop", "Listening…", finish);
      track.onended = () => {
        say("The microphone was disconnected.", true);
        finish();
      };
      if (track.readyState === "ended") track.onended();
    };
    socket.onmessage = ({ data }) => {
      const event = JSON.parse(data);
      expectAnswer();
      if (event.type === "input_audio_buffer.speech_started") {
        entry.openSpan[0] = event.audio_start_ms / 1000;
      } else if (event.type.endsWith("transcription.delta")) {
        entry.openSpan[1] = entry.duration;
        entry.setOpenText(entry.openText + event.delta);
      } else if (event.type.endsWith("transcription.completed")) {
        entry.setOpenText("");
        if (event.words.length) event.words[0].follows_space = true;
        entry.addParagraph(event.words);
      } else if (event.type === "input_audio_buffer.cleared") {
        resolve();
      } else if (event.type === "error" && event.error.code !== "input_audio_buffer_commit_empty") {
        reject(new Error(event.error.message));
      }
    };
    socket.onclose = () => reject(new Error(problem));
  }).finally(() => {
    clearTimeout(timer);
    clearInterval(pings);
    socket.onmessage = null;
    socket.close();
  });
}
