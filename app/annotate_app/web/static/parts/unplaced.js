// The words that the model cannot place in pictures until people draw some boxes.

import { html, useState } from "../core/drawing.js";
import { boxingOf } from "../core/navigation.js";
import { canWrite, useSource } from "../core/sources.js";

const FIRST_LISTED = 24;

// Why the model cannot place a word, by keyword.
export const useUnplaced = () => new Map(Object.entries(useSource("words/unplaced", {}, { isSlow: true }).data ?? {}));

// Asks for boxes for the words that the model cannot place: all of them, or those `among` some keywords.
export function Unplaced({ among }) {
  const [limit, setLimit] = useState(FIRST_LISTED);
  const keywords = [...useUnplaced().keys()].filter((keyword) => !among || among.includes(keyword));
  return keywords.length > 0 && html`
    <section class="unplaced" aria-label="Words that need boxes">
      <p>The model cannot tell where ${keywords.length > 1 ? "these words are, so they get" : "this word is, so it gets"} no boxes. Draw a few, in about five pictures.</p>
      <p class="chips">
        ${keywords.slice(0, limit).map((keyword) => (canWrite() ? html`<a class="chip" href=${boxingOf(keyword)}>Draw ${keyword}</a>` : html`<span class="chip">${keyword}</span>`))}
        ${keywords.length > limit && html`<button class="quiet" onClick=${() => setLimit(Infinity)}>Show ${keywords.length - limit} more</button>`}
      </p>
    </section>`;
}
