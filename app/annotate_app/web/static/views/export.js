// Exports: files to download, and sidecars after a dry run.

import { html, useState } from "../core/drawing.js";
import { parameters, useTitle } from "../core/navigation.js";
import { address } from "../core/requests.js";
import { canWrite, overview, pulse, useSource } from "../core/sources.js";
import { count, sentence } from "../core/text.js";
import { write } from "../core/writes.js";
import { Action, Failure, Loaded, Message, More, Notice, Paged } from "../parts/basics.js";
import { Progress, Train, Unlearned } from "../parts/jobs.js";
import { Unplaced } from "../parts/unplaced.js";

const ACTIONS = { created: "made", updated: "changed", deleted: "deleted", unchanged: "left as they are", skipped: "skipped" };
const CHANGES_AT_ONCE = 200;
const FIRST_CORRECTIONS = 8;

// The search whose hits are exported, if the address has one.
function searched() {
  const { q, like, origin, collapse } = parameters();
  return q || like ? { q, like, origin, collapse } : undefined;
}

const start = (format, dry_run, preview) => write("export", { format, dry_run, preview, search: searched() });
const hitsOf = ({ q, like, origin, collapse } = {}) => address("/", { q, like, origin, collapse: Boolean(collapse) });

function Hits(search) {
  const { data, error } = useSource("query", searched());
  if (error) return html`<${Failure} error=${error} />`;
  return data && html`
    <p class="understood" role="status">
      Only the <strong>${count(data.count, "likely hit")}</strong> of <a href=${hitsOf(search)}>your search</a>
      ${data.understood && ` for ${data.understood}`}${search.collapse && ", and only one of each burst"}. <a href="/export">Export all pictures instead</a>
    </p>`;
}

const PreviewAgain = ({ children }) => html`
  <p class="actions">
    <span class="warning grow">${children}</span>
    <${Action} class="primary" onClick=${() => start("xmp", true)}>Preview again<//>
  </p>`;

const SECTIONS = ["", "For programmers", "Boxes and outlines, for training an object detector"];
const sectionOf = ({ is_for_programmers, has_shapes }) => SECTIONS[has_shapes ? 2 : is_for_programmers ? 1 : 0];

const AFTER_SIDECARS = "Next, have your photo program read the metadata from the files. The suggestions are under the keyword “annotate-dask”.";
const FOR_LIGHTROOM = "Lightroom reads sidecars only for RAW photos. For JPEG, TIFF, PNG and DNG, it needs the keywords inside the photo. "
  + "This command writes them there, and keeps a copy of each original: `annotate export --format xmp --embed --store STORE`";

export function ExportView() {
  useTitle("Export");
  const { model, untrained_decisions, has_regions, corrections } = overview.data;
  const formats = useSource("export/formats");
  const job = pulse.data.export;
  if (!canWrite()) return html`<${Notice} title="Read-only">This server starts no exports.<//>`;
  const search = searched();
  if (!model && !search) return html`<${Unlearned}><${Notice} title="Nothing to export yet"><a href="/review">Teach a word</a> and train first. <${Train} /><//><//>`;
  const isOffered = (format) => (model || !format.needs_model) && (has_regions || !format.has_shapes) && (format.has_images || !search);
  const offer = ({ name, title, summary }) => {
    const verb = name === "xmp" ? "Preview" : "Export";
    return html`
      <li>
        <span><strong>${title}</strong> <small>${summary}</small></span>
        <${Action} aria-label="${verb} ${title}" disabled=${job.state === "running"} onClick=${() => start(name, name === "xmp")}>${verb}<//>
      </li>`;
  };
  const list = (title, own) => own.length > 0 && html`${title && html`<h2>${title}</h2>`}<ul class="proposals">${own.map(offer)}</ul>`;
  const draw = (all) => SECTIONS.map((title) => list(title, all.filter((one) => isOffered(one) && sectionOf(one) === title)));
  return html`
    <div class="narrow">
      <h1>Export</h1>
      ${search && html`<${Hits} ...${search} />`}
      ${model && html`<p class="muted">An export has your own keywords, and the suggestions that are sure enough. A <a href="/check">spot check</a> tells how many of those are right.</p>`}
      ${model && untrained_decisions > 0 && html`<p class="muted">Your latest answers and the boxes that you drew count already, in the suggestions too.</p>`}
      ${job.state !== "idle" && html`<section class="exported" aria-label="The latest export" aria-live="polite"><${Outcome} key=${job.id} ...${job} /></section>`}
      ${corrections > 0 && html`<${Corrections} />`}
      <${Unplaced} />
      <${Loaded} source=${formats}>${draw}<//>
    </div>`;
}

function Corrections() {
  const source = useSource("corrections");
  const row = ({ image, path, picture, keyword, written }) => html`
    <li title=${path}><a href=${address("/export", { ...searched(), picture })}>${image}</a> <small>−${keyword}${written !== keyword && `, written as ${written}`}</small></li>`;
  return html`
    <section class="corrections" aria-label="Keywords to remove in your photo program">
      <h2>Keywords to remove in your photo program</h2>
      <p class="muted">You refused these here, so search and training leave them out. An export never removes a keyword that a person wrote, so your own files still have them. Remove them there, and the next training takes them off this list.</p>
      <${Loaded} source=${source}>${(all) => html`<${Paged} items=${all} first=${FIRST_CORRECTIONS}>${(some) => html`<ul>${some.map(row)}</ul>`}<//>`}<//>
    </section>`;
}

function Outcome({ state, progress, error, exported }) {
  if (state === "running") return html`<p class="actions"><${Progress} of=${progress} label="Exporting" /></p>`;
  if (state === "failed" && exported?.outdated)
    return html`<${PreviewAgain}>Nothing was written: keywords or files have changed since the preview.<//>`;
  if (state === "failed") return html`<p class="warning">The export has failed. <${Message} text=${sentence(error)} /></p>`;
  const { file, format, dry_run, counts, n_changes, preview, revision, search, outdated, notes } = exported;
  const staleness = hitsOf(search ?? {}) !== hitsOf(searched()) ? `it is of ${search ? "another search" : "all pictures"}`
    : revision !== pulse.data.revision && "words, answers, pictures or the model have changed since";
  if (file && staleness)
    return html`
      <p class="actions">
        <span class="warning grow">The last export is out of date: ${staleness}. <a href="/api/export/${file}" download>Get the old ${file} anyway</a></span>
        <${Action} class="primary" onClick=${() => start(format)}>Export again<//>
      </p>`;
  if (file)
    return html`
      ${notes.map((note) => html`<p class="warning"><${Message} text=${note} /></p>`)}
      <p>${notes.length ? "The rest is ready" : "It is ready"}: <a href="/api/export/${file}" download>Download ${file}</a></p>`;
  if (dry_run && staleness) return html`<${PreviewAgain}>The preview is out of date: ${staleness}.<//>`;
  const summary = Object.entries(ACTIONS).filter(([action]) => counts[action]).map(([action, done]) => `${counts[action].toLocaleString()} ${dry_run ? "would be " : ""}${done}`);
  const nToWrite = ["created", "updated", "deleted"].reduce((n, action) => n + (counts[action] ?? 0), 0);
  return html`
    <p class="actions">
      <strong class="grow">${dry_run && "Nothing is written yet. "}Sidecars: ${summary.join(", ") || "none"}.</strong>
      ${dry_run && nToWrite > 0 && html`<${Action} class="primary" onClick=${() => start("xmp", false, preview)}>Write ${count(nToWrite, "sidecar")}<//>`}
    </p>
    ${outdated && html`<${PreviewAgain}>Some files changed during the export, and were left as they are.<//>`}
    ${!dry_run && nToWrite > 0 && html`<p class="muted">${AFTER_SIDECARS}</p>`}
    <p class="muted"><${Message} text=${FOR_LIGHTROOM} /></p>
    ${n_changes > 0 && html`<${Changes} total=${n_changes} />`}`;
}

function Changes({ total }) {
  const [offsets, setOffsets] = useState([0]);
  const next = offsets.length * CHANGES_AT_ONCE;
  return html`
    <ul class="changes" tabindex="0" aria-label="Changes">${offsets.map((offset) => html`<${SomeChanges} key=${offset} offset=${offset} />`)}</ul>
    ${next < total && html`<${More} of=${total} onClick=${() => setOffsets([...offsets, next])} />`}`;
}

function SomeChanges({ offset }) {
  const source = useSource("export/changes", { offset, limit: CHANGES_AT_ONCE });
  if (source.error) return html`<li><${Failure} error=${source.error} retry=${() => source.load()} /></li>`;
  return source.data?.map(({ path, added, removed, reason }) => html`
    <li title=${path}>${path.split("/").slice(-2).join("/")} <small>${reason || [...added.map((word) => `+${word}`), ...removed.map((word) => `−${word}`)].join(", ")}</small></li>`);
}
