// Drawing on one picture: the board, its tools, and the words to draw for.

import { html, redraw, useEffect, useMemo, useRef, useState } from "../core/drawing.js";
import { useKeys } from "../core/keyboard.js";
import { go, here, parameters } from "../core/navigation.js";
import { trouble, unsent } from "../core/outbox.js";
import { get } from "../core/requests.js";
import { overview, useSource, wordNamed, words } from "../core/sources.js";
import { count, sentence } from "../core/text.js";
import { attempt, decideAndTell } from "../core/writes.js";
import { Action, Keys, Loaded } from "../parts/basics.js";
import { Field } from "../parts/field.js";
import { COLOURS } from "../parts/stage.js";
import { useUnplaced } from "../parts/unplaced.js";
import { Board } from "./board.js";
import { Sketch } from "./sketch.js";

// Each tool has its name, its key, and what to do with it.
const TOOLS = {
  box: ["Box", "b", "Drag from corner to corner of each one. Click or tap a box to accept, change or delete it."],
  yes: ["This is it", "y", "Click or tap a spot that shows the word."],
  no: ["This is not", "n", "Click or tap a spot that does not show the word."],
  pan: ["Pan", "p", "Drag to move the zoomed picture. Two fingers, or the right mouse button, do so with any tool."],
};
const KEYS = {
  Arrows: "move the cursor or the selected box; Shift resizes, and Alt goes by one pixel",
  Space: "a corner of a box, or a spot",
  "J K": "next, previous box",
  Enter: "accept, and go on",
  Delete: "delete",
  W: "give it this word",
  R: "accept all",
  C: "all have a box",
  "1–9": "word",
  "B Y N P": "tool",
  "+ − 0": "zoom",
  H: "hide suggestions",
  U: "undo",
  "A D": "previous, next picture",
};
const NUMBERED = 9;
const ZOOM_STEP = 1.5;

// These stay as they are from one picture to the next. `asked` is the word that Review last asked about.
const chosen = { word: null, tool: "box", hidesSuggestions: false, asked: null };
// The words that have been listed so far, in their order.
const everListed = new Set();
const choose = (changes) => (Object.assign(chosen, changes), redraw());

// `step` goes to another picture of the view.
export function Editor({ picture, step }) {
  const facts = useSource(`pictures/${picture}`);
  const shapes = useSource(`pictures/${picture}/shapes`);
  useEffect(() => () => parameters().draw || Object.assign(chosen, { tool: "box", asked: null }), []);
  const missing = [facts, shapes].find((source) => !source.data);
  if (missing) return html`<div class="notice"><${Loaded} source=${missing} /></div>`;
  return html`<${Workbench} facts=${facts.data} stored=${shapes.data} step=${step} />`;
}

function Workbench({ facts, stored, step }) {
  const { picture, image, path, width, height } = facts;
  const [, setChanges] = useState(0);
  const sketch = useMemo(() => new Sketch(picture, image.split("/").at(-1), [width, height], () => setChanges((n) => n + 1)), []);
  const layout = useSource(overview.data.has_regions && `pictures/${picture}/regions`, {}, { isSlow: true });
  const unplaced = useUnplaced();
  const isOffered = (keyword) => !chosen.hidesSuggestions && !unplaced.has(keyword);
  sketch.follow(stored, layout.data?.boxes.filter(({ keyword, origin }) => origin !== "human" && isOffered(keyword)) ?? []);
  const palette = usePalette(facts, sketch);
  const { word, tool } = Object.assign(sketch, { word: chosen.word, tool: chosen.tool });
  const colourOf = (keyword) => COLOURS[Math.max(palette.indexOf(keyword), 0) % COLOURS.length];
  const mask = isOffered(word) && !sketch.isComplete(word) && new Map(Object.entries(layout.data?.masks ?? {})).get(word);

  const { viewport } = sketch;
  const zoom = (factor) => () => viewport.zoomBy(factor, sketch.cursor ? viewport.toBoard(sketch.cursor) : undefined);
  const onBoard = (action) => () => (action(), document.querySelector(".board").focus());
  useKeys({
    ...Object.fromEntries(Object.entries(TOOLS).map(([name, [, key]]) => [key, onBoard(() => choose({ tool: name }))])),
    ...Object.fromEntries(palette.slice(0, NUMBERED).map((keyword, i) => [i + 1, onBoard(() => choose({ word: keyword }))])),
    j: onBoard(() => sketch.selectNext(1)),
    k: onBoard(() => sketch.selectNext(-1)),
    w: () => sketch.rename(),
    r: () => sketch.acceptAll(),
    c: () => word && sketch.toggleComplete(),
    h: () => choose({ hidesSuggestions: !chosen.hidesSuggestions }),
    u: () => sketch.undo(),
    redo: () => sketch.redo(),
    delete: () => sketch.remove(),
    "+": zoom(ZOOM_STEP),
    "=": zoom(ZOOM_STEP),
    "-": zoom(1 / ZOOM_STEP),
    0: zoom(0),
    a: () => step(-1),
    d: () => step(1),
  }, { inDialog: true });

  const icon = (label, sign, action, isOn = true) => html`<button class="icon" aria-label=${label} title=${label} aria-disabled=${!isOn} onClick=${action}>${sign}</button>`;
  return html`
    <div class="workbench">
      <div class="caption"><h2 title=${path}>${image.split("/").at(-1)}</h2><${Saving} isUsed=${Boolean(stored.shapes.length || sketch.toUndo || sketch.toRedo)} /></div>
      <${Board} sketch=${sketch} image=${image} mask=${mask} colourOf=${colourOf} />
      <div class="tools" data-repeats>
        <div class="segments" role="group" aria-label="Tool">
          ${Object.entries(TOOLS).map(([name, [label, key]]) => html`
            <button aria-pressed=${name === tool} title="Key: ${key.toUpperCase()}" onClick=${onBoard(() => choose({ tool: name }))}>${label}</button>`)}
        </div>
        <div class="actions">
          ${icon("Undo", "↶", () => sketch.undo(), sketch.toUndo)}
          ${icon("Redo", "↷", () => sketch.redo(), sketch.toRedo)}
          ${icon("Zoom out", "−", zoom(1 / ZOOM_STEP), viewport.zoom > 1)}
          ${icon("Zoom in", "+", zoom(ZOOM_STEP))}
          <button aria-disabled=${viewport.zoom === 1} onClick=${zoom(0)}>Fit</button>
        </div>
      </div>
      <p class="unseen" aria-live="polite">${sketch.news}</p>
    </div>
    <aside class="palette" aria-label="Words to draw">
      <h2>${word ? html`Where is <em>${word}</em>?` : "What will you draw?"}</h2>
      <${Words} palette=${palette} sketch=${sketch} colourOf=${colourOf} onChoice=${(keyword) => onBoard(() => choose({ word: keyword }))()} />
      ${word && html`<${ActiveWord} sketch=${sketch} isAbsent=${facts.rejected.includes(word)} problem=${unplaced.get(word)} />`}
      ${!overview.data.model && stored.shapes.length > 0 && html`<p class="muted">Suggestions begin once you have closed this picture and pressed Train.</p>`}
      ${layout.error?.status && html`<p class="warning">There are no suggestions now: ${layout.error.message}.</p>`}
      <p class="switch">
        <label><input type="checkbox" checked=${!chosen.hidesSuggestions} onChange=${({ target }) => choose({ hidesSuggestions: !target.checked })} /> Show suggestions</label>
        <small>Dashed boxes and the tint are the model's. They improve as you draw, here and in other pictures.</small>
      </p>
      <p class="actions">
        <button class="primary" onClick=${() => attempt(() => step(1))}>Next</button>
        <button onClick=${() => go(here({ draw: null }), { replace: true })}>Stop drawing</button>
      </p>
      <details id="drawing-keys"><summary>Keys</summary><${Keys} of=${KEYS} /></details>
    </aside>`;
}

// The words to choose from, one of which it makes the active word. They keep their order, and so their keys
// and colours. A small vocabulary is listed whole, which keeps those the same in every picture.
function usePalette({ human, suggested }, sketch) {
  const palette = useRef([]);
  const { word: asked } = parameters();
  if (asked && asked !== chosen.asked) Object.assign(chosen, { word: asked, asked });
  const vocabulary = words.data.filter((word) => !word.search_only);
  const inPicture = [...human, ...sketch.items].map(({ keyword }) => keyword);
  chosen.word ??= inPicture[0] ?? suggested[0]?.keyword;
  const listed = (vocabulary.length <= NUMBERED ? vocabulary : []).map(({ keyword }) => keyword);
  const wanted = [...[...listed, ...inPicture].sort(), chosen.word].filter(Boolean);
  for (const keyword of wanted) everListed.add(keyword);
  const inOrder = [...everListed].filter((keyword) => wanted.includes(keyword));
  palette.current = [...new Set([...palette.current.filter((keyword) => wordNamed(keyword) || wanted.includes(keyword)), ...inOrder])];
  return palette.current;
}

function Saving({ isUsed }) {
  const n = unsent().length;
  const state = n ? (trouble ? "failed" : "saving") : "saved";
  const text = { failed: `${count(n, "change")} not saved yet`, saving: "Saving…", saved: isUsed && "Saved" };
  return html`<p class="saving" role="status" data-state=${state}>${text[state]}</p>`;
}

function Words({ palette, sketch, colourOf, onChoice }) {
  const [typed, setTyped] = useState("");
  const { suggestions } = sketch;
  // The store knows the word's own spelling, and refuses what cannot be a keyword.
  const take = async (word) => (onChoice((await get("shapes/count", { word })).keyword), setTyped(""));
  function counts(word) {
    const [nDrawn, nSuggested] = [sketch.objectsOf(word).length, suggestions.filter(({ keyword }) => keyword === word).length];
    if (sketch.isComplete(word)) return `${nDrawn} in all`;
    return [nDrawn && `${nDrawn} drawn`, nSuggested && `${nSuggested} suggested`].filter(Boolean).join(", ");
  }
  return html`
    <ul data-repeats>
      ${palette.map((keyword, i) => html`
        <li key=${keyword}>
          <button aria-pressed=${keyword === sketch.word} onClick=${() => onChoice(keyword)}>
            ${i < NUMBERED && html`<kbd aria-hidden="true">${i + 1}</kbd>`}
            <span class="swatch" style=${{ background: colourOf(keyword) }} /><span class="name">${keyword}</span> <small class="number">${counts(keyword)}</small>
          </button>
        </li>`)}
    </ul>
    <${Field} label=${palette.length ? "Another word" : "Type a word"} value=${typed} onInput=${setTyped} onSubmit=${take}><button>Use</button><//>`;
}

// `problem` says why the model cannot place the word.
function ActiveWord({ sketch, isAbsent, problem }) {
  const { picture, word, tool } = sketch;
  const hasBoxes = sketch.objectsOf(word).length > 0 || sketch.isComplete(word);
  const sayAbsent = () => decideAndTell(`Refused “${word}”.`, [{ picture, keyword: word, present: false }]);
  const drawn = useSource("shapes/count", { word }).data;
  useEffect(() => void (drawn && drawn.keyword !== word && choose({ word: drawn.keyword })), [drawn]);
  const nSuggested = sketch.suggestions.filter(({ keyword }) => keyword === word).length;
  return html`
    <section aria-label="This word" tabindex="-1">
      ${problem && html`<p class="warning">${sentence(problem)} Draw boxes around it in about five pictures.</p>`}
      <p>${TOOLS[tool][2]}</p>
      <p class="actions">
        <button aria-disabled=${!nSuggested} onClick=${() => sketch.acceptAll()}>Accept ${nSuggested ? count(nSuggested, "suggestion") : "suggestions"}</button>
        ${!hasBoxes && !isAbsent && html`<${Action} onClick=${sayAbsent}>There is none<//>`}
      </p>
      ${!hasBoxes && isAbsent && html`<p class="muted">People have said that this picture shows no “${word}”. A box overrules that.</p>`}
      ${hasBoxes && html`
        <p class="switch">
          <label><input type="checkbox" checked=${sketch.isComplete(word)} onChange=${() => sketch.toggleComplete()} /> Every “${word}” here has a box</label>
          <small>The rest of this picture then counts as not “${word}”.</small>
        </p>`}
      ${drawn?.shapes > 0 && html`<p class="muted">So far, “${word}” has ${count(drawn.shapes, "box", "boxes")} in ${count(drawn.pictures, "picture")}.</p>`}
    </section>`;
}
