// What people did, on its way to the store. Entries go in turn, and each is sent until the server has stored or
// refused it. The server knows an entry by its id, so one that arrives twice is stored once.

import { redraw } from "./drawing.js";
import { NO_ANSWER, request } from "./requests.js";
import { catchUp, overview, pulse } from "./sources.js";

const FIRST_PAUSE_MS = 500;
const LONGEST_PAUSE_MS = 4000;
// A request that takes longer than the first is called slow, and after the second it is made again.
const [SLOW_MS, LOST_MS] = [2000, 30_000];

// Each entry has a request's `path` and `body`, and a `label` for people. Once it `isStored`, it stays until the
// page has read it back, so that nothing blinks.
export let entries = [];
// The entries that will not be saved, each with its `reason`, until the person has dismissed them.
export let refusals = [];
// Why the oldest unsent entry has not got through.
export let trouble = null;
// The ids of the entries that left no step in the store's history.
const traceless = new Set();
let queue = Promise.resolve();
let underWay;
let order = 0;

// `crypto.randomUUID` is missing on a page that another machine serves over plain HTTP.
export const newId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
export const unsent = () => entries.filter((entry) => !entry.isStored);
export const allSent = () => queue;
export const isInHistory = (id) => !traceless.has(id);
export const author = () => localStorage.getItem("name") ?? "";
export const setAuthor = (name) => localStorage.setItem("name", name);

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const keyOf = ({ store, id }) => `unsent ${store} ${id}`;

// Resolves to the server's reply, once the whole page shows the result. The reply is empty if it got lost.
export async function send(fields) {
  order = Math.max(order + 1, Date.now());
  const entry = { order, by: author(), store: overview.data.id, ...fields };
  try {
    localStorage.setItem(keyOf(entry), JSON.stringify(entry));
  } catch {
    // The browser's storage is full. The entry is still sent for as long as this tab is open.
  }
  entries = [...entries, entry];
  redraw();
  const delivered = queue.then(() => deliver(entry));
  queue = delivered.catch(() => {});
  try {
    const reply = await delivered;
    for (await catchUp(); pulse.error; await catchUp()) await sleep(FIRST_PAUSE_MS);
    return reply;
  } catch (error) {
    catchUp();
    throw Object.assign(error, { isShown: true });
  } finally {
    remove(entry);
  }
}

// Send what a tab left unsent when it was closed or reloaded.
export function resumeSending() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(keyOf({ store: overview.data.id, id: "" })));
  const left = keys.map((key) => JSON.parse(localStorage.getItem(key))).filter(Boolean);
  for (const entry of left.sort((a, b) => a.order - b.order)) send(entry).catch(() => {});
}

export function giveUp(entry) {
  const isFirst = entry === unsent()[0];
  refuse(entry, isFirst ? "you gave up. If it had reached the server, it is in the history" : "you gave up");
  if (isFirst) underWay?.abort();
}

export function dismissRefusals() {
  refusals = [];
  redraw();
}

function remove(entry) {
  entries = entries.filter((other) => other !== entry);
  localStorage.removeItem(keyOf(entry));
  if (!unsent().length) trouble = null;
  redraw();
}

function refuse(entry, reason) {
  traceless.add(entry.id);
  refusals = [...refusals, { ...entry, reason }];
  remove(entry);
}

async function deliver(entry) {
  for (let pause = FIRST_PAUSE_MS; entries.includes(entry); pause = Math.min(2 * pause, LONGEST_PAUSE_MS)) {
    try {
      const reply = await post(entry);
      [entry.isStored, trouble] = [true, null];
      localStorage.removeItem(keyOf(entry));
      redraw();
      return reply;
    } catch (error) {
      // A restarted server refuses the old token, but only until its new link is opened in any tab.
      if (error.status < 500 && error.status !== 401) {
        trouble = null;
        refuse(entry, error.message);
        throw error;
      }
      if (!entries.includes(entry)) break;
      trouble = error.status ? error.message : NO_ANSWER;
      redraw();
      await sleep(pause);
    }
  }
  throw new Error("you gave up");
}

async function post({ id, path, body, by, store }) {
  // What never reached the history needs no undoing.
  if (body.steps && !(body = { steps: body.steps.filter(isInHistory) }).steps.length) return {};
  const headers = { "Content-Type": "application/json", "Idempotency-Key": id, "Annotate-By": encodeURIComponent(by.toWellFormed()), "Annotate-Store": store ?? "" };
  const { signal } = (underWay = new AbortController());
  const timers = [setTimeout(() => ((trouble ??= "annotate is slow to answer"), redraw()), SLOW_MS), setTimeout(() => underWay.abort(), LOST_MS)];
  try {
    const response = await request(path, { method: "POST", body: JSON.stringify(body), headers, signal });
    if (response.headers.get("Annotate-Undoable") === "false") traceless.add(id);
    return await response.json();
  } finally {
    timers.forEach(clearTimeout);
  }
}
