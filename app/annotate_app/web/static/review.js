// The review view: batches of questions about one word.

import { decide, get, store, thumbnail } from "./api.js";
import { completingForm } from "./completion.js";
import { count, el, fill, moveInGrid, notice, percent, reporting } from "./dom.js";
import { go, here, parameters, reviewOf, searchFor, term } from "./navigation.js";

const BATCH = 12;
const FIRST_BATCH = 48;
const MOST_SKIPPED = 192;
const KEYS = { Y: "yes", N: "no", Space: "select", A: "select all", R: "no to the rest", M: "more", U: "undo", Enter: "look" };

export async function reviewView(main, signal) {
  const { word } = parameters();
  document.title = word ? `Review ${word} – annotate` : "Review – annotate";
  if (store.overview.read_only) return fill(main, notice("Read-only", "This server takes no decisions."));
  if (!word) return fill(main, chooser());
  const review = new Review(word);
  await review.load();
  if (signal.aborted) return;
  fill(main, review.node);
  review.tiles[0]?.focus({ preventScroll: true });
  document.addEventListener("keydown", reporting((event) => review.press(event)), { signal });
}

function chooser() {
  const weakest = store.words.toSorted((a, b) => b.needs_more - a.needs_more || (a.quality ?? 0) - (b.quality ?? 0));
  const chips = weakest.slice(0, 24).map(({ keyword, examples }) =>
    el("a.chip", { href: reviewOf(keyword) }, keyword, el("small", {}, examples.toLocaleString())),
  );
  return el(
    "div.chooser",
    {},
    el("h1", {}, "Teach a word"),
    el("p.muted", {}, "Say yes or no to a few pictures. Each batch is chosen by what your answers would teach."),
    completingForm({ label: "A new word, or a known one", button: "Start", onsubmit: (word) => go(reviewOf(word)) }),
    chips.length > 0 && [el("h3", {}, "These would gain most"), el("p.chips", {}, chips)],
  );
}

class Review {
  tiles = [];
  skipped = [];
  // For each stored batch of answers: what undoes it, and the tiles as they were.
  history = [];
  // Keys are handled strictly in turn, however fast they come.
  queue = Promise.resolve();

  constructor(word) {
    this.word = word;
    const button = (name, label, action) => el(name, { onclick: () => this.inTurn(action) }, label);
    this.heading = el("div.grow");
    this.grid = el("div.grid.questions", { role: "group", "aria-label": "Questions" });
    this.best = el("section.best", { "aria-label": "Best matches now" });
    this.buttons = {
      yes: button("button", "Yes", () => this.answer(this.selected(), true)),
      no: button("button", "No", () => this.answer(this.selected(), false)),
      rest: button("button", "No to the rest", () => this.answer(this.open(), false)),
      undo: button("button", "Undo", () => this.undo()),
      more: button("button.primary", "More pictures", () => this.next()),
    };
    const keys = Object.entries(KEYS).map(([key, what]) => el("span", {}, el("kbd", {}, key), what));
    const toolbar = el("div.toolbar", {}, this.heading, el("div.actions", {}, Object.values(this.buttons)));
    this.node = el("div", {}, toolbar, this.grid, el("p.keys", {}, keys), this.best);
  }

  open = () => this.tiles.filter((tile) => !tile.dataset.answer);
  selected = () => this.tiles.filter((tile) => tile.classList.contains("selected"));
  focused = () => this.tiles.filter((tile) => tile.contains(document.activeElement));

  inTurn(action) {
    return (this.queue = this.queue.then(reporting(action)).then(() => this.update()));
  }

  async load() {
    const asked = { word: this.word, skip: this.skipped.slice(-MOST_SKIPPED), limit: FIRST_BATCH };
    let questions = await get("questions", { ...asked, limit: BATCH });
    if (!questions.examples) questions = await get("questions", asked);
    Object.assign(this, { word: questions.keyword, isNew: !questions.examples });
    this.counts = { yes: questions.examples, no: questions.rejected };
    this.show(questions.pictures.map((hit) => this.tile(hit)));
    await this.showBest();
  }

  async next() {
    this.skipped.push(...this.open().map((tile) => tile.dataset.picture));
    await this.load();
    this.tiles[0]?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }

  show(tiles) {
    this.tiles = tiles;
    this.grid.classList.toggle("small", tiles.length > BATCH);
    fill(this.grid, tiles.length ? tiles : notice("Nothing left to ask", "Every picture is settled or skipped for this word."));
    this.update();
  }

  async showBest() {
    const query = { q: term(this.word), origin: "suggested", limit: 8 };
    const hits = this.counts.yes ? await get("search", query) : [];
    const links = hits.map(({ picture, image }) =>
      el("a.tile", { href: here({ picture }), title: image }, el("img", { src: thumbnail(picture), alt: image })),
    );
    const title = el("h3", {}, "Best matches now · ", el("a", { href: searchFor(this.word) }, "see all"));
    fill(this.best, hits.length > 0 && [title, el("div.grid.small", {}, links)]);
  }

  update() {
    const n = this.selected().length;
    const { yes, no, undo, rest, more } = this.buttons;
    yes.disabled = no.disabled = !n;
    [yes.textContent, no.textContent] = n ? [`Yes (${n})`, `No (${n})`] : ["Yes", "No"];
    undo.disabled = !this.history.length;
    rest.disabled = !this.open().length;
    more.textContent = this.isNew && this.counts.yes ? "Find similar ones" : "More pictures";
    const counts = `${count(this.counts.yes, "example")} · ${this.counts.no.toLocaleString()} rejected`;
    fill(
      this.heading,
      el("h1", {}, this.isNew ? "Pick a few that show " : "Which show ", el("em", {}, this.word), this.isNew ? "" : "?"),
      el("p.muted", { role: "status" }, counts),
    );
  }

  tile({ picture, image, score }) {
    const button = (name, label, present) =>
      el(name, { tabindex: -1, "aria-label": label, onclick: () => this.inTurn(() => this.answer([tile], present)) }, present ? "✓" : "×");
    const tile = el(
      "div.tile",
      { tabindex: 0, role: "group", "aria-label": image, title: image, "data-picture": picture },
      el("img", { src: thumbnail(picture), alt: "", onclick: () => this.inTurn(() => tile.classList.toggle("selected")) }),
      !this.isNew && el("span.badge", {}, percent(score)),
      el("div.answers", {}, button("button.yes", "Yes", true), button("button.no", "No", false)),
    );
    return tile;
  }

  mark(tile, answer) {
    if (tile.dataset.answer) this.counts[tile.dataset.answer]--;
    if (answer) this.counts[answer]++;
    tile.dataset.answer = answer;
    tile.ariaDescription = answer;
    tile.classList.remove("selected");
  }

  async answer(tiles, present) {
    if (!tiles.length) return;
    const undo = await decide(tiles.map((tile) => ({ picture: tile.dataset.picture, keyword: this.word, present })));
    const before = tiles.map((tile) => [tile, tile.dataset.answer ?? ""]);
    this.history.push({ undo, before, shown: this.tiles, isNew: this.isNew });
    for (const tile of tiles) this.mark(tile, present ? "yes" : "no");
    const later = this.tiles.slice(this.tiles.indexOf(tiles.at(-1)));
    const next = later.find((tile) => !tile.dataset.answer) ?? this.open()[0];
    if (next) next.focus();
    else await this.next();
  }

  async undo() {
    if (!this.history.length) return;
    await decide(this.history.at(-1).undo);
    const { before, shown, isNew } = this.history.pop();
    for (const [tile, answer] of before) this.mark(tile, answer);
    this.isNew = isNew;
    this.show(shown);
    before[0][0].focus();
    await this.showBest();
  }

  press(event) {
    const key = event.key.toLowerCase();
    const isUndo = key === "z" && (event.ctrlKey || event.metaKey);
    const isOnControl = event.target.closest("a, button, summary") && [" ", "enter"].includes(key);
    if (event.target.closest("input, dialog") || isOnControl || event.altKey) return;
    if ((event.ctrlKey || event.metaKey) && !isUndo) return;
    const targets = () => (this.selected().length ? this.selected() : this.focused());
    const actions = {
      y: () => this.answer(targets(), true),
      n: () => this.answer(targets(), false),
      r: () => this.answer(this.open(), false),
      " ": () => this.focused()[0]?.classList.toggle("selected"),
      a: () => this.open().forEach((tile) => tile.classList.add("selected")),
      escape: () => this.selected().forEach((tile) => tile.classList.remove("selected")),
      m: () => this.next(),
      u: () => this.undo(),
      enter: () => this.focused().forEach((tile) => go(here({ picture: tile.dataset.picture }))),
    };
    const move = () => moveInGrid({ key: event.key, target: document.activeElement, preventDefault() {} }, this.tiles);
    const action = key.startsWith("arrow") ? move : actions[isUndo ? "u" : key];
    if (!action) return;
    event.preventDefault();
    // A held key would answer for pictures that nobody has seen.
    if (action === move || !event.repeat) this.inTurn(action);
  }
}
