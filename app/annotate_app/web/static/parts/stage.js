// A picture with its regions and boxes, and the rows of words that light one region each.

import { html, useEffect, useState } from "../core/drawing.js";
import { searchFor } from "../core/navigation.js";
import { count } from "../core/text.js";
import { attempt } from "../core/writes.js";
import { Share } from "./basics.js";

// If a word has more boxes than this, their labels would hide the picture.
const MOST_LABELS = 5;
export const COLOURS = ["#ffd23f", "#4cc9f0", "#ff7aa2", "#7bf1a8", "#ff9f45", "#c3a6ff", "#f4f4f4", "#b8e62e", "#5eead4", "#ffb4a2"];

// Which word is lit: the one pointed at, or else the one that was tapped. `heatOf` gives its PNG's data URL.
export function useLight(layout, heatOf) {
  const [pointed, point] = useState(null);
  const [pinned, pin] = useState(null);
  const [lit, setLit] = useState(null);
  const [showsAll, setShowsAll] = useState(() => !localStorage.getItem("hides regions"));
  const word = pointed ?? pinned;
  useEffect(() => {
    let isWanted = true;
    // The picture dims only once the region is at hand.
    if (word) attempt(async () => heatOf(word).then((heat) => isWanted && setLit({ word, heat })));
    return () => ((isWanted = false), setLit(null));
  }, [word]);
  const drawn = [...new Set([...Object.keys(layout?.masks ?? {}), ...(layout?.boxes ?? []).map(({ keyword }) => keyword)])];
  const colourOf = (keyword) => drawn.includes(keyword) && COLOURS[drawn.indexOf(keyword) % COLOURS.length];
  const showAll = (shows) => (localStorage.setItem("hides regions", shows ? "" : "yes"), setShowsAll(shows));
  return { layout, lit, point, pinned, pin, colourOf, showsAll, showAll };
}

const nBoxes = (layout, word) => layout?.boxes.filter(({ keyword }) => keyword === word).length ?? 0;

// `preview` stands in while `src` loads. A video's `player` lies over the picture, under its regions.
export function Stage({ src, preview = src, alt, width, height, light, player, children }) {
  const { layout, lit, colourOf, showsAll } = light;
  const masks = showsAll && !lit ? Object.entries(layout?.masks ?? {}) : [];
  const boxes = (layout?.boxes ?? []).filter(({ keyword }) => showsAll && (!lit || lit.word === keyword));
  const place = ([x, y, across, down]) => ({ left: `${(100 * x) / width}%`, top: `${(100 * y) / height}%`, width: `${(100 * across) / width}%`, height: `${(100 * down) / height}%` });
  return html`
    <figure class="stage" data-word=${lit?.word}>
      <div class="frame" style=${{ "--ratio": String(width / height) }}>
        <div class="photo"><img src=${preview} alt="" /><img src=${src} alt=${alt} /></div>
        ${player}
        ${lit && html`<div class="lit" style=${{ maskImage: `url("${lit.heat}")` }}><img src=${preview} alt="" /><img src=${src} alt="" /></div>`}
        ${masks.map(([keyword, mask]) => html`<div class="tint" style=${{ background: colourOf(keyword), maskImage: `url("${mask}")` }} />`)}
        ${boxes.map(({ keyword, box }) => html`
          <div class="box" style=${{ ...place(box), "--colour": colourOf(keyword) }}>
            ${nBoxes(layout, keyword) <= MOST_LABELS && html`<span>${keyword}</span>`}
          </div>`)}
      </div>
      ${children}
    </figure>`;
}

export const RegionsSwitch = ({ light }) => html`
  <p class="switch">
    <label><input type="checkbox" checked=${light.showsAll} onChange=${(event) => light.showAll(event.target.checked)} /> Regions and boxes</label>
    <small>Point at a word, or tap it, to see where it is in the picture.</small>
  </p>`;

// The server names a few words for every picture, however unlikely they are.
export const isPlausible = ({ score }) => score >= 0.05;

export function WordRow({ word: { keyword, score, has_region }, light, children }) {
  const n = nBoxes(light.layout, keyword);
  const isPinned = light.pinned === keyword;
  const point = (word) => (event) => has_region && event.pointerType !== "touch" && light.point(word);
  // A row that goes from under the pointer gets no event for it.
  useEffect(() => () => [light.point, light.pin].forEach((set) => set((word) => (word === keyword ? null : word))), []);
  return html`
    <li class="word" onPointerEnter=${point(keyword)} onPointerLeave=${point(null)}>
      ${has_region
        ? html`
          <button class="name" data-repeats aria-pressed=${isPinned} onClick=${() => light.pin(isPinned ? null : keyword)}>
            <span class="swatch" style=${{ background: light.colourOf(keyword) || "none" }} />${keyword}
          </button>`
        : html`<span class="name">${keyword}</span>`}
      ${n > 0 && html`<small class="tally">${count(n, "box", "boxes")}</small>`}
      ${score !== undefined && html`<${Share} of=${score} />`}
      <a class="find" href=${searchFor(keyword)} aria-label="Search for ${keyword}">Find</a>
      ${children}
    </li>`;
}

export const WordList = ({ title, note, otherwise, children }) => html`
  <section aria-label=${title} tabindex="-1">
    <h3>${title}</h3>
    ${children.length ? html`${note && html`<small>${note}</small>`}<ul>${children}</ul>` : html`<p class="muted">${otherwise}</p>`}
  </section>`;
