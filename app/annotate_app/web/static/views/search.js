// The search view: a query, and a grid that grows as it is scrolled.

import { html, useEffect, useMemo, useRef, useState } from "../core/drawing.js";
import { gridKeys, useKeys } from "../core/keyboard.js";
import { go, here, parameters, searchFor, useTitle } from "../core/navigation.js";
import { address } from "../core/requests.js";
import { canWrite, overview, pulse, useSource, useWatch, wordNamed, words } from "../core/sources.js";
import { clock, count, percent } from "../core/text.js";
import { Failure, Notice, Tile } from "../parts/basics.js";
import { Field } from "../parts/field.js";
import { isWorking } from "../parts/jobs.js";
import { Filters, LikeChip, countFilters, filterTerms } from "./filters.js";
import { EVERYTHING, Listing } from "./listing.js";
import { Selected, useSelection } from "./selection.js";

const STARTERS = 12;
const EXAMPLES = ["people at a table", "a red vehicle", "an animal outdoors"];
const SIGNS = {
  human: ["✓", "a person gave the word"],
  scored: ["%", "how likely it is to match"],
  refused: ["×", "you said no, or it does not match"],
};

export function SearchView() {
  const { q = "", like, origin, collapse, all } = parameters();
  const whole = [...filterTerms(), q].join(" ").trim();
  // Only a search is collapsed.
  const query = { q: whole || (collapse && !like ? EVERYTHING : ""), like, origin, collapse };
  const [typed, setTyped] = useState(q);
  const [tries, setTries] = useState(0);
  const [showsFilters, setShowsFilters] = useState(() => innerWidth > 800 || countFilters() > 0);
  useEffect(() => setTyped(q), [q]);
  useTitle(q);
  const searchAgain = () => setTries(tries + 1);
  const submit = (text) => (text === q ? searchAgain() : go(here({ q: text, all: null })));
  if (!overview.data.images && pulse.data.run.folder) return html`<${NoPhotosYet} />`;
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
    <${Results} key="${address("", query)} ${tries}" query=${query} typed=${q} wantsUnlikely=${Boolean(all)} searchAgain=${searchAgain} />`;
}

function Results({ query, typed, wantsUnlikely, searchAgain }) {
  const listing = useMemo(() => new Listing(query), []);
  const [grid, end] = [useRef(), useRef()];
  const { hits, likely, unlikely, hasAllLikely, isSearch } = listing;
  const error = listing.growthError ?? listing.error;
  const selection = useSelection(hits);
  // A query that cannot be read gets its message from the grid.
  const understanding = useSource(isSearch && "query", query).data;
  // Tab stops at one tile only, and the arrow keys move among them.
  const [focused, setFocused] = useState(null);
  const tabStop = (hits.find((hit) => hit.path === focused) ?? hits[0])?.path;
  listing.wantsUnlikely = wantsUnlikely;
  useEffect(() => {
    Listing.shown = listing;
    listing.more(history.state?.shown);
    return () => Listing.shown === listing && (Listing.shown = null);
  }, []);
  useWatch(listing);
  useEffect(() => {
    const watcher = new IntersectionObserver((seen) => seen.at(-1).isIntersecting && listing.more(), { rootMargin: "800px" });
    if (!error) watcher.observe(end.current);
    return () => watcher.disconnect();
  }, [hits.length, listing.hasMore, error]);
  useKeys({ escape: selection.clear });
  useKeys(gridKeys(grid), { within: grid });

  // After a run the hits are sorted anew, unless that would take the person's place or selection.
  const lastRun = `${overview.data.model} ${overview.data.images}`;
  const hasRunSince = useRef(lastRun).current !== lastRun;
  useEffect(() => {
    const isInUse = scrollY > 0 || selection.pictures.length || parameters().picture || grid.current.contains(document.activeElement);
    if (hasRunSince && !isInUse) searchAgain();
  }, [lastRun]);

  const isRanked = Boolean(typed || query.like);
  const isScored = Boolean(typed && understanding?.is_scored);
  const nDropped = likely.filter((hit) => !hit.relevant).length;
  const tiles = (own, areLikely) => own.map((hit) => html`
    <${Hit} key=${hit.path} hit=${hit} selection=${selection} isScored=${isScored} isDropped=${areLikely && !hit.relevant}
      tabindex=${hit.path === tabStop ? 0 : -1} onFocus=${() => setFocused(hit.path)} />`);
  return html`
    ${isSearch ? html`<${Understanding} query=${query} data=${understanding} typed=${typed} isRanked=${isRanked} />` : html`<${Introduction} />`}
    <p class="legend">
      ${isScored && Object.entries(SIGNS).map(([kind, [sign, meaning]]) => html`<span><span class="sign sign-${kind}">${sign}</span> ${meaning}</span>`)}
      ${(nDropped > 0 || hasRunSince) && html`
        <span class="changed">
          ${nDropped > 0 ? `${count(nDropped, "faded picture is", "faded pictures are")} no longer counted.` : "Newer results are ready."}
          <button class="quiet" onClick=${searchAgain}>Sort again</button>
        </span>`}
    </p>
    <div class="grid hits" ref=${grid} data-selecting=${selection.pictures.length > 0}>
      ${tiles(likely, true)}
      ${hasAllLikely && isRanked && html`
        <p class="line" tabindex="-1">
          <span>${likely.length ? "The likely hits end here." : "No picture is a likely hit."}</span>
          ${!wantsUnlikely && html`<button onClick=${() => go(here({ all: "1" }), { replace: true })}>Show the less likely too</button>`}
        </p>`}
      ${tiles(unlikely, false)}
    </div>
    <div class="end" ref=${end}>
      ${error ? html`<${Failure} error=${error} retry=${() => (listing.load(), listing.more())} />` : listing.hasMore && html`<p class="muted waiting">Loading…</p>`}
      ${!listing.hasMore && !hits.length && !isRanked && html`<${Notice} title="No pictures">Try another filter.<//>`}
    </div>
    ${selection.pictures.length > 0 && html`<${Selected} selection=${selection} hits=${hits} word=${knownWord(typed)} />`}`;
}

const knownWord = (query) => wordNamed(query.replace(/^"(.*)"$/, "$1"))?.keyword ?? "";

function Hit({ hit, selection, isScored, isDropped, tabindex, onFocus }) {
  const { picture, image, human, score, time } = hit;
  const kind = human ? "human" : score ? "scored" : "refused";

  // The tile takes the click itself. With Shift, a browser would select text or open a window instead.
  function click(event) {
    if (!event.shiftKey && !event.target.closest(".select")) return;
    if (event.target.closest("a")) event.preventDefault();
    event.currentTarget.querySelector("input").focus({ preventScroll: true });
    selection.pick(hit, event.shiftKey);
  }
  function press(event) {
    if (event.key !== " ") return;
    event.preventDefault();
    if (event.type === "keydown" && !event.repeat) selection.pick(hit, event.shiftKey);
  }
  const selecting = canWrite() && { onClick: click, onKeyDown: press, onKeyUp: press };
  return html`
    <${Tile} picture=${picture} image=${image} tabindex=${tabindex} data-dropped=${isDropped || null} onFocusIn=${onFocus} ...${selecting}>
      ${isScored && html`<span class="badge ${kind}">${kind === "scored" ? percent(score) : SIGNS[kind][0]}</span>`}
      ${time !== null && html`<span class="moment" title="A video, at this moment">▶ ${clock(time)}</span>`}
      ${canWrite() && html`<span class="select"><input type="checkbox" tabindex=${tabindex} aria-label="Select ${image}" checked=${selection.has(picture)} /></span>`}
    <//>`;
}

function Understanding({ query: { q, like, origin, collapse }, data, typed, isRanked }) {
  if (!data) return html`<p class="understood" role="status" />`;
  const word = knownWord(typed) || knownWord(data.understood);
  const teach = word ? ["Teach it more", { word }] : ["Make this search a word", { q: typed, like }];
  const manner = [like && ", those most like your example first", collapse && ", with one shown of each burst"];
  return html`
    <p class="understood" role="status">
      <strong>${count(data.count, "picture")}</strong>${q !== EVERYTHING && data.understood && [" for ", withExclusionsMarked(data)]}${manner}.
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

const NoPhotosYet = () => html`
  <h1 class="unseen">Search</h1>
  <${Notice} title=${isWorking() ? `Opening ${pulse.data.run.folder}` : `No photos from ${pulse.data.run.folder} yet`}>
    ${isWorking() ? "Your photos appear here as they are analysed. They stay on this computer, and are not changed." : "Photos that you put into the folder appear here."}
  <//>`;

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
      <h2>${isWorking() ? "Keywords come next" : "No keywords yet"}${has_language && ", but you can search for anything"}</h2>
      ${has_language && html`<p class="chips">${chips(EXAMPLES, (q) => address("/", { q }))}</p>`}
      ${canWrite() && !isWorking() && html`<p>To tag the pictures with words of your own, say yes to a few that show each. <a href="/review">Teach the first word</a>, or name one of the groups of similar pictures there.</p>`}
    </section>`;
}
