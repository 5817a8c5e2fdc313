// The review view: batches of questions about one word.

import { html, useEffect, useMemo, useRef, useState } from "../core/drawing.js";
import { gridKeys, useKeys } from "../core/keyboard.js";
import { go, here, parameters, reviewOf, searchFor, useTitle } from "../core/navigation.js";
import { thumbnail } from "../core/requests.js";
import { canWrite, useSource, useWatch, words } from "../core/sources.js";
import { count, percent, term } from "../core/text.js";
import { toUndo, undo } from "../core/writes.js";
import { Action, Failure, Keys, Notice, Tile } from "../parts/basics.js";
import { Field } from "../parts/field.js";
import { Unplaced } from "../parts/unplaced.js";
import { Asking, Boxing } from "./boxing.js";
import { Lesson } from "./lesson.js";
import { Unexplained } from "./unexplained.js";

const KEYS = { Y: "yes", N: "no", Space: "select", A: "select all", R: "no to the rest", M: "more", U: "undo", Enter: "look" };
const ENOUGH = 6;

export function ReviewView() {
  const { word, ask, q, like } = parameters();
  useTitle(word ? `Review ${word}` : "Review");
  if (!canWrite()) return html`<${Notice} title="Read-only">This server takes no decisions.<//>`;
  const search = (q || like) && { q, like };
  if (!word) return html`<${Chooser} search=${search} />`;
  return html`
    <${Asking} word=${word} isBoxes=${ask === "boxes"} />
    <${ask === "boxes" ? Boxing : Review} key=${word} word=${word} search=${search} />`;
}

function Chooser({ search }) {
  const [typed, setTyped] = useState(search?.q?.replaceAll('"', "") ?? "");
  const node = useRef();
  useEffect(() => {
    const field = node.current.querySelector("input");
    field.focus();
    field.select();
  }, []);
  const weakest = words.data.filter((word) => !word.search_only).sort((a, b) => b.needs_more - a.needs_more || (a.quality ?? 0) - (b.quality ?? 0));
  return html`
    <div class="narrow" ref=${node}>
      <h1>${search ? "What is the word for this search?" : "Teach a word"}</h1>
      <p class="muted">Say yes or no to a few pictures. You are shown those from which annotate can learn most.</p>
      <${Field} label="A new word, or a known one" value=${typed} onInput=${setTyped} onSubmit=${(word) => go(here({ word }))}><button>Start</button><//>
      ${!search && html`<${Unplaced} />`}
      ${!search && weakest.length > 0 && html`
        <h2 class="minor">The words that most need examples</h2>
        <p class="chips">
          ${weakest.slice(0, 24).map(({ keyword, examples }) => html`<a class="chip" title=${count(examples, "example")} href=${reviewOf(keyword)}>${keyword} <small>${examples.toLocaleString()}</small></a>`)}
        </p>`}
    </div>
    ${!search && html`<${Unexplained} />`}`;
}

function Review({ word, search }) {
  const lesson = useMemo(() => new Lesson(word, search), []);
  const [error, setError] = useState();
  const start = () => (setError(null), lesson.more().catch(setError));
  useEffect(() => void start(), []);
  useWatch(lesson.answers);
  if (lesson.batch) return html`<${Questions} lesson=${lesson} />`;
  return error ? html`<${Failure} error=${error} retry=${start} />` : html`<p class="muted waiting">Choosing the pictures…</p>`;
}

function Questions({ lesson }) {
  const grid = useRef();
  const { batch, selected, isChanging, word } = lesson;
  const { examples, rejected } = lesson.answers.data;
  const [nWouldGet] = Object.values(useSource("words/counts", { word }, { isSlow: true }).data ?? {});
  const focused = () => [document.activeElement.closest(".questions .tile")?.dataset.picture].filter(Boolean);
  const targets = () => (selected.size ? [...selected] : focused());
  useKeys({
    ...gridKeys(grid),
    y: () => lesson.answer(targets(), true),
    n: () => lesson.answer(targets(), false),
    r: () => lesson.rejectRest(),
    m: () => lesson.more(),
    a: () => lesson.select(lesson.open, true),
    " ": () => lesson.select(focused(), !selected.has(focused()[0])),
    escape: () => lesson.select([...selected], false),
    enter: () => focused().forEach((picture) => go(here({ picture }))),
  });
  const button = (label, isOn, action, name) => html`<${Action} queues class=${name} disabled=${isChanging || !isOn} onClick=${action}>${label}<//>`;
  const n = selected.size ? ` (${selected.size})` : "";
  return html`
    <div class="toolbar sticky">
      <div class="grow">
        <h1>${batch.isFirst ? "Pick a few that show " : "Which show "}<em>${word}</em>${!batch.isFirst && "?"}</h1>
        <p class="muted" role="status">${count(examples, "example")} · ${rejected.toLocaleString()} rejected</p>
        <p class="muted reach">${nWouldGet !== undefined && `With suggestions, it is on ${count(nWouldGet, "picture")}. `}${!batch.isFirst && "A percentage is how likely a picture is to show it."}</p>
        <p class="muted">${examples < ENOUGH ? `About ${ENOUGH} examples make a start.` : html`Go on, <a href="/review">teach another word</a>, or press Train.`}</p>
      </div>
      <div class="actions">
        ${button(`Yes${n}`, n, () => lesson.answer([...selected], true), n && "primary")}
        ${button(`No${n}`, n, () => lesson.answer([...selected], false))}
        ${button("No to the rest", lesson.isSeen && lesson.rest.length, () => lesson.rejectRest())}
        ${button("Undo", toUndo(), () => undo())}
        ${button(batch.isFirst && examples ? "Find similar ones" : "More pictures", true, () => lesson.more(), !n && examples ? "primary" : "")}
      </div>
    </div>
    <div class="grid questions ${batch.isFirst ? "small" : ""}" role="group" aria-label="Questions" aria-busy=${isChanging} ref=${grid}>
      ${batch.hits.map((hit) => html`<${Question} key=${hit.picture} hit=${hit} lesson=${lesson} />`)}
      ${!batch.hits.length && html`<${Notice} title="Nothing left to ask">Every picture is settled or skipped for this word.<//>`}
    </div>
    <${Keys} of=${KEYS} />
    ${examples > 0 && html`<${Best} word=${word} />`}`;
}

function Question({ hit: { picture, image, score }, lesson }) {
  const answer = { true: "yes", false: "no" }[lesson.answerOn(picture)];
  const [isSelected, isPending] = [lesson.selected.has(picture), lesson.isPending(picture)];
  const button = (label, sign, present) => html`
    <${Action} queues class=${label.toLowerCase()} tabindex="-1" aria-label=${label} disabled=${lesson.isChanging} onClick=${() => lesson.answer([picture], present)}>${sign}<//>`;
  return html`
    <div class="tile ${isSelected ? "selected" : ""}" tabindex="0" role="group" title=${image} data-picture=${picture}
      data-answer=${isPending ? null : answer} data-pending=${isPending ? (answer ?? "open") : null}
      aria-label=${[image, answer, isPending && "not saved yet", isSelected && "selected"].filter(Boolean).join(", ")}>
      <img src=${thumbnail(picture)} alt="" onClick=${() => lesson.isChanging || lesson.select([picture], !isSelected)} />
      ${isPending && html`<span class="badge">Saving${answer && ` “${answer}”`}…</span>`}
      ${!lesson.batch.isFirst && !answer && !isPending && html`<span class="badge">${percent(score)}</span>`}
      <a class="look" tabindex="-1" href=${here({ picture })} aria-label="Look closer">⤢</a>
      <div class="answers">${button("Yes", "✓", true)}${button("No", "×", false)}</div>
    </div>`;
}

function Best({ word }) {
  const hits = useSource("search", { q: term(word), origin: "suggested", limit: 8 }, { isSlow: true }).data ?? [];
  return html`
    <section class="best" aria-label="Best matches now">
      <h2 class="minor">Best matches now · <a href=${searchFor(word)}>see all</a></h2>
      <div class="grid small">${hits.map(({ picture, image, path }) => html`<${Tile} key=${path} picture=${picture} image=${image} />`)}</div>
    </section>`;
}
