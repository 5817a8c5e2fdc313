// The search view: a query, and a grid that grows as it is scrolled.

import { html, useEffect, useMemo, useRef, useState } from "../core/drawing.js";
import { gridKeys, useKeys } from "../core/keyboard.js";
import { go, here, parameters, searchFor, useTitle } from "../core/navigation.js";
import { address } from "../core/requests.js";
import { canWrite, overview, pulse, useSource, wordNamed, words } from "../core/sources.js";
import { clock, count, percent } from "../core/text.js";
import { decideAndTell } from "../core/writes.js";
import { Action, Failure, Notice, Tile } from "../parts/basics.js";
import { Field } from "../parts/field.js";
import { Filters, LikeChip, countFilters, filterTerms } from "./filters.js";
import { Listing } from "./listing.js";

const STARTERS = 12;
const SCORES_AT_ONCE = 150;
const MOST_SELECTED = 500;
const EXAMPLES = ["people at a table", "a red vehicle", "an animal outdoors"];

export function SearchView() {
  const { q = "", like, origin, collapse, all } = parameters();
  const whole = [...filterTerms(), q].join(" ").trim();
  // Only a search is collapsed, and all files lie in some folder.
  const query = { q: whole || (collapse && !like ? "folder:/" : ""), like, origin, collapse };
  const [typed, setTyped] = useState(q);
  const [tries, setTries] = useState(0);
  const [showsFilters, setShowsFilters] = useState(() => innerWidth > 800 || countFilters() > 0);
  useEffect(() => setTyped(q), [q]);
  useTitle(q);
  const submit = (text) => (text === q ? setTries(tries + 1) : go(here({ q: text, all: null })));
  const key = [address("", query), overview.data.model, overview.data.images, tries].join(" ");
  return html`
    <h1 class="unseen">Search</h1>
    <div class="toolbar" role="search">
      <${Field} label="Search ${count(overview.data.images, "picture")}" value=${typed} onInput=${setTyped} onSubmit=${submit} isQuery>
        <button>Search</button>
      <//>
      ${like && html`<${LikeChip} picture=${like} />`}
      <button class="quiet" aria-expanded=${showsFilters} aria-controls="filters" onClick=${() => setShowsFilters(!showsFilters)}>
        Filters ${countFilters() > 0 && `(${countFilters()})`}
      </button>
    </div>
    <${Filters} isOpen=${showsFilters} />
    <${Results} key=${key} query=${query} typed=${q} wantsUnlikely=${Boolean(all)} />`;
}

function Results({ query, typed, wantsUnlikely }) {
  const listing = useMemo(() => new Listing(query), []);
  const [grid, end] = [useRef(), useRef()];
  const selection = useSelection(listing.hits);
  const { hits, nLikely, isSearch, error } = listing;
  listing.wantsUnlikely = wantsUnlikely;
  useEffect(() => {
    Listing.shown = listing;
    listing.more(history.state?.shown);
    return () => Listing.shown === listing && (Listing.shown = null);
  }, []);
  useEffect(() => {
    const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && listing.more(), { rootMargin: "800px" });
    if (!error) watcher.observe(end.current);
    return () => watcher.disconnect();
  }, [hits.length, wantsUnlikely, error]);
  useKeys({ escape: selection.clear });
  useKeys(gridKeys(grid), { within: grid });

  const tiles = (from, to) => Array.from({ length: Math.ceil((to - from) / SCORES_AT_ONCE) }, (_, i) => html`
    <${Hits} key=${from + i * SCORES_AT_ONCE} listing=${listing} selection=${selection} isScored=${Boolean(typed)}
      hits=${hits.slice(from + i * SCORES_AT_ONCE, Math.min(to, from + (i + 1) * SCORES_AT_ONCE))} />`);
  const isRanked = Boolean(typed || query.like);
  return html`
    ${isSearch ? html`<${Understanding} query=${query} typed=${typed} isRanked=${isRanked} />` : html`<${Introduction} />`}
    <div class="grid" ref=${grid} data-selecting=${selection.pictures.length > 0}>
      ${tiles(0, nLikely ?? hits.length)}
      ${nLikely !== null && isRanked && html`
        <p class="line" tabindex="-1">
          <span>${nLikely ? "The likely hits end here." : "No picture is a likely hit."}</span>
          ${!wantsUnlikely && html`<button onClick=${() => go(here({ all: "1" }), { replace: true })}>Show the less likely too</button>`}
        </p>`}
      ${nLikely !== null && tiles(nLikely, hits.length)}
    </div>
    <div class="end" ref=${end}>
      ${error ? html`<${Failure} error=${error} retry=${() => listing.more()} />` : listing.hasMore && html`<p class="muted waiting">Loading…</p>`}
      ${!listing.hasMore && !hits.length && !isRanked && html`<${Notice} title="No pictures">Try another filter.<//>`}
    </div>
    ${selection.pictures.length > 0 && html`<${Selected} selection=${selection} hits=${hits} word=${knownWord(typed)} />`}`;
}

const knownWord = (query) => wordNamed(query.replace(/^"(.*)"$/, "$1"))?.keyword ?? "";

// The tiles keep their places, and their badges follow the store.
function Hits({ hits, listing, selection, isScored }) {
  const { q, like } = listing.query;
  const hasChanged = isScored && listing.revision !== pulse.data.revision;
  const now = useSource(hasChanged && "scores", { q, like, picture: hits.map((hit) => hit.picture) }, { keepsLast: true }).data;
  const byPath = new Map(now?.map((hit) => [hit.path, hit]));
  return hits.map((first) => {
    const { picture, image, path, human, score, time } = byPath.get(first.path) ?? first;
    const badge = human ? ["human", "A person gave this keyword", "✓"] : score ? ["", "The model's probability", percent(score)] : ["refused", "Refused, or left out", "×"];
    return html`
      <${Tile} key=${path} picture=${picture} image=${image}>
        ${isScored && html`<span class="badge ${badge[0]}" title=${badge[1]}>${badge[2]}</span>`}
        ${time !== null && html`<span class="moment" title="A video, at this moment">▶ ${clock(time)}</span>`}
        ${canWrite() && html`
          <label class="select">
            <input type="checkbox" aria-label="Select ${image}" checked=${selection.has(picture)} onClick=${(event) => selection.toggle(picture, event.shiftKey)} />
          </label>`}
      <//>`;
  });
}

function useSelection(hits) {
  const [pictures, set] = useState([]);
  const chosen = new Set(pictures);
  const add = (more) => set([...new Set([...pictures, ...more])].slice(0, MOST_SELECTED));
  function toggle(picture, takesRange) {
    if (chosen.has(picture)) return set(pictures.filter((other) => other !== picture));
    const all = hits.map((hit) => hit.picture);
    const ends = [picture, (takesRange && pictures.at(-1)) || picture].map((one) => all.indexOf(one));
    add(all.slice(Math.min(...ends), Math.max(...ends) + 1));
  }
  return { pictures, add, toggle, has: (picture) => chosen.has(picture), clear: () => set([]) };
}

function Selected({ selection: { pictures, add, clear }, hits, word }) {
  const [typed, setTyped] = useState(word);
  const keyword = typed.trim();
  async function settle(present) {
    const text = `${present ? "Gave" : "Refused"} “${keyword}” ${present ? "to" : "for"} ${count(pictures.length, "picture")}.`;
    await decideAndTell(text, pictures.map((picture) => ({ picture, keyword, present })));
    clear();
  }
  return html`
    <section class="selection toolbar" aria-label="Selection">
      <strong>${pictures.length} selected${pictures.length === MOST_SELECTED && ", the most at once"}</strong>
      <${Field} label="A word for them" value=${typed} onInput=${setTyped}>
        <${Action} class="primary" disabled=${!keyword} onClick=${() => settle(true)}>Give<//>
        <${Action} disabled=${!keyword} onClick=${() => settle(false)}>Refuse<//>
      <//>
      <button class="quiet" onClick=${() => add(hits.map((hit) => hit.picture))}>All shown</button>
      <button class="quiet" onClick=${clear}>None</button>
    </section>`;
}

function Understanding({ query: { q, like, origin, collapse }, typed, isRanked }) {
  // A query that cannot be read gets its message from the grid.
  const { data } = useSource("query", { q, like, origin });
  if (!data) return html`<p class="understood" role="status" />`;
  const word = knownWord(typed) || knownWord(data.understood);
  const teach = word ? ["Teach it more", { word }] : ["Make this search a word", { q: typed, like }];
  return html`
    <p class="understood" role="status">
      <strong>${count(data.count, "picture")}</strong>${q !== "folder:/" && data.understood && [" for ", withExclusionsMarked(data)]}${collapse && ", with one shown of each burst"}.
      ${data.hints.map((hint) => ` ${hint}`)} ${canWrite() && isRanked && html`<a href=${address("/review", teach[1])}>${teach[0]}</a>`}
      ${canWrite() && data.count > 0 && html`${isRanked ? " · " : " "}<a href=${address("/export", { q, like, origin, collapse })}>Export these</a>`}
    </p>`;
}

function withExclusionsMarked({ understood, excluded }) {
  let rest = understood;
  const marked = excluded.flatMap((text) => {
    const before = rest.slice(0, rest.indexOf(text));
    rest = rest.slice(before.length + text.length);
    return [before, html`<mark class="excluded" title="Pictures with this are left out">${text}</mark>`];
  });
  return [...marked, rest];
}

function Introduction() {
  const { has_language } = overview.data;
  const chips = (texts, link) => texts.map((text) => html`<a class="chip" href=${link(text)}>${text}</a>`);
  if (words.data.length) {
    const commonest = words.data.toSorted((a, b) => b.examples - a.examples).slice(0, STARTERS);
    return html`
      <p class="chips">
        ${chips(commonest.map((word) => word.keyword), searchFor)}
        <small>Combine words${has_language && " and any text"}, with OR, “without”, and dates such as 2019-06.</small>
      </p>`;
  }
  return html`
    <section class="welcome" aria-label="Welcome">
      <h2>No keywords yet${has_language && ", but you can search for anything"}</h2>
      ${has_language && html`<p class="chips">${chips(EXAMPLES, (q) => address("/", { q }))}</p>`}
      ${canWrite() && html`<p>To tag the pictures with words of your own, say yes to a few that show each. <a href="/review">Teach the first word</a></p>`}
    </section>`;
}
