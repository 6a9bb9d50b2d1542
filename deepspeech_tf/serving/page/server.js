// Requests to the server, with its token. Each gives up if the server falls silent.

import { $, forgetProblem } from "./status.js";

const SILENT_SECONDS = 120;

export const token = () => $("token").value.trim();

// `onUpload` gets the share that has been sent, and `onText` the whole reply so far.
export function request(path, { body, signal, onUpload, onText, patience = SILENT_SECONDS } = {}) {
  const call = new XMLHttpRequest();
  let timer;
  return new Promise((resolve, reject) => {
    const expectMore = () => {
      clearTimeout(timer);
      const silence = new Error(`The server has not answered for ${patience} seconds.`);
      timer = setTimeout(reject, 1000 * patience, silence);
    };
    signal?.addEventListener("abort", () => reject(signal.reason));
    call.open(body ? "POST" : "GET", path);
    if (token()) {
      const ascii = token().replace(/[^ -~]+/g, encodeURIComponent);
      call.setRequestHeader("Authorization", `Bearer ${ascii}`);
    }
    call.upload.onprogress = ({ loaded, total }) => {
      expectMore();
      onUpload?.(loaded / total);
    };
    call.onprogress = () => {
      expectMore();
      if (call.status === 200) onText?.(call.responseText);
    };
    call.onerror = () => reject(new Error("The server cannot be reached, or the connection broke."));
    call.onload = () => {
      if (call.status === 200) forgetProblem();
      $("login").hidden = call.status !== 401;
      if (call.status !== 200) return reject(new Error(refusal(call)));
      onText?.(call.responseText);
      resolve(call.responseText);
    };
    expectMore();
    call.send(body);
  }).finally(() => {
    clearTimeout(timer);
    call.abort();
  });
}

function refusal({ status, responseText }) {
  if (status === 401) return token() ? "That token is wrong." : "Enter this server's token to use it.";
  try {
    return JSON.parse(responseText).error.message;
  } catch {
    return `The server answered ${status}.`;
  }
}
