// The drawing on one picture: people's shapes, the model's suggestions, and the selection.
// A shape is as the API gives it. A suggestion is a box that has a `score`, and no `id` yet.

import { newId } from "../core/outbox.js";
import { count, percent } from "../core/text.js";
import { attempt, onTheWay, save, toRedo, toUndo, turn } from "../core/writes.js";
import { centreOf, holds, overlap } from "./geometry.js";
import { Viewport } from "./viewport.js";

// A suggestion that overlaps a drawn box by more than this is the same object, under the same word or another.
const SAME_OBJECT = { sameWord: 0.35, otherWord: 0.6 };
// The server's limit on one request.
const MOST_CHANGES = 500;

const FIELDS = ["keyword", "kind", "present", "box", "outline", "runs", "is_crowd"];
const forServer = (shape) => shape && Object.fromEntries(FIELDS.map((field) => [field, shape[field]]));
const readingOrder = (a, b) => a.box[1] - b.box[1] || a.box[0] - b.box[0];

export const isSuggestion = (shape) => !shape.id;
const isObject = ({ kind, present }) => present && kind !== "spot";
export const canMove = ({ kind }) => kind === "box" || kind === "spot";

export function describe(shape) {
  const [x, y, width, height] = shape.box.map(Math.round);
  const what = isSuggestion(shape) ? `Suggested ${shape.keyword}, ${percent(shape.score)}` : `${shape.present ? "" : "Not "}${shape.keyword}`;
  return `${what}: ${shape.kind === "spot" ? "a spot" : `${width} by ${height}`} at ${x}, ${y}.`;
}

export class Sketch {
  // The word that new shapes get, and the tool that makes them.
  word;
  tool;
  selected = null;
  // The shape that is being dragged or nudged. It stands in for the selected one, if there is one.
  draft = null;
  // The keyboard's point in the picture, once an arrow key has been pressed.
  cursor = null;
  // What a screen reader is told.
  news = "";
  #stored;
  #offered = [];
  // The id of the shape that the latest change has nudged.
  #nudged = null;

  constructor(picture, image, size, onChange) {
    Object.assign(this, { picture, image, size, onChange, path: `pictures/${picture}/shapes`, viewport: new Viewport(size, onChange) });
  }

  // Take in the store's drawing and the model's boxes.
  follow(stored, offered) {
    [this.#stored, this.#offered] = [stored, offered];
    if (this.selected?.id) this.selected = this.shapes.find(({ id }) => id === this.selected.id) ?? null;
  }

  set(state) {
    Object.assign(this, state);
    this.onChange();
  }

  // People's shapes, with the changes that are on their way.
  get shapes() {
    const byId = new Map(this.#stored.shapes.map((shape) => [shape.id, shape]));
    for (const { body, isStored, isUndo } of onTheWay(this.path)) {
      for (const { id, [isUndo ? "saw" : "shape"]: shape } of body.changes) {
        if (shape) byId.set(id, { ...shape, id, isPending: !isStored });
        else byId.delete(id);
      }
    }
    return [...byId.values()];
  }

  // The model's boxes that nobody has answered. The selected one stays put while the model changes its mind.
  get suggestions() {
    const kept = this.selected && isSuggestion(this.selected) ? [this.selected] : [];
    const answers = [...this.shapes, ...kept];
    const open = this.#offered.filter((offer) => !this.isComplete(offer.keyword) && !answers.some((shape) => settles(shape, offer)));
    return [...open.map((offer) => ({ ...offer, kind: "box", present: true })), ...kept];
  }

  get items() {
    return [...this.suggestions, ...this.shapes];
  }

  objectsOf(word) {
    return this.shapes.filter((shape) => isObject(shape) && shape.keyword === word);
  }

  // Whether people have said that the word's shapes cover all that the picture shows of it.
  isComplete(word) {
    const latest = onTheWay(this.path).findLast(({ body }) => Object.hasOwn(body.complete, word));
    return latest ? latest.body.complete[word] !== Boolean(latest.isUndo) : this.#stored.complete.includes(word);
  }

  select(shape) {
    this.set({ selected: shape ?? null, draft: null, news: shape ? describe(shape) : this.news });
  }

  // Select the active word's next shape or suggestion among the `items`, from the top of the picture down.
  selectNext(by, from = this.selected, items = this.items) {
    const sorted = items.filter(({ keyword }) => keyword === this.word).sort((a, b) => by * readingOrder(a, b));
    const next = sorted.find((item) => from && by * readingOrder(item, from) > 0) ?? sorted[0];
    this.select(next);
    if (next) this.viewport.reveal(centreOf(next.box));
  }

  addSpot(point, present, keyword = this.word) {
    const spot = { keyword, kind: "spot", present, box: [...point.map(Math.round), 0, 0] };
    this.#change([[null, spot]], describe(spot));
  }

  // Store the draft: as a new box, as a correction of the selected shape, or as a corrected suggestion.
  // Corrections that `continue` one another are undone together.
  keepDraft({ continues = false } = {}) {
    const { draft, selected } = this;
    if (!draft) return;
    const before = selected?.id ? selected : null;
    const [{ id }] = this.#change([[before, draft]], describe({ ...draft, id: true }), { continues });
    this.set({ draft: null, selected: selected && { ...draft, id } });
  }

  accept(suggestions) {
    if (!suggestions.length) return;
    this.#change(suggestions.map((suggestion) => [null, suggestion]), `Accepted ${count(suggestions.length, "suggestion")}.`);
    this.select(null);
  }

  acceptAll() {
    this.accept(this.suggestions.filter(({ keyword }) => keyword === this.word).slice(0, MOST_CHANGES));
  }

  // Delete the selected shape. To refuse a suggestion is to say that its middle is not the word.
  remove() {
    const { selected } = this;
    if (!selected) return;
    if (isSuggestion(selected)) this.addSpot(centreOf(selected.box), false, selected.keyword);
    else this.#change([[selected, null]], "Deleted.");
    this.select(null);
  }

  // Give the selected shape or suggestion the active word.
  rename() {
    if (!this.selected || this.selected.keyword === this.word) return;
    this.draft = { ...this.selected, keyword: this.word };
    this.keepDraft();
  }

  toggleComplete() {
    const { word } = this;
    const isComplete = !this.isComplete(word);
    if (isComplete && !this.objectsOf(word).length) return;
    this.#change([], isComplete ? `Every “${word}” here has a box.` : `More “${word}” may be here.`, { complete: { [word]: isComplete } });
    this.select(null);
  }

  // The steps in this picture, and that of saying that it has none of a word.
  get toUndo() {
    return toUndo(this.#isOwn);
  }

  get toRedo() {
    return toRedo(this.#isOwn);
  }

  undo() {
    return this.#turn(this.toUndo, true, "Undone.");
  }

  redo() {
    return this.#turn(this.toRedo, false, "Done again.");
  }

  #isOwn = ({ path, body }) => path === this.path || body?.decisions?.every(({ picture }) => picture === this.picture);

  // Each of the `pairs` is a shape before and after. Null stands for no shape.
  #change(pairs, news, { continues = false, complete = {} } = {}) {
    // A word that loses its last box is no longer complete, or its next box would count as the only one.
    for (const [before, after] of pairs.filter(([before]) => before && isObject(before))) {
      const word = before.keyword;
      if (word !== after?.keyword && this.isComplete(word) && this.objectsOf(word).length === 1) complete = { [word]: false };
    }
    const changes = pairs.map(([before, after]) => ({ id: before?.id ?? newId(), saw: forServer(before), shape: forServer(after) }));
    const joins = continues && this.#nudged === changes[0].id && this.toUndo?.path === this.path ? this.toUndo : undefined;
    const joined = joins && { complete, changes: [{ ...changes[0], saw: joins.body.changes[0].saw }] };
    this.#nudged = continues ? changes[0].id : null;
    attempt(() => save(this.path, { changes, complete }, `${news.slice(0, -1)} in ${this.image}.`, { joins, joined }));
    this.set({ news });
    return changes;
  }

  #turn(step, isUndo, news) {
    if (!step) return;
    attempt(() => turn(step, isUndo));
    this.#nudged = null;
    this.set({ selected: null, draft: null, news });
  }
}

// Whether a shape answers the question that a suggested box asks.
function settles(shape, { keyword, box }) {
  const isSameWord = shape.keyword === keyword;
  if (shape.kind === "spot") return isSameWord && !shape.present && holds(box, shape.box, -Math.min(box[2], box[3]) / 4);
  return (isSameWord || shape.present) && overlap(shape.box, box) > SAME_OBJECT[isSameWord ? "sameWord" : "otherWord"];
}
