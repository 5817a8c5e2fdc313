// The hits of one search. They keep the order in which they were first shown, while their scores follow the store.

import { redraw } from "../core/drawing.js";
import { remember } from "../core/navigation.js";
import { get } from "../core/requests.js";
import { pulse } from "../core/sources.js";

const PAGE = 60;
const MOST_AT_ONCE = 1000;
const SCORES_AT_ONCE = 150;
const MOST_TO_REACH = 5000;
// All files lie in some folder.
export const EVERYTHING = "folder:/";

const byPath = (...lists) => new Map(lists.flat().map((hit) => [hit.path, hit]));

export class Listing {
  static shown = null;
  // A hit stays among the `likely` ones even if it is no longer `relevant`, so that no tile moves.
  likely = [];
  unlikely = [];
  hasAllLikely = false;
  hasAllUnlikely = false;
  wantsUnlikely = false;
  // Why the scores could not follow the store, which is tried again unasked, and why the list could not grow.
  error = null;
  growthError = null;
  #revision = pulse.data.revision;
  #turn = Promise.resolve();
  #growing = null;

  constructor(query) {
    this.query = query;
    this.isSearch = Boolean(query.q || query.like);
  }

  get hits() {
    return [...this.likely, ...this.unlikely];
  }

  get hasMore() {
    return !this.hasAllLikely || (this.isSearch && this.wantsUnlikely && !this.hasAllUnlikely);
  }

  more(n = this.hits.length + PAGE) {
    if (!this.hasMore) return;
    this.growthError = null;
    return (this.#growing ??= this.#inTurn(() => this.#extend(Math.max(n, PAGE)))
      .catch((error) => (this.growthError = error))
      .finally(() => ((this.#growing = null), redraw())));
  }

  // Lists hits until the picture is among them.
  async reach(picture) {
    const isListed = () => this.hits.some((hit) => hit.picture === picture);
    while (!isListed() && this.hasMore && !this.growthError && this.hits.length < MOST_TO_REACH) await this.more(2 * this.hits.length);
  }

  // As a Source's, this is called whenever the store has changed.
  async load() {
    const { revision } = pulse.data;
    if (revision === this.#revision) return;
    try {
      await this.#inTurn(() => revision !== this.#revision && this.#refresh());
      [this.#revision, this.error] = [revision, null];
    } catch (error) {
      this.error = error;
    }
    redraw();
  }

  #inTurn(change) {
    const done = this.#turn.then(change);
    this.#turn = done.catch(() => {});
    return done;
  }

  async #extend(n) {
    if (!this.hasAllLikely) this.#takeLikely(await this.#best(n, true), n);
    if (this.hasAllLikely && this.hasMore) {
      const [wanted, likely] = [Math.max(n, this.hits.length + PAGE), byPath(this.likely)];
      const best = await this.#best(wanted, false);
      this.unlikely = [...byPath(this.unlikely, best).values()].filter((hit) => !likely.has(hit.path));
      this.hasAllUnlikely = best.length < wanted;
    }
    if (Listing.shown === this) remember({ shown: this.hits.length });
  }

  // New hits join a list that had ended. Any other gets them as it grows.
  async #refresh() {
    const n = this.likely.length + PAGE;
    const best = this.hasAllLikely ? await this.#best(n, true) : [];
    const listed = byPath(best);
    const now = byPath(await this.#scored(this.hits.filter((hit) => !listed.has(hit.path))), best);
    // A relevant hit is missing from a whole list if another of its burst has taken its place.
    const isWhole = this.hasAllLikely && best.length < n;
    const update = (hits) => hits.flatMap(({ path }) => now.get(path) ?? []).map((hit) => (isWhole ? { ...hit, relevant: listed.has(hit.path) } : hit));
    [this.likely, this.unlikely] = [update(this.likely), update(this.unlikely)];
    if (this.hasAllLikely) this.#takeLikely(best, n);
    this.hasAllUnlikely = false;
  }

  #takeLikely(best, nAsked) {
    const likely = byPath(this.likely, best);
    this.likely = [...likely.values()];
    this.hasAllLikely = best.length < nAsked;
    this.unlikely = this.hasAllLikely ? this.unlikely.filter((hit) => !likely.has(hit.path)) : [];
  }

  // Answers change the ranking, so a page by offset would repeat and skip. This reads from the top.
  async #best(n, relevant) {
    const best = [];
    while (best.length < n) {
      const limit = Math.min(MOST_AT_ONCE, n - best.length);
      const page = await get(this.isSearch ? "search" : "pictures", { ...this.query, relevant, limit, offset: best.length });
      best.push(...page);
      if (page.length < limit) break;
    }
    return this.#withoutSimilarity(best);
  }

  // Those of the hits that the store still has, as they score now.
  async #scored(hits) {
    const { q, like, origin } = this.query;
    return this.#withoutSimilarity(await scoresOf(hits, { q: this.isSearch ? q : EVERYTHING, like, origin }));
  }

  // Similarity to an example orders the hits, but it is no part of how likely they are to show the words.
  async #withoutSimilarity(hits) {
    const { q, like } = this.query;
    if (!(q && like)) return hits;
    const plain = byPath(await scoresOf(hits, { q }));
    return hits.map((hit) => ({ ...hit, score: plain.get(hit.path)?.score ?? 0 }));
  }
}

async function scoresOf(hits, query) {
  const found = [];
  for (let start = 0; start < hits.length; start += SCORES_AT_ONCE) {
    found.push(...(await get("scores", { ...query, picture: hits.slice(start, start + SCORES_AT_ONCE).map((hit) => hit.picture) })));
  }
  return found;
}
