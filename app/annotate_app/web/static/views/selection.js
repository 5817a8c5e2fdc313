// Selecting hits of a search, and giving them a word or refusing it.

import { html, useRef, useState } from "../core/drawing.js";
import { useKeys } from "../core/keyboard.js";
import { get } from "../core/requests.js";
import { count } from "../core/text.js";
import { decideAndTell, isBusy } from "../core/writes.js";
import { Action } from "../parts/basics.js";
import { Field } from "../parts/field.js";

const MOST_SELECTED = 500;

export function useSelection(hits) {
  const [picked, set] = useState([]);
  const anchor = useRef();
  // A run may have taken some out of the store.
  const listed = new Set(hits.map((hit) => hit.picture));
  const pictures = picked.filter((picture) => listed.has(picture));
  const chosen = new Set(pictures);
  const add = (more) => set([...new Set([...pictures, ...more.map((hit) => hit.picture)])].slice(0, MOST_SELECTED));

  // A range goes from the hit that was picked last. Copies show one picture, so its ends go by path.
  function pick(hit, takesRange) {
    const [from, to] = [anchor.current, hit.path].map((path) => hits.findIndex((one) => one.path === path));
    anchor.current = hit.path;
    if (takesRange && pictures.length && from >= 0) add(hits.slice(Math.min(from, to), Math.max(from, to) + 1));
    else if (chosen.has(hit.picture)) set(pictures.filter((other) => other !== hit.picture));
    else add([hit]);
  }
  return { pictures, add, pick, has: (picture) => chosen.has(picture), clear: () => set([]) };
}

export function Selected({ selection: { pictures, add, clear }, hits, word }) {
  const [typed, setTyped] = useState(word);
  const bar = useRef();
  useKeys({ w: () => ["focus", "select"].forEach((step) => bar.current.querySelector("input")[step]()) });

  async function settle(text, present) {
    // A yes may start a new word, but a no to a mistyped one would do nothing. The server names the nearest words.
    const keyword = present ? text : await get("words/name", { word: text });
    const done = `${present ? "Gave" : "Refused"} “${keyword}” ${present ? "to" : "for"} ${count(pictures.length, "picture")}.`;
    await decideAndTell(done, pictures.map((picture) => ({ picture, keyword, present })));
    clear();
  }
  return html`
    <section class="selection toolbar" aria-label="Selection" ref=${bar}>
      <strong>${pictures.length} selected${pictures.length === MOST_SELECTED && ", the most at once"}</strong>
      <${Field} label="A word for them" value=${typed} onInput=${setTyped} onSubmit=${(text) => isBusy() || settle(text, true)} onlyCompletes>
        <${Action} class="primary" disabled=${!typed.trim()} onClick=${() => settle(typed.trim(), true)}>Give<//>
        <${Action} disabled=${!typed.trim()} onClick=${() => settle(typed.trim(), false)}>Refuse<//>
      <//>
      <button class="quiet" onClick=${() => add(hits)}>All shown</button>
      <button class="quiet" onClick=${clear}>None</button>
      <p class="keys">
        <span><kbd>Shift</kbd>select a range</span><span><kbd>W</kbd>go to the word</span><span><kbd>Enter</kbd>give it</span><span><kbd>Esc</kbd>select none</span>
      </p>
    </section>`;
}
