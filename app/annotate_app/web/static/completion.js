// A text field that completes from the vocabulary.

import { store } from "./api.js";
import { el, fill } from "./dom.js";
import { term } from "./navigation.js";

const MOST_OPTIONS = 8;
const LAST_TERM = /^((?:\s*-?(?:"[^"]*"|[^\s"]+)\s+)*\s*-?)"?([^"]*)$/;
let fields = 0;

const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

function matching(typed) {
  const key = plain(typed.trim());
  const rank = (word) => (plain(word.keyword).startsWith(key) ? 0 : 1);
  const found = store.words.filter((word) => key && plain(word.keyword).includes(key));
  return found.sort((a, b) => rank(a) - rank(b) || b.examples - a.examples).slice(0, MOST_OPTIONS);
}

// With `isQuery`, only the last of several terms is completed.
export function completingForm({ label, button, value = "", isQuery = false, onsubmit }) {
  const id = `options-${++fields}`;
  const list = el("ul.options", { id, role: "listbox", "aria-label": "Known words", hidden: true });
  const input = el("input", {
    value,
    role: "combobox",
    placeholder: label,
    maxlength: isQuery ? 1000 : 200,
    autocomplete: "off",
    autocapitalize: "none",
    spellcheck: "false",
    "aria-label": label,
    "aria-controls": id,
    "aria-expanded": "false",
    oninput: offer,
    onkeydown: choose,
    onblur: () => show([]),
  });
  const form = el("form.field", { onsubmit: submit }, input, el("button", {}, button), list);
  let texts = [];
  let active = -1;

  function offer() {
    const [, before = "", typed = ""] = isQuery ? (LAST_TERM.exec(input.value) ?? []) : [, "", input.value];
    const words = matching(typed);
    texts = words.map(({ keyword }) => (isQuery ? before + term(keyword) : keyword));
    show(words);
  }

  function show(words) {
    const options = words.map(({ keyword, examples }, i) =>
      el(
        "li",
        { id: `${id}-${i}`, role: "option", onmousedown: (event) => take(event, i) },
        el("span", {}, keyword),
        el("small", {}, examples.toLocaleString()),
      ),
    );
    fill(list, options);
    list.hidden = !words.length;
    input.ariaExpanded = !list.hidden;
    activate(-1);
  }

  function activate(i) {
    active = i;
    [...list.children].forEach((option, n) => (option.ariaSelected = n === i));
    input.setAttribute("aria-activedescendant", list.children[i]?.id ?? "");
  }

  function choose(event) {
    const n = list.children.length;
    if (!n || event.isComposing) return;
    if (event.key === "Enter" && active >= 0) return take(event, active);
    if (event.key === "ArrowDown") activate((active + 1) % n);
    else if (event.key === "ArrowUp") activate((Math.max(active, 0) + n - 1) % n);
    else if (event.key === "Escape") show([]);
    else return;
    event.preventDefault();
  }

  function take(event, i) {
    event.preventDefault();
    input.value = texts[i];
    form.requestSubmit();
  }

  function submit(event) {
    event.preventDefault();
    show([]);
    if (isQuery || input.value.trim()) return onsubmit(input.value.trim());
  }

  return form;
}
