// The Train button, and the progress of what the server does in the background.

import { html, useState } from "../core/drawing.js";
import { overview, pulse, useSource } from "../core/sources.js";
import { count, sentence } from "../core/text.js";
import { write } from "../core/writes.js";
import { Action, Loaded, Message, Notice, Paged } from "./basics.js";

const TITLES = { running: "Training", done: "Training has finished", failed: "Training has failed" };
const FOLDER_TITLES = { running: "Working on your photos", done: "Your photos are ready", failed: "The work on your photos has stopped" };

// Whether a run is under way, other than a mere look for new photos.
export const isWorking = ({ run } = pulse.data) => (run.state === "running" && !run.quiet) || Boolean(run.elsewhere);

// What a view shows in place of its `children` while the first run has yet to learn the keywords.
export const Unlearned = ({ children }) => isWorking()
  ? html`<${Notice} title="Your keywords are still being learned">This page fills in when that is done. You can search meanwhile.<//>`
  : children;

export function Train({ children = "Train" }) {
  const n = overview.data.untrained_decisions;
  const title = n ? `Learn from ${count(n, "new answer")}, and look for new pictures` : "Look for new pictures and keywords, and learn from them";
  return html`
    <${Action} class=${n ? "train primary" : "train"} title=${title} disabled=${isWorking()} onClick=${() => write("run")}>
      ${children} ${n > 0 && html`<small>${count(n, "answer")}</small>`}
    <//>`;
}

export function Progress({ of: step, label }) {
  const { text = "Starting", waiting, done, total } = step ?? {};
  return html`
    ${total ? html`<progress key="known" aria-label=${label} value=${done} max=${total} />` : html`<progress aria-label=${label} />`}
    <span class="muted grow">${[text, waiting].filter(Boolean).join(". ")}</span>`;
}

// The page's own run, until another has begun since. Of other programs' runs, only progress and a failure are shown.
function latestRun() {
  const { failure, last_failure, last_run_started } = overview.data;
  const { run } = pulse.data;
  const blank = { gained: [], notes: [], lines: [], links: {} };
  if (run.elsewhere) return { ...blank, id: "elsewhere", state: "running", progress: run.elsewhere };
  const isLatest = run.state === "running" || (run.state !== "idle" && !(Date.parse(last_run_started) > Date.parse(run.ended)));
  if (isLatest) return run;
  return { ...blank, id: last_failure?.id, state: failure ? "failed" : "idle", error: failure };
}

function Skipped({ n, ids }) {
  const [isOpen, setOpen] = useState(false);
  const runs = useSource(isOpen && "runs", { limit: ids.length + 20 }, { isSlow: true });
  const filesOf = (all) => all.filter(({ id }) => ids.includes(id)).flatMap((run) => run.skipped);
  return html`
    <details class="skipped" onToggle=${(event) => setOpen(event.target.open)}>
      <summary class="warning">${count(n, "file was", "files were")} skipped</summary>
      ${isOpen && html`<div tabindex="0"><${Loaded} source=${runs}>${(all) => html`<${SkippedFiles} files=${filesOf(all)} />`}<//></div>`}
    </details>`;
}

export const SkippedFiles = ({ files }) => html`
  <${Paged} items=${files}>${(some) => some.map(({ image, reason }) => html`<p>${image}<span class="muted">: <${Message} text=${reason} /></span></p>`)}<//>`;

const Next = ({ onClick }) => overview.data.model
  ? html`Next, <a href="/check" onClick=${onClick}>check some suggestions</a>, or <a href="/export" onClick=${onClick}>export them to your photo program</a>.`
  : html`Next, search for anything, or <a href="/review" onClick=${onClick}>teach a word</a>.`;

export function RunPanel() {
  const [dismissed, setDismissed] = useState(() => localStorage.getItem("dismissed"));
  const { id, state, quiet, progress, error, gained, notes, skipped, runs, lines, links } = latestRun();
  // With the server gone, nothing is known of the run.
  if (state === "idle" || id === dismissed || pulse.error || (quiet && state !== "failed")) return null;
  const dismiss = () => (localStorage.setItem("dismissed", id), setDismissed(id));
  return html`
    <section id="run" aria-label="Training" data-state=${state}>
      <div class="toolbar">
        <strong role="status">${(pulse.data.run.folder ? FOLDER_TITLES : TITLES)[state]}</strong>
        ${state === "running" && html`<${Progress} of=${progress} label="Training" />`}
        ${state === "failed" && html`<span class="grow"><${Message} text=${sentence(error)} /></span>`}
        ${state === "done" && html`<span class="grow">${gained.join(" ")} <${Next} onClick=${dismiss} /></span>`}
        ${Object.entries(links).map(([name, href]) => html`<a key=${name} href=${href} target="_blank" rel="noreferrer">${name}</a>`)}
        ${state !== "running" && html`<button class="quiet" onClick=${dismiss}>Dismiss</button>`}
      </div>
      ${skipped > 0 && html`<${Skipped} key=${id} n=${skipped} ids=${runs} />`}
      ${state === "running" && pulse.data.run.folder && overview.data.images > 0 && html`<p class="muted">You can already search ${count(overview.data.images, "photo")}.</p>`}
      ${notes.map((note) => html`<p class="muted"><${Message} text=${sentence(note)} /></p>`)}
      ${lines.length > 0 && html`<details><summary>Details</summary><pre tabindex="0">${lines.join("\n")}</pre></details>`}
    </section>`;
}
