// Drawing with a mouse, a pen or fingers.

import { boxBetween, distance, holds, moved, resized, shapesAt } from "./geometry.js";
import { canMove, isSuggestion } from "./sketch.js";

// In the board's pixels: how far a click may wander, how near to a spot it must fall, and the thinnest new box.
const CLICK = { mouse: 3, pen: 5, touch: 8 };
const REACH = 14;
const THINNEST = 2;
const WHEEL_PIXELS_TO_DOUBLE = 300;

// The board's event handlers.
export function pointerHandlers(sketch) {
  const { viewport } = sketch;
  const pressed = new Map();
  // What the first pointer does: where it began, and how it will `drag`. A second pointer ends it.
  let press = null;

  function placeOf({ currentTarget, clientX, clientY }) {
    const { left, top } = currentTarget.getBoundingClientRect();
    return [clientX - left, clientY - top];
  }

  function cancel() {
    press = null;
    sketch.set({ draft: null });
  }

  function onPointerDown(event) {
    if (event.target.closest(".menu")) return;
    const place = placeOf(event);
    event.currentTarget.setPointerCapture(event.pointerId);
    event.currentTarget.focus();
    pressed.set(event.pointerId, place);
    if (pressed.size > 1) return cancel();
    const pans = event.button > 0 || event.shiftKey;
    const start = viewport.toPicture(place);
    press = { place, start, mayClick: !pans, drag: pans ? null : dragFrom(sketch, start, event.target.dataset.edges) };
    sketch.set({ cursor: null, draft: null });
  }

  function onPointerMove(event) {
    const [place, before] = [placeOf(event), pressed.get(event.pointerId)];
    // The guides follow without a redraw.
    ["--x", "--y"].forEach((name, axis) => event.currentTarget.style.setProperty(name, `${place[axis]}px`));
    if (!before) return;
    pressed.set(event.pointerId, place);
    const offset = place.map((value, axis) => (value - before[axis]) / pressed.size);
    if (pressed.size > 1) {
      const [, other] = [...pressed].find(([id]) => id !== event.pointerId);
      viewport.panBy(offset);
      viewport.zoomBy(distance(place, other) / distance(before, other) || 1, place.map((value, axis) => (value + other[axis]) / 2));
    } else if (press?.isDragging && press.drag && !sketch.draft) {
      press = null; // Esc has dropped the draft.
    } else if (press && (press.isDragging ||= distance(place, press.place) > (CLICK[event.pointerType] ?? CLICK.mouse))) {
      if (press.drag) press.drag(viewport.toPicture(place));
      else viewport.panBy(offset);
    }
  }

  function onPointerUp(event) {
    if (!pressed.delete(event.pointerId) || !press) return;
    const isSliver = !sketch.selected && sketch.draft?.box.slice(2).some((side) => side * viewport.scale < THINNEST);
    if (!press.isDragging && press.mayClick) click(sketch, press.start);
    else if (!isSliver) sketch.keepDraft();
    cancel();
  }

  function onWheel(event) {
    event.preventDefault();
    // A pinch on a trackpad comes as small turns of the wheel, with Ctrl.
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 4 : 1);
    viewport.zoomBy(2 ** (-pixels / WHEEL_PIXELS_TO_DOUBLE), placeOf(event));
  }

  const onPointerCancel = (event) => (pressed.delete(event.pointerId), cancel());
  return { onPointerDown, onPointerMove, onPointerUp, onPointerCancel, onWheel, onContextMenu: (event) => event.preventDefault() };
}

// A function that makes the draft follow the pointer, or null if the drag pans. Only the selected shape is
// moved, so that a new box can begin inside its neighbour's.
function dragFrom(sketch, start, edges) {
  const { selected, size, word, tool, viewport } = sketch;
  const offset = (point) => point.map((value, axis) => value - start[axis]);
  if (selected && edges) return (point) => sketch.set({ draft: resized(selected, edges, offset(point), size) });
  if (selected && canMove(selected) && holds(selected.box, start, selected.kind === "spot" ? REACH / viewport.scale : 0)) {
    return (point) => sketch.set({ draft: moved(selected, offset(point), size) });
  }
  if (tool !== "box" || !word) return null;
  return (point) => sketch.set({ selected: null, draft: { keyword: word, kind: "box", present: true, box: boxBetween(start, point, size) } });
}

// A click makes a spot, or selects. A second one accepts a suggestion, or reaches for what lies below.
function click(sketch, point) {
  const { selected, tool, word, size, viewport } = sketch;
  const makesSpots = word && (tool === "yes" || tool === "no");
  const found = shapesAt(sketch.items, point, REACH / viewport.scale).filter((item) => !makesSpots || item.kind === "spot");
  const at = found.findIndex((item) => item === selected || (item.id && item.id === selected?.id));
  if (at === 0 && isSuggestion(selected)) sketch.accept([selected]);
  else if (found.length || !makesSpots) sketch.select(found[at === 0 ? 1 : 0]);
  else if (holds([0, 0, ...size], point)) (sketch.select(null), sketch.addSpot(point, tool === "yes"));
}
