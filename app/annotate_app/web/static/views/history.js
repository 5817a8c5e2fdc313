// The history: all that people did in this store, on any page or from any program. Each step can be undone.

import { html } from "../core/drawing.js";
import { useKeys } from "../core/keyboard.js";
import { go, here, parameters, useTitle } from "../core/navigation.js";
import { author, setAuthor } from "../core/outbox.js";
import { canWrite, useSource } from "../core/sources.js";
import { count } from "../core/text.js";
import { redo, stepOf, toUndo, undo } from "../core/writes.js";
import { Action, Loaded, Notice, Tile } from "../parts/basics.js";

const PAGE = 50;
const LONGEST_NAME = 60;

export function HistoryView() {
  useTitle("History");
  const { by } = parameters();
  const offset = Math.max(parseInt(parameters().offset) || 0, 0);
  const source = useSource("history", { by, offset, limit: PAGE }, { keepsLast: true });
  const draw = ({ steps, total, authors }) => html`
    <div class="toolbar">
      <p class="muted grow" role="status">${count(total, "step")}, the latest first. Undoing one leaves the others as they are.</p>
      ${authors.length > 0 && html`
        <select aria-label="Whose steps" onChange=${({ target }) => go(here({ by: target.value, offset: null }))}>
          ${["", ...authors].map((name) => html`<option value=${name} selected=${name === (by ?? "")}>${name || "Everyone"}</option>`)}
        </select>`}
    </div>
    ${!total && html`<${Notice} title="Nothing yet">Answers, spot checks, changes of words and drawn boxes will be listed here.<//>`}
    <ol class="history">${steps.map((step) => html`<${Step} key=${step.id} step=${step} />`)}</ol>
    <p class="actions">
      ${offset > 0 && html`<a href=${here({ offset: Math.max(offset - PAGE, 0) })}>Later steps</a>`}
      ${offset + PAGE < total && html`<a href=${here({ offset: offset + PAGE })}>Earlier steps</a>`}
    </p>`;
  return html`
    <div class="ledger">
      <div class="toolbar">
        <h1 class="grow">History</h1>
        ${canWrite() && html`
          <label class="muted">Your name <input placeholder="Optional" title="It is shown beside what you do from now on" maxlength=${LONGEST_NAME} value=${author()} onInput=${({ target }) => setAuthor(target.value)} /></label>`}
      </div>
      <${Loaded} source=${source}>${draw}<//>
    </div>`;
}

function Step({ step }) {
  const { time, by, summary, pictures, undone, undone_by, replaced } = step;
  const when = new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const notes = [by, when, undone && `undone${undone_by ? ` by ${undone_by}` : ""}`, replaced && "changed again since"];
  const action = undone ? "Redo" : "Undo";
  return html`
    <li tabindex="-1">
      <p class="grow">${undone ? html`<s>${summary}</s>` : summary}<small>${notes.filter(Boolean).join(" · ")}</small></p>
      ${pictures.map((picture) => html`<${Tile} key=${picture} picture=${picture} image="Look closer" />`)}
      <${Action} aria-label="${action}: ${summary}" onClick=${() => (undone ? redo : undo)(stepOf(step))}>${action}<//>
    </li>`;
}

// Undoes this tab's latest step, in any view. The drawing editor keeps the keys for its own picture.
export function UndoButton() {
  const keys = { u: () => undo(), redo: () => redo() };
  useKeys(keys);
  useKeys(parameters().draw ? {} : keys, { inDialog: true });
  const label = toUndo() && `Undo: ${toUndo().label}`;
  return label && html`<${Action} queues class="quiet undo" aria-label=${label} title=${label} onClick=${keys.u}>↶<span> Undo</span><//>`;
}
