// Recordings wait their turn, and each gets its transcript or its own error.

import { Entry, shown } from "./entries.js";
import { request } from "./server.js";
import { say, setActivity } from "./status.js";

const queue = [];
let current = null;

export function addFile(file, isFolder = false) {
  if (isFolder) {
    const message = "This is a folder. Open it, and drop the recordings that are inside.";
    return new Entry(file.name, "").setState("failed", message);
  }
  // After a reload, an entry has lost its recording.
  const stamp = `${file.size} ${file.lastModified}`;
  const earlier = shown().find((e) => !e.file && e.name === file.name && e.stamp === stamp);
  const entry = earlier ?? new Entry(file.name, stamp);
  entry.setFile(file);
  if (entry.state === "done") say(`Click a word of ${file.name} to hear it.`);
  else enqueue(entry);
}

function enqueue(entry) {
  const cancel = () => {
    queue.splice(queue.indexOf(entry), 1);
    fail(entry, "cancelled", "Cancelled.");
    showActivity();
  };
  entry.setState("waiting", "Waiting its turn.", ["Cancel", cancel]);
  queue.push(entry);
  showActivity();
  if (!current) work();
}

function fail(entry, state, reason) {
  const part = entry.paragraphs.length ? " This is only the start of its text." : "";
  entry.setState(state, reason + part, ["Try again", () => enqueue(entry)]);
}

function showActivity() {
  const waiting = queue.length ? `, with ${queue.length} waiting` : "";
  setActivity("files", current ? `Transcribing ${current.name}${waiting}…` : "");
}

async function work() {
  while ((current = queue.shift())) {
    showActivity();
    const controller = new AbortController();
    try {
      await transcribe(current, controller);
      current.setState("done", current.paragraphs.length ? "" : "No words were heard.");
    } catch (error) {
      if (controller.signal.aborted) fail(current, "cancelled", "Cancelled.");
      else fail(current, "failed", error.message);
    }
  }
  showActivity();
}

async function transcribe(entry, controller) {
  const show = (message, share) => {
    entry.setState("working", message, ["Cancel", () => controller.abort()]);
    entry.setProgress(share);
  };
  let [eventsRead, paragraphsRead, last] = [0, 0, null];

  function onText(text) {
    const events = text.split("\n\n").slice(eventsRead, -1);
    eventsRead += events.length;
    for (const event of events) {
      last = JSON.parse(event.slice("data: ".length));
      if (!last.words?.length) continue;
      entry.duration = last.duration;
      last.words[0].follows_space = last.delta.startsWith(" ");
      // An earlier try has given the first paragraphs already.
      if (++paragraphsRead > entry.paragraphs.length) entry.addParagraph(last.words);
      const share = last.words.at(-1).end / last.duration;
      show(`Transcribing… ${Math.floor(100 * share)}%`, share);
    }
  }

  function onUpload(share) {
    if (share < 1) show(`Sending… ${Math.floor(100 * share)}%`, share);
    else if (!eventsRead) show("Waiting for the first words…", null);
  }

  onUpload(0);
  // A browser reports a file that has been moved, or a folder, as a fault of the network.
  await entry.file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("The browser cannot read this. If it is a file, choose it again.");
  });
  const body = new FormData();
  body.append("response_format", "verbose_json");
  body.append("stream", "true");
  body.append("file", entry.file);
  await request("v1/audio/transcriptions", { body, signal: controller.signal, onUpload, onText });
  if (last?.type !== "transcript.text.done") {
    throw new Error(last?.error?.message ?? "The connection broke.");
  }
}
