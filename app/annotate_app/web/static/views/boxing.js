// Review by drawing: the pictures where a box for one word would help most.

import { html, useEffect, useRef, useState } from "../core/drawing.js";
import { gridKeys, useKeys } from "../core/keyboard.js";
import { boxingOf, here, reviewOf } from "../core/navigation.js";
import { get, thumbnail } from "../core/requests.js";
import { overview, useSource } from "../core/sources.js";
import { count, sentence } from "../core/text.js";
import { Failure, Notice } from "../parts/basics.js";
import { Train } from "../parts/jobs.js";
import { useUnplaced } from "../parts/unplaced.js";

const BATCH = 12;
const MOST_SKIPPED = 192;

// The two ways to review a word.
export const Asking = ({ word, isBoxes }) => html`
  <nav class="segments asking" aria-label="What to answer with">
    <a href=${reviewOf(word)} aria-current=${isBoxes ? null : "true"}>Yes or no</a>
    <a href=${boxingOf(word)} aria-current=${isBoxes ? "true" : null}>Boxes</a>
  </nav>`;

// The batch stays as it is while it is drawn on, so that "next picture" means what it did before.
export function Boxing({ word }) {
  const grid = useRef();
  const [skip, setSkip] = useState([]);
  const [{ hits, error }, setBatch] = useState({});
  const ask = () => void (setBatch({}), get("shapes/questions", { word, limit: BATCH, skip }).then((hits) => setBatch({ hits }), (error) => setBatch({ error })));
  useEffect(ask, [skip]);
  const shown = hits?.map((hit) => hit.picture) ?? [];
  const drawn = useSource("shapes/count", { word, picture: shown }, { keepsLast: true }).data;
  const problem = useUnplaced().get(drawn?.keyword);
  const more = () => hits && setSkip([...skip, ...shown].slice(-MOST_SKIPPED));
  useKeys({ ...gridKeys(grid), m: more });
  return html`
    <div class="toolbar">
      <div class="grow">
        <h1>Where is <em>${drawn?.keyword ?? word}</em>?</h1>
        <p class="muted" role="status">${drawn?.shapes ? `${count(drawn.shapes, "box", "boxes")} in ${count(drawn.pictures, "picture")}` : drawn && "No boxes yet"}</p>
        <p class="muted">A box would help most in these pictures. Open one and draw: about five pictures make a start.</p>
      </div>
      <button aria-disabled=${!hits} onClick=${more}>More pictures</button>
    </div>
    ${problem && html`<p class="toolbar warning">${sentence(problem)}</p>`}
    ${!overview.data.model && drawn?.shapes > 0 && html`<p class="toolbar">The model suggests boxes once it has been trained for the first time. <${Train} /></p>`}
    ${error ? html`<${Failure} error=${error} retry=${ask} />` : !hits && html`<p class="muted waiting">Choosing the pictures…</p>`}
    <div class="grid" ref=${grid}>
      ${hits?.map(({ picture, image }) => html`
        <div class="tile" key=${picture} title=${image} data-picture=${picture}>
          <a href=${here({ picture, draw: 1 })}><img src=${thumbnail(picture)} alt="Draw on ${image}" /></a>
          ${drawn?.by_picture[picture] > 0 && html`<span class="badge human">${count(drawn.by_picture[picture], "box", "boxes")}</span>`}
        </div>`)}
      ${hits?.length === 0 && html`<${Notice} title="Nothing left to ask">Every likely picture has boxes for this word, or was skipped.<//>`}
    </div>`;
}
