// Starts the page, and shows whichever view the address names.

import { html, mount, useEffect, useRef } from "./core/drawing.js";
import { keepFocus, useKeys } from "./core/keyboard.js";
import { parameters, restoreScroll, startNavigation } from "./core/navigation.js";
import { resumeSending } from "./core/outbox.js";
import { canWrite, catchUp, keepUp, overview, pulse, words } from "./core/sources.js";
import { sentence } from "./core/text.js";
import { guardWrites } from "./core/writes.js";
import { Failure } from "./parts/basics.js";
import { RunPanel, Train } from "./parts/jobs.js";
import { Toast } from "./parts/toast.js";
import { CheckView } from "./views/check.js";
import { DuplicatesView } from "./views/duplicates.js";
import { ExportView } from "./views/export.js";
import { HistoryView, UndoButton } from "./views/history.js";
import { PictureDialog } from "./views/picture.js";
import { ReviewView } from "./views/review.js";
import { SearchView } from "./views/search.js";
import { UploadsDialog, listenForDrops, showUploads, uploads } from "./views/uploads.js";
import { VocabularyView } from "./views/vocabulary.js";

const VIEWS = {
  "/": { name: "Search", View: SearchView },
  "/review": { name: "Review", hint: "Teach a word by saying yes or no to pictures", View: ReviewView, writes: true },
  "/check": { name: "Spot check", hint: "Answer random questions, to see how many suggestions are right", View: CheckView },
  "/vocabulary": { name: "Vocabulary", hint: "See and tidy all your keywords", View: VocabularyView },
  "/duplicates": { name: "Duplicates", View: DuplicatesView },
  "/history": { name: "History", View: HistoryView },
  "/export": { name: "Export", View: ExportView, writes: true },
};

function App() {
  useEffect(restoreScroll);
  useEffect(() => void (overview.data && resumeSending()), [!overview.data]);
  useKeys({ "/": () => document.querySelector("main input")?.focus() });
  const error = pulse.error ?? overview.error ?? words.error;
  if (![pulse, overview, words].every((source) => source.data)) {
    return html`<main>${error && html`<${Failure} error=${error} retry=${() => location.reload()} />`}</main>`;
  }
  const { picture } = parameters();
  return html`
    <${Header} />
    ${error && html`<p id="lost" class="warning" role="alert">${sentence(error.message)} The page may be out of date. <button onClick=${catchUp}>Try again</button></p>`}
    <${RunPanel} />
    <main tabindex="-1"><${VIEWS[location.pathname].View} /></main>
    ${uploads() ? html`<${UploadsDialog} />` : picture ? html`<${PictureDialog} picture=${picture} />` : html`<${Toast} />`}`;
}

function Header() {
  const file = useRef();
  const take = ({ target }) => (showUploads(target.files), (target.value = ""));
  return html`
    <header>
      <a class="brand" href="/" aria-label="annotate"><img src="/static/icon.svg" alt="" /><span>annotate</span></a>
      <nav aria-label="Views">
        ${Object.entries(VIEWS).map(([path, { name, hint, writes }]) => (canWrite() || !writes) && html`
          <a href=${path} title=${hint} aria-current=${path === location.pathname ? "page" : null}>${name}</a>`)}
      </nav>
      <div class="actions">
        ${canWrite() && html`<${UndoButton} />`}
        ${overview.data.model && html`<button class="quiet" title="Or drop some anywhere on the page" onClick=${() => file.current.click()}>Tag a picture</button>`}
        ${canWrite() ? html`<${Train} />` : html`<span class="chip" title="This server takes no decisions, and starts no runs">Read-only</span>`}
      </div>
      <input id="file" type="file" multiple hidden ref=${file} onChange=${take} />
    </header>`;
}

guardWrites();
startNavigation();
keepFocus();
listenForDrops();
mount(App);
keepUp();
