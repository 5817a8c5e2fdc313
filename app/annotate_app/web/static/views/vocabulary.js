// The vocabulary view: how well each word is known, and tidying the words.

import { html, useMemo, useState } from "../core/drawing.js";
import { go, here, parameters, reviewOf, searchFor, useTitle } from "../core/navigation.js";
import { address } from "../core/requests.js";
import { canWrite, overview, useSource, wordNamed, words } from "../core/sources.js";
import { count, percent, plain } from "../core/text.js";
import { attempt, isBusy, saveAndTell } from "../core/writes.js";
import { Action, Loaded, Message, More, Paged, Section, Share } from "../parts/basics.js";
import { Field } from "../parts/field.js";
import { Mistakes } from "./mistakes.js";
import { Runs } from "./runs.js";

const PAGE = 100;
const FEW = 8;
const COLUMNS = {
  word: ["Word", () => 0],
  examples: ["Examples", (a, b) => b.examples - a.examples],
  reach: ["With suggestions", (a, b) => (b.reach ?? -1) - (a.reach ?? -1)],
  quality: ["Quality", (a, b) => b.needs_more - a.needs_more || (a.quality ?? 0) - (b.quality ?? 0)],
};

export function VocabularyView() {
  useTitle("Vocabulary");
  return html`
    <h1 class="unseen">Vocabulary</h1>
    <div class="columns">
      <div><${Proposals} /><${Words} /></div>
      <div><${Mistakes} /><${Runs} /></div>
    </div>`;
}

// The label names the change for as long as it is not saved, and when it is undone.
function change(action, keyword, more = {}) {
  const label = {
    merge: `Merged “${keyword}” into “${more.to}”.`,
    rename: `Renamed “${keyword}” to “${more.to}”.`,
    search_only: `Kept “${keyword}” for search only.`,
    describe: `Described “${keyword}”.`,
    one_of: `Put “${more.words?.join("”, “")}” in a group.`,
    dismiss: `Dismissed a proposal on “${keyword}”.`,
    undo: `Undid the last change of “${keyword}”.`,
  }[action];
  return saveAndTell("words/changes", { action, keyword, ...more }, label);
}

const makeExclusive = (names) => change("one_of", names[0], { words: names });

function Proposals() {
  const problems = useSource("words/problems", {}, { isSlow: true }).data ?? [];
  const source = useSource("words/proposals", {}, { isSlow: true });
  const [dismissed, setDismissed] = useState([]);
  const isOpen = (keyword) => wordNamed(keyword)?.search_only === false;
  const link = (keyword) => html`<a href=${searchFor(keyword)}>${keyword}</a>`;
  const isGrouped = (names) => wordNamed(names[0] ?? "")?.groups.some((group) => names.every((name) => wordNamed(name)?.groups.includes(group)));
  const proposed = ({ keyword, into, words }) =>
    words.length ? html`Give a picture at most one of ${words.flatMap((name, i) => [i ? ", " : "", link(name)])}`
    : into ? html`Merge ${link(keyword)} into ${link(into)}`
    : html`Keep ${link(keyword)} for search only, and never suggest it`;
  const accept = ({ action, keyword, into, words }) => (words.length ? makeExclusive(words) : change(action, keyword, { to: into }));
  const keyOf = ({ action, keyword, into }) => `${action} ${keyword} ${into}`;
  async function dismiss(one) {
    await change("dismiss", one.keyword, { words: one.into ? [one.into] : one.words });
    setDismissed((keys) => [...keys, keyOf(one)]);
    await source.load();
    setDismissed((keys) => keys.filter((key) => key !== keyOf(one)));
  }
  const row = (one) => html`
    <li key=${keyOf(one)}>
      <span>${proposed(one)} <small>${one.reason}</small></span>
      <${Action} class="quiet" aria-label="Dismiss the proposal on ${one.keyword}" onClick=${() => dismiss(one)}>Dismiss<//>
      <${Action} aria-label="Accept the proposal on ${one.keyword}" onClick=${() => accept(one)}>Accept<//>
    </li>`;
  const draw = (proposals) => {
    // The list is slow to come again, so what has been done is left out here.
    const open = proposals.filter((one) => isOpen(one.keyword) && (!one.into || isOpen(one.into)) && !isGrouped(one.words) && !dismissed.includes(keyOf(one)));
    return html`
      ${problems.map((problem) => html`<p role="note"><${Message} text=${problem} /></p>`)}
      <${Paged} items=${open} first=${FEW}>${(some) => html`<ul class="proposals">${some.map(row)}</ul>`}<//>
      ${!open.length && html`<p class="muted">None: the words look tidy.</p>`}`;
  };
  return html`<${Section} title="Proposals" note="No change touches a photo, and each can be undone."><${Loaded} source=${source} waiting="Comparing the words…">${draw}<//><//>`;
}

function Words() {
  const sort = Object.hasOwn(COLUMNS, parameters().sort) ? parameters().sort : "quality";
  const [typed, setTyped] = useState("");
  const [limit, setLimit] = useState(PAGE);
  const [edited, setEdited] = useState(null);
  const counts = useSource("words/counts", {}, { isSlow: true }).data;
  const sorted = useMemo(() => {
    const reaches = new Map(Object.entries(counts ?? {}));
    const all = words.data.map((word) => ({ ...word, reach: reaches.get(word.keyword) }));
    return all.sort(COLUMNS[sort][1]).map((word) => [plain([word.keyword, ...word.merged].join(" ")), word]);
  }, [words.data, counts, sort]);
  const key = plain(typed.trim());
  const found = sorted.filter(([names]) => names.includes(key)).map(([, word]) => word);
  if (!sorted.length) return html`<${Section} title="Words" note="None yet.">${canWrite() && html`<a href="/review">Teach the first word</a>`}<//>`;
  const note = `${count(sorted.length, "word")}. “Examples” counts the pictures that you gave a word, and “With suggestions” adds those for which it is suggested. Quality says, from 0 to 100, how well a word is found in new photos. It is an estimate where keywords may be missing, and unknown for a word that you taught.`;
  return html`
    <${Section} title="Words" note=${note}>
      ${canWrite() && html`<p class="muted">Is a word missing? See <a href="/review">the pictures that no word explains</a>.</p>`}
      <div class="field"><input type="search" aria-label="Find a word" placeholder="Find a word" value=${typed} onInput=${(event) => setTyped(event.target.value)} /></div>
      <table class="words">
        <thead>
          <tr>
            ${Object.entries(COLUMNS).map(([name, [label]]) => html`
              <th aria-sort=${name === sort ? "other" : null}><button class="quiet" onClick=${() => go(here({ sort: name }), { replace: true })}>${label}</button></th>`)}
            <td />
          </tr>
        </thead>
        <tbody>
          ${found.slice(0, limit).map((word) => html`
            <${Row} key=${word.keyword} word=${word} isEdited=${edited === word.keyword} edit=${(isOn) => setEdited(isOn && word.keyword)} />`)}
        </tbody>
      </table>
      ${!found.length && html`<p class="muted">No word has that in its name.</p>`}
      ${found.length > limit && html`<${More} of=${found.length} onClick=${() => setLimit(limit + PAGE)} />`}
    <//>`;
}

function Row({ word, isEdited, edit }) {
  const { keyword, examples, reach, quality, trained, needs_more, guessed, failed, search_only, threshold, merged, description, groups } = word;
  const flag = search_only ? "never suggested" : failed ? "not suggested" : guessed ? "no better than guessing" : needs_more && "needs more";
  return html`
    <tr>
      <td>
        <a href=${searchFor(keyword)}>${keyword}</a> ${merged.length > 0 && html`<small>with ${merged.join(", ")}</small>`}
        ${threshold !== null && html`<small> from ${percent(threshold)}</small>`} ${flag && html`<span class="flag">${flag}</span>`}
        ${groups.length > 0 && html`<small> one of group ${groups.join(", ")}</small>`}
        ${description && html`<br /><small>“${description}”</small>`}
      </td>
      <td class="number">${examples.toLocaleString()}</td>
      <td class="reach">${reach?.toLocaleString()}</td>
      <td>${quality !== null ? html`<${Share} of=${quality} />` : !search_only && html`<small>${trained ? "unknown" : "not trained"}</small>`}</td>
      <td>
        ${canWrite() && html`
          ${!search_only && html`<a href=${reviewOf(keyword)} aria-label="Review ${keyword}">Review</a>`}
          <button class="quiet" aria-label="Edit ${keyword}" aria-expanded=${isEdited} onClick=${() => edit(!isEdited)}>Edit</button>`}
      </td>
    </tr>
    ${isEdited && html`<tr><td colspan="5" class="editor"><${Editor} word=${word} /></td></tr>`}`;
}

function Editor({ word: { keyword, search_only, trained, description } }) {
  const [typed, setTyped] = useState("");
  const [text, setText] = useState(description ?? "");
  function describe(event) {
    event.preventDefault();
    attempt(() => change("describe", keyword, { description: text }));
  }
  const otherNamed = (name) => words.data.find((word) => word.keyword !== keyword && word.keyword.toLowerCase() === name.toLowerCase());
  const renameOrMerge = (name) => change(otherNamed(name) ? "merge" : "rename", keyword, { to: name });
  const to = typed.trim();
  const other = otherNamed(to);
  return html`
    <${Field} label="A new name, or a word to merge into" value=${typed} onInput=${setTyped} onSubmit=${(name) => isBusy() || renameOrMerge(name)} onlyCompletes>
      <${Action} disabled=${!to} onClick=${() => renameOrMerge(to)}>${other ? "Merge" : "Rename"}<//>
      ${other && html`<${Action} title="A picture gets at most one of the two" onClick=${() => makeExclusive([keyword, other.keyword])}>Never together<//>`}
    <//>
    ${overview.data.has_language && html`
      <form class="field" onSubmit=${describe}>
        <input aria-label="What ${keyword} looks like" placeholder="What it looks like, in a sentence" maxlength="300" value=${text} onInput=${(event) => setText(event.target.value)} />
        <button disabled=${text.trim() === (description ?? "")}>Describe</button>
      </form>`}
    <p class="actions">
      ${!search_only && html`<${Action} title="You can still search for it" onClick=${() => change("search_only", keyword)}>Never suggest<//>`}
      <${Action} onClick=${() => change("undo", keyword)}>Undo its last change<//>
      ${trained && html`<a href=${address("/check", { word: keyword })}>Spot check</a>`}
    </p>`;
}
