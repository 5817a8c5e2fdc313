// Past runs, with their skipped files.

import { html } from "../core/drawing.js";
import { useSource } from "../core/sources.js";
import { count } from "../core/text.js";
import { Loaded, Section } from "../parts/basics.js";

const MOST_SKIPPED = 200;

export function Runs() {
  const runs = useSource("runs", { for_page: true }, { isSlow: true });
  return html`<${Section} title="Runs" note="The latest first."><${Loaded} source=${runs}>${(all) => all.map((run) => html`<${Run} key=${run.id} ...${run} />`)}<//><//>`;
}

function Run({ command, source, started, images, described, removed, trained, held_back, skipped, passed_over, notes, error }) {
  const when = new Date(started).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  const counts = images && `${count(images, "image")}, ${described.toLocaleString()} newly described, ${removed.toLocaleString()} removed`;
  const kinds = Object.entries(passed_over).map(([kind, n]) => `${kind} (${n.toLocaleString()})`).join(", ");
  const facts = [source, error ? `Failed: ${error}` : counts, kinds && `Passed over: ${kinds}`, ...trained.map((version) => `Trained ${version}`), ...notes];
  const flags = [error && "failed", held_back.length && "model not served", skipped.length && `${skipped.length.toLocaleString()} skipped`];
  return html`
    <details class="run">
      <summary>${when} · ${command} ${flags.filter(Boolean).map((flag) => html`<span class="flag">${flag}</span> `)}</summary>
      ${facts.filter(Boolean).map((line) => html`<p class="muted">${line}</p>`)}
      ${skipped.slice(0, MOST_SKIPPED).map(({ image, reason }) => html`<p>${image}<span class="muted">: ${reason}</span></p>`)}
      ${skipped.length > MOST_SKIPPED && html`<p class="muted">… and ${(skipped.length - MOST_SKIPPED).toLocaleString()} more.</p>`}
    </details>`;
}
