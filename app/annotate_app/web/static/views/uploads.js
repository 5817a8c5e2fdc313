// Pictures that are dropped on the page, and tagged without being stored.

import { html, redraw, useEffect, useState } from "../core/drawing.js";
import { useKeys } from "../core/keyboard.js";
import { here } from "../core/navigation.js";
import { request } from "../core/requests.js";
import { overview } from "../core/sources.js";
import { sentence } from "../core/text.js";
import { Dialog, Notice } from "../parts/basics.js";
import { RegionsSwitch, Stage, WordList, WordRow, isPlausible, useLight } from "../parts/stage.js";
import { Steps } from "./picture.js";

const LARGEST_UPLOAD = 100e6;
let dropped = null;

// They last until the address changes.
export const uploads = () => (dropped = dropped?.address === here() ? dropped : null);

export function showUploads(files) {
  dropped = files.length ? { files: [...files], at: 0, address: here() } : null;
  redraw();
}

export function listenForDrops() {
  // A picture dragged from the page itself would count as a file too.
  addEventListener("dragstart", (event) => event.target.closest?.("img, .tile") && event.preventDefault());
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") showUploads(event.dataTransfer.files);
    });
  }
}

export function UploadsDialog() {
  const { files, at } = dropped;
  const step = (by) => ((dropped.at = (dropped.at + by + files.length) % files.length), redraw());
  useKeys({ arrowleft: () => step(-1), arrowright: () => step(1) }, { inDialog: true });
  return html`
    <${Dialog} onClose=${() => showUploads([])}>
      <${Upload} key=${files[at]} file=${files[at]} place=${files.length > 1 && `${at + 1} of ${files.length}. `} />
      ${files.length > 1 && html`<${Steps} step=${step} />`}
    <//>`;
}

async function tag(file) {
  if (file.size > LARGEST_UPLOAD) throw new Error("it is larger than 100 MB");
  const body = await file.arrayBuffer().catch(() => {
    throw new Error("it is a folder, or cannot be read: drop the pictures themselves");
  });
  return (await request("tag", { method: "POST", body })).json();
}

function Upload({ file, place }) {
  const [{ tagged, error }, setOutcome] = useState({});
  useEffect(() => void tag(file).then((tagged) => setOutcome({ tagged }), (error) => setOutcome({ error })), []);
  const light = useLight(tagged, async (word) => tagged.regions[word]);
  if (!tagged) return html`<${Notice} title=${file.name}>${place}${error ? sentence(error.message) : "Looking…"}<//>`;
  return html`
    <${Stage} src=${tagged.preview} alt=${file.name} width=${tagged.width} height=${tagged.height} light=${light} />
    <aside>
      <h2>${file.name}</h2>
      <p class="muted">${place}This picture is not stored.</p>
      ${overview.data.has_regions && html`<${RegionsSwitch} light=${light} />`}
      <${WordList} title="Suggestions" otherwise="None.">
        ${tagged.suggested.filter(isPlausible).map((word) => html`<${WordRow} key=${word.keyword} word=${word} light=${light} />`)}
      <//>
    </aside>`;
}
