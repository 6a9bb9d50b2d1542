// The transcripts on the page: one entry for each recording, and for each spell of live speech.
// They are kept in the tab's own storage, so they outlast a reload and go when the tab closes.

import { play, stop } from "./player.js";
import { request } from "./server.js";
import { $, say } from "./status.js";

const STORAGE_KEY = "transcripts";
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;

export const entries = [];
let isStoringDue = false;

const spelt = (word, at) => (at && word.follows_space ? " " : "") + word.word;
const textOf = (words) => words.map(spelt).join("");

// By most of its words. A browser would go by the first, which may be a foreign name.
function directionOf(text) {
  const words = text.match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const count = words.filter((word) => RIGHT_TO_LEFT.test(word)).length;
  return count && 2 * count >= words.length ? "rtl" : "ltr";
}

function clock(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  const two = (number) => String(number).padStart(2, "0");
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(Math.floor(seconds) % 60)}`;
}

function keepingTheEndInView(change) {
  const box = $("transcript").parentElement;
  const wasAtEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 60;
  change();
  if (wasAtEnd) box.scrollTop = box.scrollHeight;
}

export class Entry {
  element = $("entry").content.firstElementChild.cloneNode(true);
  paragraphs = [];
  // Words of a live turn that has not ended, and the seconds between which they were spoken.
  openText = "";
  openSpan = [0, 0];
  duration = 0;
  // The number of the Clear that hid it, or 0.
  cleared = 0;
  // The recording, which no storage keeps.
  file = null;
  #openLine = Object.assign(document.createElement("p"), { className: "open" });

  // `stamp` tells files of one name apart, and is null for live speech.
  constructor(name, stamp = null) {
    Object.assign(this, { name, stamp });
    this.#part("h2").textContent = name;
    for (const button of this.element.querySelectorAll("[data-format]")) {
      button.onclick = () => this.#save(button.dataset.format).catch((e) => say(e.message, true));
    }
    entries.push(this);
    this.setState("waiting");
    keepingTheEndInView(() => $("transcript").append(this.element));
  }

  get isActive() {
    return this.state === "waiting" || this.state === "working";
  }

  get text() {
    return [...this.paragraphs.map(textOf), this.openText].filter(Boolean).join("\n");
  }

  // `control` is the label and the action of the entry's one button.
  setState(state, message = "", control = null) {
    Object.assign(this, { state, message });
    this.#part(".state").textContent = message;
    this.#part(".state").classList.toggle("problem", state === "failed");
    this.#part("progress").hidden = state !== "working" || this.stamp === null;
    const button = this.#part(".control");
    if (!control && button === document.activeElement) this.element.closest("main")?.focus();
    button.hidden = !control;
    [button.textContent, button.onclick] = control ?? [];
    this.#changed();
  }

  setProgress(share) {
    if (share === null) this.#part("progress").removeAttribute("value");
    else this.#part("progress").value = share;
  }

  setFile(file) {
    this.file = file;
    this.element.classList.add("playable");
  }

  // Text is only ever set as text.
  addParagraph(words) {
    if (!words.length) return;
    this.paragraphs.push(words);
    const [row, time, line] = ["div", "button", "p"].map((tag) => document.createElement(tag));
    words.forEach((word, at) => {
      const span = document.createElement("span");
      const holder = word.doubtful ? span.appendChild(document.createElement("mark")) : span;
      holder.textContent = word.word;
      if (word.doubtful) span.title = "The model is unsure of this word.";
      if (this.stamp !== null) span.onclick = () => play(this, word.start, word.end, span);
      line.append(at && word.follows_space ? " " : "", span);
    });
    line.dir = directionOf(textOf(words));
    time.textContent = clock(words[0].start);
    time.disabled = this.stamp === null;
    time.title = time.disabled ? "" : "Play this paragraph, or stop it";
    time.onclick = () => play(this, words[0].start, words.at(-1).end, line);
    row.className = "paragraph";
    row.append(time, line);
    keepingTheEndInView(() => this.#part(".text").append(row));
    this.#changed();
  }

  setOpenText(text) {
    this.openText = this.#openLine.textContent = text;
    this.#openLine.dir = directionOf(text);
    const row = this.#openLine.parentElement ?? document.createElement("div");
    row.className = "paragraph";
    row.append(this.#openLine);
    keepingTheEndInView(() => (text ? this.#part(".text").append(row) : row.remove()));
    this.#changed();
  }

  remove() {
    entries.splice(entries.indexOf(this), 1);
    this.element.remove();
    this.#changed();
  }

  setCleared(number) {
    this.cleared = number;
    if (number) this.element.remove();
    else $("transcript").replaceChildren(...shown().map((entry) => entry.element));
    this.#changed();
  }

  #part(selector) {
    return this.element.querySelector(selector);
  }

  #changed() {
    for (const button of this.element.querySelectorAll("[data-format]")) {
      button.hidden = !(this.paragraphs.length || this.openText);
    }
    $("copy").hidden = !shown().some((entry) => entry.paragraphs.length || entry.openText);
    $("clear").hidden = shown().every((entry) => entry.isActive);
    $("undo").hidden = !entries.some((entry) => entry.cleared);
    if (!isStoringDue) setTimeout(store, 1000);
    isStoringDue = true;
  }

  // They have no times of their own yet, so they share their turn's evenly.
  #openWords() {
    const words = this.openText.split(" ").filter(Boolean);
    const [first, last] = this.openSpan;
    const time = (at) => first + (Math.max(last - first, 0) * at) / words.length;
    const marks = { doubtful: true, follows_space: true };
    return words.map((word, at) => ({ word, start: time(at), end: time(at + 1), ...marks }));
  }

  // Text is saved without the server, so that it can be rescued when that is gone.
  async #save(format) {
    const isLive = this.stamp === null;
    const { name, duration } = this;
    const words = [...this.paragraphs.flat(), ...this.#openWords()];
    const body = JSON.stringify({ format, name: isLive ? "" : name, duration, words });
    const content = format === "txt" ? `${this.text}\n` : await request("page/save", { body });
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    link.download = `${isLive ? "speech" : name.replace(/(.)\.[^.]*$/, "$1")}.${format}`;
    link.click();
    setTimeout(URL.revokeObjectURL, 60_000, link.href);
  }
}

export const shown = () => entries.filter((entry) => !entry.cleared);
const lastClear = () => Math.max(0, ...entries.map((entry) => entry.cleared));

// Work in hand stays.
export function clear() {
  const number = lastClear() + 1;
  stop();
  for (const entry of shown()) if (!entry.isActive) entry.setCleared(number);
}

export function undoClear() {
  const number = lastClear();
  for (const entry of entries) if (entry.cleared === number) entry.setCleared(0);
}

// A word is stored as a list, since a tab has room for only about five million characters.
function store() {
  const packed = (w) => [w.word, w.start, w.end, +w.doubtful, +w.follows_space];
  const kept = entries.map((entry) => {
    const { name, stamp, duration, cleared, state, message, openText, openSpan } = entry;
    const paragraphs = entry.paragraphs.map((words) => words.map(packed));
    return { name, stamp, duration, cleared, state, message, openText, openSpan, paragraphs };
  });
  isStoringDue = false;
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(kept));
  } catch {
    say("The browser will not keep this text through a reload, so save it.", true);
  }
}

export function restore() {
  addEventListener("pagehide", store);
  document.addEventListener("visibilitychange", store);
  let kept = [];
  try {
    kept = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? [];
  } catch {
    // The browser allows no storage, which `store` reports.
  }
  for (const { name, stamp, cleared, state, message, openText, paragraphs, ...times } of kept) {
    const entry = Object.assign(new Entry(name, stamp), times);
    for (const words of paragraphs) {
      entry.addParagraph(words.map(([word, start, end, doubtful, follows_space]) => (
        { word, start, end, doubtful, follows_space }
      )));
    }
    entry.setOpenText(openText);
    entry.setState(state, message);
    const cure = stamp === null ? "" : " Choose the file again to finish it.";
    if (entry.isActive) entry.setState("failed", `This stopped when the page was left.${cure}`);
    if (cleared) entry.setCleared(cleared);
  }
}
