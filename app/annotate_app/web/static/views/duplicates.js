// Copies and bursts, with the keywords that only some of them have.

import { html, useState } from "../core/drawing.js";
import { useTitle } from "../core/navigation.js";
import { useSource } from "../core/sources.js";
import { count } from "../core/text.js";
import { decideAndTell } from "../core/writes.js";
import { Action, Loaded, Notice, Tile } from "../parts/basics.js";

const PAGE = 30;
const KINDS = { exact: "exact copies", resized: "copies, resized or saved again", burst: "very similar shots" };

export function DuplicatesView() {
  useTitle("Duplicates");
  const source = useSource("duplicates");
  const [limit, setLimit] = useState(PAGE);
  const draw = (groups) => groups.length === 0 ? html`<${Notice} title="None">No two pictures are copies, or of one burst.<//>` : html`
    <p class="muted">${count(groups.length, "group")}. The largest file of each comes first. Nothing here deletes a file.</p>
    <div class="groups">${groups.slice(0, limit).map((group) => html`<${Group} key=${group.images[0]} ...${group} />`)}</div>
    ${groups.length > limit && html`<button class="more" onClick=${() => setLimit(limit + PAGE)}>Show more</button>`}`;
  return html`<h1>Duplicates</h1><${Loaded} source=${source} waiting="Comparing all pictures. In a large collection that takes minutes…">${draw}<//>`;
}

function Group({ images, pictures, kind, conflicts, missing }) {
  const settle = (keywords, present) => decideAndTell(
    `${present ? "Gave" : "Refused"} “${keywords.join("”, “")}” ${present ? "to" : "for"} the group of ${images[0]}.`,
    keywords.flatMap((keyword) => [...new Set(pictures)].map((picture) => ({ picture, keyword, present }))),
  );
  const [withKeywords] = Object.values(missing);
  const bare = withKeywords && images.filter((image) => !withKeywords.includes(image));
  return html`
    <article tabindex="-1">
      <h2 class="minor">${images.length} ${KINDS[kind]}</h2>
      <div class="files">
        ${images.map((image, i) => html`<figure><${Tile} picture=${pictures[i]} image=${image} /><figcaption>${image}</figcaption></figure>`)}
      </div>
      ${bare && html`
        <p class="actions">
          <span class="grow"><strong>${Object.keys(missing).join(", ")}</strong> <small>${bare.join(", ")} ${bare.length > 1 ? "have" : "has"} no keywords</small></span>
          <${Action} onClick=${() => settle(Object.keys(missing), true)}>Copy keywords to all<//>
        </p>`}
      ${Object.entries(conflicts).map(([keyword, having]) => html`
        <p class="actions" key=${keyword}>
          <span class="grow"><strong>${keyword}</strong> <small>is only on ${having.join(", ")}</small></span>
          <${Action} aria-label="Give ${keyword} to all" onClick=${() => settle([keyword], true)}>All<//>
          <${Action} aria-label="Give ${keyword} to none" onClick=${() => settle([keyword], false)}>None<//>
        </p>`)}
    </article>`;
}
