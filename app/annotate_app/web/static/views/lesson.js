// The review of one word: its batch of questions, and the selection. The answers themselves are the store's.

import { redraw } from "../core/drawing.js";
import { focusTile, tileOf } from "../core/keyboard.js";
import { allSent } from "../core/outbox.js";
import { get } from "../core/requests.js";
import { Source } from "../core/sources.js";
import { count } from "../core/text.js";
import { onTheWay, save } from "../core/writes.js";

const BATCH = 12;
const FIRST_BATCH = 24;
const MOST_SKIPPED = 192;
const HITS_AT_ONCE = 96;
const MOST_KEPT = 100;
// Nobody can have looked at a batch that is younger.
const GLANCE_MS = 700;

export class Lesson {
  batch = null;
  answers = null;
  selected = new Set();
  isSeen = false;
  #skipped = [];
  #turns = 0;
  #turn = Promise.resolve();

  // The hits of `search`, if there is one, are asked about first, and until the word has an example.
  constructor(word, search) {
    Object.assign(this, { word, search });
  }

  get isChanging() {
    return this.#turns > 0;
  }

  get pictures() {
    return this.batch.hits.map((hit) => hit.picture);
  }

  get open() {
    return this.pictures.filter((picture) => this.answerOn(picture) === null);
  }

  get rest() {
    return this.open.filter((picture) => !this.selected.has(picture));
  }

  // True, false or null, with the answers that are on their way.
  answerOn(picture) {
    const latest = this.#latestOn(picture);
    return (latest ? latest[latest.isUndo ? "saw" : "present"] : this.answers.data.present[picture]) ?? null;
  }

  // Whether the store is not yet known to have `answerOn`. What an undo leaves is known only once it is read back.
  isPending(picture) {
    const latest = this.#latestOn(picture);
    return Boolean(latest && (!latest.isStored || latest.isUndo));
  }

  select(pictures, isOn) {
    for (const picture of pictures) this.selected[isOn ? "add" : "delete"](picture);
    redraw();
  }

  async answer(pictures, present) {
    if (this.isChanging || !pictures.length) return;
    const { batch } = this;
    const decisions = pictures.map((picture) => ({ picture, keyword: this.word, present, saw: this.answerOn(picture) }));
    const changes = decisions.filter((one) => one.saw !== present);
    const what = changes.length > 1 ? count(changes.length, "picture") : batch.hits.find((hit) => hit.picture === changes[0]?.picture)?.image;
    const label = `Said ${present ? "yes" : "no"} to “${this.word}” in ${what}.`;
    const saved = changes.length > 0 && save("decisions", { decisions: changes }, label, { onTurn: () => this.#revisit(batch, changes[0].picture) });
    this.select(pictures, false);
    const later = this.pictures.slice(this.pictures.indexOf(pictures.at(-1)));
    const next = [...later, ...this.pictures].find((picture) => this.answerOn(picture) === null);
    if (next) focusTile(tileOf(next));
    if ((await saved) && !next && this.batch === batch && !this.isChanging && !this.open.length) await this.more();
  }

  rejectRest() {
    return this.isSeen && this.answer(this.rest, false);
  }

  // What is selected comes along.
  more() {
    return this.isChanging || this.#inTurn(async () => {
      await allSent();
      const kept = this.batch?.hits.filter((hit) => this.selected.has(hit.picture)).slice(0, MOST_KEPT) ?? [];
      const skipped = [...this.#skipped, ...(this.batch ? this.open : [])];
      const { keyword, examples } = await get("answers", { word: this.word });
      const isFirst = !examples || Boolean(this.search && !this.batch);
      const asked = await this.#ask(isFirst, skipped);
      this.word = keyword;
      await this.#show({ hits: [...new Map([...kept, ...asked].map((hit) => [hit.picture, hit])).values()], isFirst });
      this.#skipped = skipped;
      scrollTo(0, 0);
      return this.pictures[0];
    });
  }

  #latestOn(picture) {
    const decisions = onTheWay("decisions").flatMap(({ body, isStored, isUndo }) => body.decisions.map((one) => ({ ...one, isStored, isUndo })));
    return decisions.findLast((one) => one.picture === picture && one.keyword === this.word);
  }

  // Go back to the picture whose answer is being undone.
  #revisit(batch, picture) {
    return this.#inTurn(async () => {
      if (batch !== this.batch) await allSent().then(() => this.#show(batch));
      return picture;
    });
  }

  async #ask(isFirst, skipped) {
    if (isFirst && this.search) return this.#openHits(new Set(skipped));
    const asked = { word: this.word, limit: isFirst ? FIRST_BATCH : BATCH, skip: skipped.slice(-MOST_SKIPPED) };
    return (await get("questions", asked)).pictures;
  }

  // The search knows nothing of the word, so its hits include those that have been answered.
  async #openHits(skipped) {
    const open = new Map();
    for (let offset = 0; open.size < FIRST_BATCH; offset += HITS_AT_ONCE) {
      const hits = await get("search", { ...this.search, limit: HITS_AT_ONCE, offset });
      const { present } = await get("answers", { word: this.word, picture: hits.map((hit) => hit.picture) });
      for (const hit of hits) if (!skipped.has(hit.picture) && !(hit.picture in present)) open.set(hit.picture, hit);
      if (hits.length < HITS_AT_ONCE) break;
    }
    return [...open.values()].slice(0, FIRST_BATCH);
  }

  async #show(batch) {
    const answers = new Source("answers", { word: this.word, picture: batch.hits.map((hit) => hit.picture) });
    await answers.load();
    if (answers.error) throw answers.error;
    Object.assign(this, { batch, answers, isSeen: false });
    this.selected = new Set(this.pictures.filter((picture) => this.selected.has(picture)));
    setTimeout(() => this.answers === answers && ((this.isSeen = true), redraw()), GLANCE_MS);
  }

  // Changes of the batch go in turn. Each resolves to the picture that gets the focus.
  async #inTurn(change) {
    this.#turns++;
    redraw();
    const done = this.#turn.then(change).finally(() => (this.#turns--, redraw()));
    this.#turn = done.catch(() => {});
    const picture = await done;
    if (picture && !document.querySelector("dialog[open]")) focusTile(tileOf(picture));
  }
}
