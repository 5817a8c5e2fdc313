// A text field that completes from the vocabulary.

import { html, useMemo, useState } from "../core/drawing.js";
import { words } from "../core/sources.js";
import { plain, term } from "../core/text.js";
import { attempt } from "../core/writes.js";

const MOST_OPTIONS = 8;
const MOST_PARTS = 6;
let fields = 0;

// Where the word that is being typed may begin, the earliest first.
function beginnings(query) {
  const terms = [...query.matchAll(/-?(?:"[^"]*"?|[^\s,;"]+)/g)].slice(-MOST_PARTS);
  return terms.map(({ 0: text, index }) => index + text.startsWith("-"));
}

// Each is a word, and the whole text once it is taken.
function completions(text, isQuery, known) {
  const options = new Map();
  for (const start of isQuery ? beginnings(text) : [0]) {
    const typed = plain(text.slice(start).trimStart().replace(/^"/, ""));
    const found = known.filter(({ key }) => typed && key.includes(typed));
    found.sort((a, b) => b.key.startsWith(typed) - a.key.startsWith(typed) || b.examples - a.examples);
    for (const { keyword, examples } of found.slice(0, MOST_OPTIONS)) {
      const whole = isQuery ? text.slice(0, start) + term(keyword) : keyword;
      if (!options.has(keyword)) options.set(keyword, { keyword, examples, whole });
    }
  }
  return [...options.values()].slice(0, MOST_OPTIONS);
}

// `children` are its buttons. Enter submits it, and so does taking an option, unless that `onlyCompletes`.
export function Field({ label, value, onInput, onSubmit, isQuery = false, onlyCompletes = false, children }) {
  const [id] = useState(() => `options-${++fields}`);
  const [isOpen, setOpen] = useState(false);
  const [active, setActive] = useState(-1);
  const known = useMemo(() => words.data.map((word) => ({ ...word, key: plain(word.keyword) })), [words.data]);
  const options = isOpen ? completions(value, isQuery, known) : [];
  const show = (shows) => (setOpen(shows), setActive(-1));

  function submit(event, text, isOption = true) {
    event.preventDefault();
    show(false);
    onInput(text);
    if (onSubmit && !(isOption && onlyCompletes) && (isQuery || text.trim())) attempt(() => onSubmit(text.trim()));
  }

  function choose(event) {
    const n = options.length;
    if (!n || event.isComposing) return;
    if (event.key === "Enter" && options[active]) return submit(event, options[active].whole);
    if (event.key === "ArrowDown") setActive((active + 1) % n);
    else if (event.key === "ArrowUp") setActive((Math.max(active, 0) + n - 1) % n);
    else if (event.key === "Escape") show(false);
    else return;
    event.preventDefault();
  }

  return html`
    <form class="field" onSubmit=${(event) => submit(event, event.target.elements[0].value, false)}>
      <input role="combobox" value=${value} placeholder=${label} aria-label=${label} maxlength=${isQuery ? 1000 : 200}
        autocomplete="off" autocapitalize="none" spellcheck=${false}
        aria-controls=${id} aria-expanded=${options.length > 0} aria-activedescendant=${options[active] && `${id}-${active}`}
        onInput=${(event) => (onInput(event.target.value), show(true))} onKeyDown=${choose} onBlur=${() => show(false)} />
      ${children}
      <ul class="options" id=${id} role="listbox" aria-label="Known words" hidden=${!options.length}>
        ${options.map(({ keyword, examples, whole }, i) => html`
          <li id="${id}-${i}" role="option" aria-selected=${i === active}
            onMouseDown=${(event) => event.preventDefault()} onClick=${(event) => submit(event, whole)}>
            <span>${keyword}</span><small>${examples.toLocaleString()}</small>
          </li>`)}
      </ul>
    </form>`;
}
