// The status line: what has just happened, and then all that is going on.

export const $ = (id) => document.getElementById(id);

const NOTE_MILLISECONDS = 6000;
const activities = new Map();
let note = "";
let noteTimer;

function show() {
  $("status").textContent = [note, ...activities.values()].filter(Boolean).join(" ");
}

// A problem stays until the next note. Other notes go by themselves.
export function say(text, isProblem = false) {
  note = text;
  $("status").classList.toggle("problem", isProblem);
  clearTimeout(noteTimer);
  if (text && !isProblem) noteTimer = setTimeout(say, NOTE_MILLISECONDS, "");
  show();
}

export function forgetProblem() {
  if ($("status").classList.contains("problem")) say("");
}

export function setActivity(name, text) {
  activities.set(name, text);
  show();
}
