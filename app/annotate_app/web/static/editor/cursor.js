// Drawing with the keyboard, while the board has the focus. The arrows move a cursor, or the selected shape.

import { boxBetween, clamp, moved, resized, shapesAt } from "./geometry.js";
import { canMove, isSuggestion } from "./sketch.js";

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
// An arrow's step in the board's pixels, so that it gets finer with the zoom. A held key takes longer steps.
const STEP = { pressed: 6, held: 16 };

// The board's event handlers.
export function cursorHandlers(sketch) {
  const { viewport, size } = sketch;
  // The first corner of the box that is being drawn.
  let corner = null;

  function arrow({ key, altKey, shiftKey, repeat }) {
    const step = altKey ? 1 : Math.max(1, Math.round(STEP[repeat ? "held" : "pressed"] / viewport.scale));
    const offset = ARROWS[key].map((sign) => sign * step);
    const { selected, draft } = sketch;
    if (selected) {
      const shape = draft ?? selected;
      if (canMove(shape)) sketch.set({ draft: shiftKey && shape.kind === "box" ? resized(shape, "se", offset, size) : moved(shape, offset, size) });
      return;
    }
    const cursor = here().map((value, axis) => clamp(value + offset[axis], 0, size[axis]));
    sketch.set({ cursor, draft: corner && draft && { ...draft, box: boxBetween(corner, cursor, size) }, news: cursor.join(", ") });
    viewport.reveal(cursor);
  }

  const here = () => sketch.cursor ?? viewport.centre.map(Math.round);

  function space() {
    const { word, tool, draft, selected } = sketch;
    if (draft && !selected) return sketch.keepDraft();
    sketch.set({ selected: null, draft: null, cursor: (corner = here()) });
    if (!word) return;
    if (tool === "yes" || tool === "no") sketch.addSpot(corner, tool === "yes");
    else sketch.set({ draft: { keyword: word, kind: "box", present: true, box: boxBetween(corner, corner, size) }, news: "Move to the opposite corner, and press Space." });
  }

  function enter() {
    const { selected, draft, cursor } = sketch;
    if (draft) return sketch.keepDraft();
    if (!selected && cursor) return sketch.select(shapesAt(sketch.items, cursor, STEP.held / viewport.scale)[0]);
    if (selected && isSuggestion(selected)) sketch.accept([selected]);
    sketch.selectNext(1, selected, sketch.suggestions);
  }

  function remove() {
    const { selected } = sketch;
    sketch.remove();
    if (selected && isSuggestion(selected)) sketch.selectNext(1, selected, sketch.suggestions);
  }

  function onKeyDown(event) {
    const escape = (sketch.draft || sketch.selected || sketch.cursor) && (() => sketch.set({ draft: null, selected: null, cursor: null }));
    const action = ARROWS[event.key] ? arrow : { " ": space, Enter: enter, Delete: remove, Backspace: remove, Escape: escape }[event.key];
    if (!action || event.target !== event.currentTarget || event.ctrlKey || event.metaKey) return;
    // Outside the board, the arrows go to another picture and Esc closes this one.
    event.preventDefault();
    event.stopPropagation();
    if (!event.repeat || action === arrow) action(event);
  }

  const keepNudge = () => sketch.selected && sketch.keepDraft({ continues: true });
  return { onKeyDown, onKeyUp: ({ key }) => ARROWS[key] && keepNudge(), onBlur: keepNudge };
}
