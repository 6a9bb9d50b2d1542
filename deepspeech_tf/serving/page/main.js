// The page's buttons, and dropped files.

import { clear, restore, shown, undoClear } from "./entries.js";
import { addFile } from "./files.js";
import { offerMicrophone } from "./microphone.js";
import { request } from "./server.js";
import { $, say } from "./status.js";

// Over plain HTTP a browser offers only the older way.
async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  const fill = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  addEventListener("copy", fill);
  const isCopied = document.execCommand("copy");
  removeEventListener("copy", fill);
  if (!isCopied) throw new Error();
}

const tryToken = () => request("v1/models").catch((error) => say(error.message, true));

$("copy").onclick = () => {
  const text = shown().map((entry) => entry.text).filter(Boolean).join("\n\n");
  const done = shown().some((entry) => entry.isActive) ? "Copied the text so far." : "Copied.";
  copy(text).then(() => say(done), () => say("The browser would not copy. Save the text.", true));
};
$("clear").onclick = () => {
  clear();
  $("undo").focus();
};
$("undo").onclick = () => {
  undoClear();
  if ($("undo").hidden) $("clear").focus();
};
$("choose").onclick = () => $("file").click();
$("file").onchange = () => {
  for (const file of [...$("file").files]) addFile(file);
  $("file").value = "";
};
$("login").onsubmit = (event) => {
  event.preventDefault();
  tryToken();
};
for (const kind of ["dragover", "dragleave", "drop"]) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind !== "drop") return;
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    if (!items.length) say("That was no file. Drop a recording from your computer.");
    for (const item of items) addFile(item.getAsFile(), item.webkitGetAsEntry()?.isDirectory);
  });
}
restore();
offerMicrophone();
tryToken();
