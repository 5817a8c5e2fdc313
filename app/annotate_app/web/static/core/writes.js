// Changing the store, undoing that, and telling the person how it went.

import { redraw } from "./drawing.js";
import { allSent, entries, isInHistory, newId, send, unsent } from "./outbox.js";
import { post } from "./requests.js";
import { catchUp, overview } from "./sources.js";
import { sentence } from "./text.js";

const TOAST_MS = 10_000;
// The steps of the store's history that this tab has taken, oldest first. The Undo key goes back through them.
let steps = [];
let nRequests = 0;

export const isBusy = () => entries.length + nRequests > 0;

// A request that is no step of the history, such as the start of a run. It follows the steps, and is made once.
export async function write(path, body) {
  nRequests++;
  redraw();
  try {
    await allSent();
    return await post(path, body);
  } finally {
    await catchUp();
    nRequests--;
    redraw();
  }
}

// Take a step that the store keeps in its history. Resolves to the server's `reply`, and the `step` if it changed
// anything. `onTurn(isUndo)` is called when the step is undone or done again. A step that `joins` an earlier one
// is undone together with it, and its own `joined` body then stands for both.
export async function save(path, body, label, { onTurn, joins, joined } = {}) {
  const id = newId();
  const step = { ids: [...(joins?.ids ?? []), id], path, body: joined ?? body, label, onTurn };
  steps = [...steps.filter((other) => !other.isUndone && other !== joins), step];
  const reply = await send({ id, path, body, label });
  return { reply, step: isInHistory(id) && step };
}

// A step that lives only in this tab, such as skipping a question. Returns a function that forgets it.
export function remember(label, onTurn) {
  const step = { ids: [], label, onTurn };
  steps = [...steps.filter((other) => !other.isUndone), step];
  return () => (steps = steps.filter((other) => other !== step));
}

// The steps that have not been read back, oldest first. For one that `isUndo`, the body's `saw` is what will hold.
export const onTheWay = (path) =>
  entries.map((entry) => ({ ...entry, ...entry.turns })).filter((entry) => entry.path === path);

const isReal = ({ ids }) => !ids.length || ids.some(isInHistory);
export const toUndo = (fits = () => true) => steps.findLast((step) => !step.isUndone && isReal(step) && fits(step));
export const toRedo = (fits = () => true) => steps.find((step) => step.isUndone && isReal(step) && fits(step));
export const undo = (step = toUndo()) => turnAndTell(step, true);
export const redo = (step = toRedo()) => turnAndTell(step, false);

// A step of the store's history, as this tab knows it.
export const stepOf = ({ id, summary }) => steps.find(({ ids }) => ids.length === 1 && ids[0] === id) ?? { ids: [id], label: summary };

// Undo a step, or do it again. Resolves to the server's reply.
export async function turn(step, isUndo) {
  const { ids, path, body, label } = step;
  step.isUndone = isUndo;
  const fields = { path: `history/${isUndo ? "undo" : "redo"}`, body: { steps: ids }, label: `${isUndo ? "Undo" : "Redo"}: ${label}` };
  const sent = ids.length ? send({ id: newId(), ...fields, turns: path && { path, body, isUndo } }) : {};
  attempt(() => step.onTurn?.(isUndo));
  try {
    return await sent;
  } catch (error) {
    step.isUndone = !isUndo;
    throw error;
  }
}

async function turnAndTell(step, isUndo) {
  if (!step) return tell(`This tab has nothing to ${isUndo ? "undo" : "do again"}.`, { link: { href: "/history", text: "History" } });
  tell();
  const { replaced } = await turn(step, isUndo);
  if (isReal(step)) tell(`${isUndo ? "Undone" : "Done again"}: ${step.label}${replaced ? " A later change still stands in its place." : ""}`, { step, isUndone: isUndo });
}

// The toast has the server's own sentence, if it gives one.
export async function saveAndTell(path, body, label, link) {
  const { corrections } = overview.data;
  tell();
  const { reply, step } = await save(path, body, label);
  if (overview.data.corrections <= corrections) return tell(reply.outcome ?? label, { step, link });
  tell(`${reply.outcome ?? label} Your photo program still has it.`, { step, link: { href: "/export", text: "See what to remove there" } });
}

// A decision's `saw` is what the page showed of it. The server refuses it if that no longer holds.
export const decideAndTell = (text, decisions, link) => saveAndTell("decisions", { decisions }, text, link);

export let toast = null;
let hiding;

// A failure stays until it is dismissed.
export function tell(text, more = {}) {
  toast = text && { text, ...more };
  clearTimeout(hiding);
  if (text && !more.isFailure) hiding = setTimeout(tell, TOAST_MS);
  redraw();
}

// Do it, and show the person its failure.
export async function attempt(action) {
  try {
    return await action();
  } catch (error) {
    if (!error.isShown) tell(sentence(error.message), { isFailure: true });
  }
}

// The second click of a double click, like a held key, would answer for something that nobody has seen.
export function guardWrites() {
  const swallow = (event) => {
    if (!event.target.closest("button, a, .tile") || event.target.closest("[data-repeats]")) return;
    event.preventDefault();
    event.stopPropagation();
  };
  addEventListener("click", (event) => event.detail > 1 && swallow(event), true);
  addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && swallow(event), true);
  addEventListener("beforeunload", (event) => unsent().length + nRequests > 0 && event.preventDefault());
}
