// Changes of shapes on their way to the store. They go in turn, and each is sent until the server has
// stored or refused it. A change names its shape by an id, so one that arrives twice does no harm.

import { redraw } from "../core/drawing.js";
import { post } from "../core/requests.js";
import { catchUp, overview } from "../core/sources.js";
import { sentence } from "../core/text.js";
import { tell } from "../core/writes.js";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 4000;

// Each entry is one request's `picture` and `body`. Once it `isStored`, it stays until the page has
// read it back, so that its shapes do not blink.
export let entries = [];
// Why the oldest unsent entry has not got through.
export let trouble = null;
let isSending = false;

export const unsent = () => entries.filter((entry) => !entry.isStored);
const storageKey = () => `unsent shapes of ${overview.data.name}`;

export function send(picture, body, onRefusal) {
  setEntries([...entries, { picture, body, onRefusal }]);
  sendAll();
}

export function forget(readBack) {
  setEntries(entries.filter((entry) => !readBack.includes(entry)));
}

// Send what was left when this tab was reloaded, as it is for the new link of a restarted server.
export function resumeSending() {
  for (const { picture, body } of JSON.parse(sessionStorage.getItem(storageKey()) ?? "[]")) send(picture, body);
  addEventListener("beforeunload", (event) => unsent().length && event.preventDefault());
}

function setEntries(next) {
  entries = next;
  sessionStorage.setItem(storageKey(), JSON.stringify(unsent()));
  redraw();
}

async function sendAll() {
  if (isSending) return;
  isSending = true;
  for (let entry; ([entry] = unsent()).length; ) {
    const refusal = await deliver(entry);
    setEntries(entries.flatMap((other) => (other !== entry ? other : refusal ? [] : { ...entry, isStored: true })));
    if (!refusal) continue;
    entry.onRefusal?.();
    tell(sentence(refusal.message), { isFailure: true });
  }
  isSending = false;
  catchUp();
}

// Resolves to the server's refusal, or to null once the entry is stored.
async function deliver({ picture, body }) {
  for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    const error = await post(`pictures/${picture}/shapes`, body).then(() => null, (error) => error);
    // A restarted server refuses the old token, but only until its new link is opened in any tab.
    const isFinal = !error || (error.status < 500 && error.status !== 401);
    trouble = isFinal ? null : error;
    if (isFinal) return error;
    redraw();
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
