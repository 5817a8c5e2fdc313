// The search's filters. Each is a parameter of the address, and a term of the query.

import { html, useState } from "../core/drawing.js";
import { go, here, parameters } from "../core/navigation.js";
import { thumbnail } from "../core/requests.js";
import { useSource } from "../core/sources.js";

const TYPED = { date: ["Date", "e.g. 2019..2020"], folder: ["Folder", "Any"], camera: ["Camera", "Any"] };
const RATINGS = { "": "Any", "1..": "★ and up", "2..": "★★ and up", "3..": "★★★ and up", "4..": "★★★★ and up", 5: "★★★★★" };
const NAMES = [...Object.keys(TYPED), "rating"];

// A quote cannot stand within a value, so that is matched piece by piece.
export function filterTerms() {
  const pieces = (name) => (parameters()[name] ?? "").split(/["“”]/).filter((piece) => piece.trim());
  return NAMES.flatMap((name) => pieces(name).map((piece) => `${name}:"${piece}"`));
}

export function Filters({ isOpen }) {
  const now = parameters();
  // The server lists only the commonest values, so it is asked again for those that hold what is typed.
  const [containing, setContaining] = useState("");
  const facets = useSource(isOpen && "facets", { containing }, { keepsLast: true }).data;
  const set = (name, value) => go(here({ [name]: value, all: null }));
  const origins = now.q ? ["All", "Your keywords", "Suggested"] : ["All", "With keywords", "Without"];
  return html`
    <div class="toolbar filters" id="filters" hidden=${!isOpen}>
      ${Object.entries(TYPED).map(([name, [label, example]]) => html`
        <label>${label}
          <input list="${name}s" placeholder=${example} maxlength="200" onInput=${(event) => setContaining(event.target.value.trim())} onBlur=${() => setContaining("")}
            onChange=${(event) => set(name, event.target.value.trim())}
            ref=${(input) => input && input.dataset.applied !== (now[name] ?? "") && (input.value = input.dataset.applied = now[name] ?? "")} />
        </label>
        <datalist id="${name}s">${facets?.[name].map((value) => html`<option value=${value} />`)}</datalist>`)}
      <label>Rating
        <select value=${now.rating ?? ""} onChange=${(event) => set("rating", event.target.value)}>
          ${Object.entries(RATINGS).toSorted().map(([value, label]) => html`<option value=${value}>${label}</option>`)}
        </select>
      </label>
      <label><input type="checkbox" checked=${Boolean(now.collapse)} onChange=${(event) => set("collapse", event.target.checked)} /> Collapse bursts</label>
      <nav class="segments" aria-label="Whose keywords">
        ${["", "human", "suggested"].map((origin, i) => html`
          <a href=${here({ origin })} aria-current=${origin === (now.origin ?? "") ? "true" : null}>${origins[i]}</a>`)}
      </nav>
    </div>`;
}

export const countFilters = () => [...NAMES, "collapse", "origin"].filter((name) => parameters()[name]).length;

export const LikeChip = ({ picture }) => html`
  <a class="chip like" href=${here({ like: null })} aria-label="Like this: stop searching by similarity">
    <img src=${thumbnail(picture)} alt="" />Like this ×
  </a>`;
