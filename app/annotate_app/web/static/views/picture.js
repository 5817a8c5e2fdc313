// One stored picture, over whatever view opened it: its words, their regions, and the reasons.

import { html, useEffect, useRef, useState } from "../core/drawing.js";
import { focusTile, tileOf, useKeys } from "../core/keyboard.js";
import { go, here, leave, parameters, reviewOf } from "../core/navigation.js";
import { address, request, thumbnail } from "../core/requests.js";
import { canWrite, overview, useSource, wordNamed } from "../core/sources.js";
import { attempt, decideAndTell, isBusy, tell } from "../core/writes.js";
import { Editor } from "../editor/editor.js";
import { Action, Dialog, Loaded, Tile } from "../parts/basics.js";
import { Field } from "../parts/field.js";
import { RegionsSwitch, Stage, WordList, WordRow, isPlausible, useLight } from "../parts/stage.js";
import { Moments, Player } from "../parts/video.js";
import { Unplaced } from "../parts/unplaced.js";
import { Listing } from "./listing.js";

const inView = () => [...new Set([...document.querySelectorAll("main [data-picture]")].map((tile) => tile.dataset.picture))];

export function PictureDialog({ picture }) {
  // Where the view lists the picture, or the last one that it did list.
  const place = useRef(null);
  const last = useRef();
  last.current = picture;
  const locate = () => inView().includes(last.current) && (place.current = inView().indexOf(last.current));
  useEffect(() => void locate());
  // From a copied address, the picture may be far beyond the hits that are listed at first.
  const reached = useRef();
  useEffect(() => void (place.current === null && (reached.current = Listing.shown?.reach(picture))), []);
  useEffect(() => () => queueMicrotask(() => focusTile(tileOf(last.current))), []);

  async function step(by) {
    await reached.current;
    const from = parameters().picture;
    const at = inView().indexOf(from);
    if (at < 0 && place.current === null) return tell("This picture is not among those listed, so none comes before or after it.");
    // A picture that has left the view has left its place to the next.
    const to = at < 0 ? place.current + Math.min(by, 0) : at + by;
    if (to >= inView().length) await Listing.shown?.more();
    if (parameters().picture !== from) return;
    if (inView()[to]) go(here({ picture: inView()[to] }), { replace: true });
    else tell(`That is the ${by < 0 ? "first" : "last"} picture.`);
  }

  useKeys({ arrowleft: () => step(-1), arrowright: () => step(1) }, { inDialog: true });
  return html`
    <${Dialog} onClose=${() => leave(here({ picture: null, draw: null }))}>
      <${parameters().draw && canWrite() ? Editor : Picture} key=${picture} picture=${picture} step=${step} />
      <${Steps} step=${step} />
    <//>`;
}

export const Steps = ({ step }) => html`
  <div class="steps" data-repeats>
    <button aria-label="Previous picture" onClick=${() => attempt(() => step(-1))}>‹</button>
    <button aria-label="Next picture" onClick=${() => attempt(() => step(1))}>›</button>
  </div>`;

async function heatOf(picture, word) {
  const png = await (await request(address(`pictures/${picture}/region`, { word }))).blob();
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.readAsDataURL(png);
  });
}

function Picture({ picture }) {
  const facts = useSource(`pictures/${picture}`);
  const layout = useSource(overview.data.has_regions && `pictures/${picture}/regions`, {}, { isSlow: true });
  const light = useLight(layout.data, (word) => heatOf(picture, word));
  const draw = () => canWrite() && go(here({ draw: 1 }), { replace: true });
  useKeys({ b: draw }, { inDialog: true });
  if (!facts.data) return html`<div class="notice"><${Loaded} source=${facts} /></div>`;
  const { image, path, width, height, taken, camera, rating, title, caption, time, moments } = facts.data;
  const details = [`${width} × ${height}`, taken, camera, rating > 0 && "★".repeat(rating)].filter(Boolean);
  return html`
    <${Stage} src="/api/pictures/${picture}/large" preview=${thumbnail(picture)} alt=${image} width=${width} height=${height} light=${light}
      player=${time !== null && html`<${Player} picture=${picture} time=${time} image=${image} />`} />
    <aside>
      <h2 title=${path}>${image}</h2>
      ${[title, caption].filter(Boolean).map((text) => html`<p>${text}</p>`)}
      <p class="muted">${details.join(" · ")} · <a href=${address("/", { like: picture })}>More like this</a></p>
      ${moments.length > 1 && html`<${Moments} moments=${moments} picture=${picture} />`}
      ${canWrite() && html`<p class="switch"><button title="Key: B" onClick=${draw}>Draw boxes</button></p>`}
      ${overview.data.has_regions && html`<${RegionsSwitch} light=${light} />`}
      <${Words} facts=${facts.data} light=${light} />
      <${Unplaced} among=${[...facts.data.human, ...facts.data.suggested].map(({ keyword }) => keyword)} />
    </aside>`;
}

function Words({ facts: { picture, human, suggested, rejected, shortlists, moments }, light }) {
  const [typed, setTyped] = useState("");
  const inReview = useSource(location.pathname === "/review" && parameters().word && "answers", { word: parameters().word, picture }).data;
  const inFile = [...new Set(useSource(rejected.length > 0 && "corrections", { picture }).data?.map((one) => one.keyword))];

  function settle(keyword, present, seen) {
    const text = present === null ? `“${keyword}” is open again.` : `${present ? "Gave" : "Refused"} “${keyword}”.`;
    const link = present && !inReview && !wordNamed(keyword)?.trained && { href: reviewOf(keyword), text: "Find more like it" };
    // Here the whole video is in view, so a no holds for all its frames. A yes holds for this one.
    const others = present ? [] : moments.filter((one) => one.picture !== picture).map((one) => ({ picture: one.picture, keyword, present }));
    return decideAndTell(text, [{ picture, keyword, present, ...seen }, ...others], link);
  }

  async function add(keyword) {
    if (isBusy()) return;
    await settle(keyword, true);
    setTyped((now) => (now.trim() === keyword ? "" : now));
  }

  const button = (sign, label, keyword, present, saw) => html`
    <${Action} class="icon" aria-label="${label} ${keyword}" title=${label} onClick=${() => settle(keyword, present, { saw })}>${sign}<//>`;
  const row = (word, ...buttons) => html`
    <${WordRow} key=${word.keyword} word=${word} light=${light}><${Reasons} picture=${picture} keyword=${word.keyword}>${buttons}<//><//>`;
  // A group needs no choice once the picture has exactly one of its words.
  const choices = shortlists.filter((words) => words.length && words.filter((word) => word.present).length !== 1);
  const isOffered = ({ keyword }) => choices.some((words) => words.some((word) => word.keyword === keyword));
  return html`
    ${inReview && !(picture in inReview.present) && html`
      <p class="actions asked">
        <span class="grow">Does it show <strong>${inReview.keyword}</strong>?</span>
        ${[true, false].map((present) => html`<${Action} onClick=${() => settle(inReview.keyword, present, { saw: null })}>${present ? "Yes" : "No"}<//>`)}
      </p>`}
    ${canWrite() && html`<${Field} label="Add a keyword" value=${typed} onInput=${setTyped} onSubmit=${add}><button aria-disabled=${isBusy()}>Add</button><//>`}
    <${WordList} title="Your keywords" otherwise="None yet.">
      ${human.map((word) => row(word, button("×", "Reject", word.keyword, false, true)))}
    <//>
    ${choices.map((words) => html`
      <${WordList} title=${words[0].present ? "It has two words that exclude each other. Pick one" : "Pick one"}>
        ${words.map((word) => row(word, button("✓", "Pick", word.keyword, true, word.present), button("×", "Reject", word.keyword, false, word.present)))}
      <//>`)}
    <${WordList} title="Suggestions" note="The percentage is how likely the word is to be right. ✓ adds it, and × rejects it." otherwise=${choices.length ? "No others." : "None."}>
      ${suggested.filter((word) => isPlausible(word) && !isOffered(word)).map((word) => row(word, button("✓", "Accept", word.keyword, true, null), button("×", "Reject", word.keyword, false, null)))}
    <//>
    ${rejected.length > 0 && html`
      <${WordList} title="Rejected" note=${inFile.length > 0 && html`Your photo program still shows ${inFile.join(", ")}. <a href="/export">See what to remove there</a>`}>
        ${rejected.map((keyword) => html`
          <li class="word" key=${keyword}><s class="name">${keyword}</s>${button("↶", "Withdraw the rejection of", keyword, null, false)}</li>`)}
      <//>`}`;
}

// `children` go between the button and what it opens.
function Reasons({ picture, keyword, children }) {
  const [isOpen, setOpen] = useState(false);
  const examples = useSource(isOpen && `pictures/${picture}/why`, { word: keyword }, { isSlow: true });
  const draw = (found) => html`
    <small>${found.length ? "The most similar pictures that people gave this word:" : "No other picture has this word."}</small>
    ${found.map((one) => html`<${Tile} picture=${one.picture} image=${one.image} />`)}`;
  return html`
    ${wordNamed(keyword)?.trained && html`<button class="quiet" aria-label="Why ${keyword}?" aria-expanded=${isOpen} onClick=${() => setOpen(!isOpen)}>Why?</button>`}
    ${children}
    ${isOpen && html`<div class="examples"><${Loaded} source=${examples}>${draw}<//></div>`}`;
}
