// What floats above the page: what is not saved, and the latest message.

import { html } from "../core/drawing.js";
import { dismissRefusals, giveUp, refusals, trouble, unsent } from "../core/outbox.js";
import { count, sentence } from "../core/text.js";
import { attempt, redo, tell, toast, undo } from "../core/writes.js";

export const Toast = () => html`<div id="toast" role="status"><${Refused} /><${Unsaved} /><${Message} /></div>`;

function Message() {
  const { text, step, isUndone, link, isFailure } = toast || {};
  return text && html`
    <div class=${isFailure ? "warning" : ""}>
      <span>${text}</span>
      ${step && html`<button class="quiet" onClick=${() => attempt(() => (isUndone ? redo : undo)(step))}>${isUndone ? "Redo" : "Undo"}</button>`}
      ${link && html`<a href=${link.href}>${link.text}</a>`}
      <button class="quiet" aria-label="Dismiss" onClick=${() => tell()}>×</button>
    </div>`;
}

const Unsaved = () => trouble && html`
  <div id="unsaved" class="listed">
    <details>
      <summary class="warning">${count(unsent().length, "change")} not saved yet: ${trouble}. Trying again…</summary>
      <ul tabindex="0">
        ${unsent().map((entry) => html`<li key=${entry.id}><span>${entry.label}</span><button class="quiet" onClick=${() => giveUp(entry)}>Give up</button></li>`)}
      </ul>
      <small>If you close this tab, they are sent when you next open this address in this browser.</small>
    </details>
  </div>`;

const Refused = () => refusals.length > 0 && html`
  <div id="refused" class="listed">
    <div>
      <strong class="warning">${count(refusals.length, "change was", "changes were")} not saved</strong>
      <ul tabindex="0">${refusals.map(({ id, label, reason }) => html`<li key=${id}><span>${label} <small>${sentence(reason)}</small></span></li>`)}</ul>
    </div>
    <button class="quiet" aria-label="Dismiss" onClick=${dismissRefusals}>×</button>
  </div>`;
