// The board: the picture with its shapes and suggestions, where the drawing is done.

import { html, useEffect, useMemo, useRef } from "../core/drawing.js";
import { thumbnail } from "../core/requests.js";
import { percent } from "../core/text.js";
import { cursorHandlers } from "./cursor.js";
import { centreOf } from "./geometry.js";
import { pointerHandlers } from "./pointers.js";
import { isSuggestion } from "./sketch.js";

const EDGES = ["n", "e", "s", "w", "nw", "ne", "se", "sw"];
// The long sides of the picture as it is first shown, and as it is shown once the zoom calls for more.
const [LARGE, SHARP] = [1600, 6000];
// The room that the selection's buttons need above it, in pixels.
const MENU_HEIGHT = 64;

// `mask` is the data URL of the active word's region, if it has one.
export function Board({ sketch, image, mask, colourOf }) {
  const { picture, size, viewport, selected, draft, cursor, word, tool } = sketch;
  const board = useRef();
  const handlers = useMemo(() => ({ ...pointerHandlers(sketch), ...cursorHandlers(sketch) }), []);
  useEffect(() => {
    const node = board.current;
    const measure = () => viewport.resize([node.clientWidth, node.clientHeight]);
    const watcher = new ResizeObserver(measure);
    measure();
    watcher.observe(node);
    // The dialog takes the focus for its own first button when it opens.
    queueMicrotask(() => node.focus());
    return () => watcher.disconnect();
  }, []);
  const isSharp = useRef(false);
  isSharp.current ||= Math.max(...size) > LARGE && viewport.zoom > 1 && Math.max(...size) * viewport.scale * devicePixelRatio > LARGE;

  const [left, top] = viewport.toBoard([0, 0]);
  const [width, height] = size.map((side) => side * viewport.scale);
  const [x, y] = cursor ? viewport.toBoard(cursor) : [];
  const front = draft ?? selected;
  const others = sketch.items.filter((item) => item !== selected && !(item.id && item.id === selected?.id));
  const mark = (shape, key, isFront) => html`
    <${Mark} key=${key} shape=${shape} size=${size} colour=${colourOf(shape.keyword)} isFaint=${!isFront && shape.keyword !== word} isSelected=${isFront && Boolean(selected)} isDraft=${shape === draft} />`;
  return html`
    <div class="board" ref=${board} role="application" tabindex="0" aria-label="Drawing on ${image}" aria-describedby="drawing-keys" data-tool=${word ? tool : "pan"} ...${handlers}>
      <div class="sheet" style=${{ left: `${left}px`, top: `${top}px`, width: `${width}px`, height: `${height}px` }}>
        <img src=${thumbnail(picture)} alt="" />
        <img src="/api/pictures/${picture}/large" alt="" />
        ${isSharp.current && html`<img src="/api/pictures/${picture}/large?side=${SHARP}" alt="" />`}
        ${mask && html`<div class="tint" style=${{ background: colourOf(word), maskImage: `url("${mask}")` }} />`}
        ${others.map((shape) => mark(shape, shape.id ?? `${shape.keyword} ${shape.box}`, false))}
        ${front && mark(front, "front", true)}
      </div>
      ${!selected && html`<div class="guides ${cursor ? "cursor" : ""}" style=${cursor ? { "--x": `${x}px`, "--y": `${y}px` } : {}} />`}
      ${selected && !draft && html`<${Menu} sketch=${sketch} board=${board} />`}
    </div>`;
}

function Mark({ shape, size: [across, down], colour, isFaint, isSelected, isDraft }) {
  const { keyword, kind, present, box, outline, runs, isPending } = shape;
  const [x, y, width, height] = box;
  const path = useMemo(() => (outline ? outline.map((polygon) => `M${polygon}Z`).join("") : runs && pathOfRuns(runs, box)), [outline, runs]);
  const style = { left: `${(100 * x) / across}%`, top: `${(100 * y) / down}%`, width: `${(100 * width) / across}%`, height: `${(100 * height) / down}%`, "--colour": colour };
  const state = isDraft ? "draft" : isSuggestion(shape) ? "suggested" : isPending ? "pending" : "saved";
  return html`
    <div class="mark ${kind === "box" ? "rectangle" : kind} ${present ? "" : "refused"} ${isFaint ? "faint" : ""} ${isSelected ? "front" : ""}" style=${style} data-state=${state} data-word=${keyword}>
      ${kind === "spot" && html`<span aria-hidden="true">${present ? "+" : "−"}</span>`}
      ${path && html`<svg viewBox="${x} ${y} ${width} ${height}" preserveAspectRatio="none" aria-hidden="true"><path d=${path} /></svg>`}
      ${isSelected && kind === "box" && EDGES.map((edges) => html`<i data-edges=${edges} />`)}
    </div>`;
}

// An SVG path with a rectangle for each row of each run of a mask's pixels.
function pathOfRuns(runs, [x, y, width]) {
  let [path, at] = ["", 0];
  runs.forEach((length, i) => {
    const end = at + length;
    for (let n; i % 2 && at < end; at += n) {
      n = Math.min(end - at, width - (at % width));
      path += `M${x + (at % width)},${y + Math.floor(at / width)}h${n}v1h${-n}Z`;
    }
    at = end;
  });
  return path;
}

// The buttons of the selected shape, beside it.
function Menu({ sketch, board }) {
  const { selected, viewport, word } = sketch;
  const { keyword, score, present, box } = selected;
  const [x, top] = viewport.toBoard([centreOf(box)[0], box[1]]);
  const y = top > MENU_HEIGHT ? top - MENU_HEIGHT : top + box[3] * viewport.scale + MENU_HEIGHT / 3;
  const button = (text, action, name) => html`<button class=${name} onClick=${() => (action(), board.current.focus())}>${text}</button>`;
  return html`
    <div class="menu" role="group" aria-label="The selected shape" style=${{ "--centre": `${x}px`, "--top": `${y}px` }}>
      <span>${present ? "" : "Not "}${keyword} ${isSuggestion(selected) && html`<small>${percent(score)}</small>`}</span>
      ${isSuggestion(selected) && button("Accept", () => sketch.accept([selected]), "primary")}
      ${word && word !== keyword && present && button(`It is ${word}`, () => sketch.rename())}
      ${button(isSuggestion(selected) ? "It is not" : "Delete", () => sketch.remove())}
    </div>`;
}
