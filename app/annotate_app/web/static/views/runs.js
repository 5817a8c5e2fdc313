// Past runs, with their skipped files.

import { html, useState } from "../core/drawing.js";
import { useSource } from "../core/sources.js";
import { count } from "../core/text.js";
import { Loaded, Message, More, Section } from "../parts/basics.js";
import { SkippedFiles } from "../parts/jobs.js";

const PAGE = 20;
const MOST = 1000;

export function Runs() {
  const [limit, setLimit] = useState(PAGE);
  const runs = useSource("runs", { for_page: true, limit }, { isSlow: true, keepsLast: true });
  const draw = (all) => html`
    ${all.map((run) => html`<${Run} key=${run.id} ...${run} />`)}
    ${all.length === limit && limit < MOST && html`<${More} onClick=${() => setLimit(Math.min(3 * limit, MOST))} />`}`;
  return html`<${Section} title="Runs" note="The latest first."><${Loaded} source=${runs}>${draw}<//><//>`;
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
      ${facts.filter(Boolean).map((line) => html`<p class="muted"><${Message} text=${line} /></p>`)}
      <${SkippedFiles} files=${skipped} />
    </details>`;
}
