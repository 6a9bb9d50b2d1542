// Playing a stretch of a recording, from the user's own file.

import { $, say } from "./status.js";

// A model marks a word's letters, and its sound reaches a little further.
const LEAD_SECONDS = 0.15;
const TAIL_SECONDS = 0.25;

let loadedFile = null;
let playing = null;
let timer;

export function stop() {
  clearInterval(timer);
  $("player").pause();
  playing?.classList.remove("playing");
  playing = null;
}

// `element` is outlined meanwhile, and a second click on it stops the sound.
export async function play({ file, name }, start, end, element) {
  const [player, wasPlaying] = [$("player"), playing === element];
  stop();
  if (wasPlaying || !getSelection().isCollapsed) return;
  if (!file) return say(`To hear ${name} after a reload, choose it again.`);
  if (file !== loadedFile) {
    URL.revokeObjectURL(player.src);
    player.src = URL.createObjectURL((loadedFile = file));
  }
  player.currentTime = Math.max(start - LEAD_SECONDS, 0);
  (playing = element).classList.add("playing");
  timer = setInterval(() => {
    if (player.ended || player.currentTime >= end + TAIL_SECONDS) stop();
  }, 20);
  await player.play().catch((error) => {
    if (error.name === "AbortError") return; // Another click came first.
    stop();
    say(`This browser cannot play ${name}.`);
  });
}
