// Human keywords that the model doubts.

import { html, useState } from "../core/drawing.js";
import { useSource } from "../core/sources.js";
import { count, percent } from "../core/text.js";
import { decideAndTell } from "../core/writes.js";
import { Action, Loaded, Section, Tile } from "../parts/basics.js";

const PAGE = 12;
const MOST = 1000;

export function Mistakes() {
  const [limit, setLimit] = useState(PAGE);
  const doubts = useSource("doubts", { limit }, { keepsLast: true });
  const total = useSource("doubts/count").data;
  const unchecked = Object.keys(useSource("doubts/unchecked", {}, { isSlow: true }).data ?? {});
  const draw = (found) => html`
    <p class="muted" role="status">
      ${found.length ? `${found.length} of ${(total ?? found.length).toLocaleString()}, where your keywords differ most from what annotate sees. A percentage is how likely the picture is to show the word.` : "No keyword looks wrong or missing."}
    </p>
    <div class="doubts">${found.map((doubt) => html`<${Doubt} key="${doubt.picture} ${doubt.keyword}" ...${doubt} />`)}</div>
    ${total > limit && limit < MOST && html`<button class="more" onClick=${() => setLimit(Math.min(limit + 2 * PAGE, MOST))}>Show more</button>`}`;
  return html`
    <${Section} title="Probable mistakes">
      <${Loaded} source=${doubts}>${draw}<//>
      ${unchecked.length > 0 && html`
        <details class="muted"><summary>${count(unchecked.length, "word")} could not be checked</summary>${unchecked.join(", ")}</details>`}
    <//>`;
}

function Doubt({ picture, image, keyword, problem, score }) {
  const isWrong = problem === "wrong";
  // A missing word may also be one that a table has a 0 for, which the card does not show.
  const seen = isWrong ? { saw: true } : {};
  const button = (label, present, done) => html`
    <${Action} onClick=${() => decideAndTell(`${done} “${keyword}”.`, [{ picture, keyword, present, ...seen }])}>${label}<//>`;
  return html`
    <article>
      <${Tile} picture=${picture} image=${image}><span class="badge">${percent(score)}</span><//>
      <p><strong>${keyword}</strong> ${isWrong ? "looks wrong" : "seems missing"}</p>
      <div class="actions">
        ${isWrong ? [button("Keep", true, "Kept"), button("Remove", false, "Removed")] : [button("Add", true, "Added"), button("Leave out", false, "Left out")]}
      </div>
    </article>`;
}
