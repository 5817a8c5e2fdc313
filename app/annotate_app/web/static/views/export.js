// Exports: files to download, and sidecars after a dry run.

import { html } from "../core/drawing.js";
import { parameters, useTitle } from "../core/navigation.js";
import { address } from "../core/requests.js";
import { canWrite, overview, pulse, useSource } from "../core/sources.js";
import { count, sentence } from "../core/text.js";
import { write } from "../core/writes.js";
import { Action, Failure, Notice } from "../parts/basics.js";
import { Progress, Train } from "../parts/jobs.js";
import { Unplaced } from "../parts/unplaced.js";

// Each has its name, what it holds, and whether it needs regions.
const FORMATS = {
  xmp: ["Sidecars", "XMP files beside the photos, for Lightroom, digiKam, darktable or Immich. You see the changes first."],
  csv: ["Table", "A row for each picture and keyword, as CSV"],
  "coco-objects": ["COCO", "A mask and a box for each object, as JSON", true],
  "coco-dataset": ["Pictures and COCO files", "The pictures, and a file of objects for training and one for validation, zipped", true],
  yolo: ["YOLO", "The pictures with their boxes, split for training and validation, zipped", true],
  "yolo-seg": ["Outlines", "The same, with a polygon for each object, to train YOLO's segmentation", true],
  voc: ["Pascal VOC", "The pictures with boxes and label maps, zipped", true],
  counts: ["Counts", "How many objects of each word every picture shows, as CSV", true],
  embeddings: ["Embeddings", "A vector for each picture, as Parquet"],
  images: ["Pictures", "Copies of the files themselves, with their sidecars, zipped"],
  paths: ["List", "The path of each file, as text"],
  "keyword-list": ["Keyword list", "The words with their parents and synonyms, for Lightroom or Bridge"],
  model: ["Model", "The model alone, to tag pictures elsewhere, zipped"],
};
const ACTIONS = { created: "made", updated: "changed", deleted: "deleted", unchanged: "left as they are", skipped: "skipped" };

const NEED_NO_MODEL = ["images", "paths"];
const HAVE_NO_PICTURES = ["keyword-list", "model"];

// The search whose hits are exported, if the address has one.
function searched() {
  const { q, like, origin, collapse } = parameters();
  return q || like ? { q, like, origin, collapse } : undefined;
}

const start = (format, dry_run, preview) => write("export", { format, dry_run, preview, search: searched() });

function Hits({ q, like, origin, collapse }) {
  const { data, error } = useSource("query", { q, like, origin });
  if (error) return html`<${Failure} error=${error} />`;
  return data && html`
    <p class="understood" role="status">
      Only the <strong>${count(data.count, "likely hit")}</strong> of <a href=${address("/", { q, like, origin, collapse })}>your search</a>
      ${data.understood && ` for ${data.understood}`}${collapse && ", and only one of each burst"}. <a href="/export">Export all pictures instead</a>
    </p>`;
}

const PreviewAgain = ({ children }) => html`
  <p class="actions">
    <span class="warning grow">${children}</span>
    <${Action} class="primary" onClick=${() => start("xmp", true)}>Preview again<//>
  </p>`;

export function ExportView() {
  useTitle("Export");
  const { model, untrained_decisions, has_regions } = overview.data;
  const job = pulse.data.export;
  if (!canWrite()) return html`<${Notice} title="Read-only">This server starts no exports.<//>`;
  const search = searched();
  const isOffered = (format, needsRegions) => (model ? has_regions || !needsRegions : NEED_NO_MODEL.includes(format)) && !(search && HAVE_NO_PICTURES.includes(format));
  if (!model && !search) return html`<${Notice} title="Nothing to export yet"><a href="/review">Teach a word</a> and train first. <${Train} /><//>`;
  return html`
    <div class="narrow">
      <h1>Export</h1>
      ${search && html`<${Hits} ...${search} />`}
      ${model && html`<p class="muted">Each has people's keywords, and the suggestions that are sure enough. A <a href="/check">spot check</a> measures how sure that is.</p>`}
      ${untrained_decisions > 0 && html`<p class="muted">Your answers and the boxes that you drew are in it already. Train first, so that the model learns from them too.</p>`}
      <${Unplaced} />
      ${job.state !== "idle" && html`<section class="exported" aria-label="The latest export" aria-live="polite"><${Outcome} ...${job} /></section>`}
      <ul class="proposals">
        ${Object.entries(FORMATS).map(([format, [name, what, needsRegions]]) => isOffered(format, needsRegions) && html`
          <li>
            <span><strong>${name}</strong> <small>${what}</small></span>
            <${Action} aria-label="${format === "xmp" ? "Preview" : "Export"} ${name}" disabled=${job.state === "running"} onClick=${() => start(format, format === "xmp")}>
              ${format === "xmp" ? "Preview" : "Export"}
            <//>
          </li>`)}
      </ul>
    </div>`;
}

function Outcome({ state, progress, error, exported }) {
  if (state === "running") return html`<p class="actions"><${Progress} of=${progress} label="Exporting" /></p>`;
  if (state === "failed" && exported?.outdated)
    return html`<${PreviewAgain}>Nothing was written: keywords or files have changed since the preview.<//>`;
  if (state === "failed") return html`<p class="warning">The export has failed. ${sentence(error)}</p>`;
  const { file, dry_run, counts, changes, preview, revision, outdated, notes } = exported;
  if (file)
    return html`
      ${notes.map((note) => html`<p class="warning">${note}</p>`)}
      <p>${notes.length ? "The rest is ready" : "It is ready"}: <a href="/api/export/${file}" download>Download ${file}</a></p>`;
  if (dry_run && revision !== pulse.data.revision)
    return html`<${PreviewAgain}>The preview is out of date: words, answers or the model have changed since.<//>`;
  const summary = Object.entries(ACTIONS).filter(([action]) => counts[action]).map(([action, done]) => `${counts[action].toLocaleString()} ${dry_run ? "would be " : ""}${done}`);
  const nChanges = ["created", "updated", "deleted"].reduce((n, action) => n + (counts[action] ?? 0), 0);
  return html`
    <p class="actions">
      <strong class="grow">${dry_run && "Nothing is written yet. "}Sidecars: ${summary.join(", ") || "none"}.</strong>
      ${dry_run && nChanges > 0 && html`<${Action} class="primary" onClick=${() => start("xmp", false, preview)}>Write ${count(nChanges, "sidecar")}<//>`}
    </p>
    ${outdated && html`<${PreviewAgain}>Some files changed during the export, and were left as they are.<//>`}
    ${changes.length > 0 && html`
      <ul class="changes" tabindex="0" aria-label="Changes">
        ${changes.map(({ path, added, removed, reason }) => html`
          <li title=${path}>${path.split("/").slice(-2).join("/")} <small>${reason || [...added.map((word) => `+${word}`), ...removed.map((word) => `−${word}`)].join(", ")}</small></li>`)}
        ${nChanges > changes.length && html`<li class="muted">… and more</li>`}
      </ul>`}`;
}
