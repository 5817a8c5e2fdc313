// Groups of similar pictures that no word explains. Naming one starts teaching that word.

import { html, useState } from "../core/drawing.js";
import { go } from "../core/navigation.js";
import { address } from "../core/requests.js";
import { useSource, words } from "../core/sources.js";
import { count } from "../core/text.js";
import { Loaded, Paged, Tile } from "../parts/basics.js";
import { Field } from "../parts/field.js";

const FIRST_GROUPS = 12;
const PICTURES_SHOWN = 6;

export function Unexplained() {
  const source = useSource("words/unexplained", {}, { isSlow: true });
  const none = words.data.length ? "None: each group of similar pictures has a word." : "None: too few of the pictures are alike.";
  const draw = (groups) => html`
    <p class="muted">${groups.length ? `${count(groups.length, "group")} of similar pictures, the largest first. Name one, and then pick the pictures that show it.` : none}</p>
    <${Paged} items=${groups} first=${FIRST_GROUPS}>${(some) => html`<div class="groups">${some.map((group) => html`<${Group} key=${group.pictures[0]} ...${group} />`)}</div>`}<//>`;
  return html`
    <section class="unexplained" aria-label="Pictures that no word explains">
      <h2>Pictures that no word explains</h2>
      <${Loaded} source=${source} waiting="Grouping the pictures…">${draw}<//>
    </section>`;
}

function Group({ size, is_estimate, keywords, images, pictures }) {
  const [typed, setTyped] = useState("");
  const like = pictures[0];
  return html`
    <article>
      <h3>
        <a href=${address("/", { like })}>${is_estimate && "About "}${count(is_estimate ? Number(size.toPrecision(2)) : size, "picture")}</a>
        ${keywords.length > 0 && ` · most have ${keywords.join(", ")}`}
      </h3>
      <div class="grid">${pictures.slice(0, PICTURES_SHOWN).map((picture, i) => html`<${Tile} picture=${picture} image=${images[i]} />`)}</div>
      <${Field} label="What do these show?" value=${typed} onInput=${setTyped} onSubmit=${(word) => go(address("/review", { word, like }))}><button>Teach</button><//>
    </article>`;
}
