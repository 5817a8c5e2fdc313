// One picture, over whatever view opened it: its words, their regions, and the reasons.

import { address, decide, get, post, store, thumbnail } from "./api.js";
import { completingForm } from "./completion.js";
import { bar, el, fill, notice, percent, sentence, toast } from "./dom.js";
import { go, here, leave, parameters, reviewOf, searchFor } from "./navigation.js";

const LARGEST_UPLOAD = 100e6;
const dialog = document.getElementById("picture");
const content = dialog.appendChild(el("div.picture"));
// Counts what was asked for, so that a slow answer never replaces a later one.
let turn = 0;

dialog.addEventListener("cancel", (event) => {
  event.preventDefault();
  close();
});
dialog.addEventListener("click", (event) => event.target === dialog && close());
dialog.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || event.altKey || event.metaKey || event.target.matches("input")) return;
  const shown = [...new Set([...document.querySelectorAll("main [data-picture]")].map((tile) => tile.dataset.picture))];
  const at = shown.indexOf(parameters().picture);
  if (at >= 0 && shown[at + step]) go(here({ picture: shown[at + step] }), { replace: true });
});

function close() {
  if (parameters().picture) leave(here({ picture: null }));
  else hidePicture();
}

export function hidePicture() {
  turn++;
  dialog.close();
}

async function open(load, placeholder) {
  const mine = ++turn;
  if (!dialog.open) {
    fill(content, placeholder);
    dialog.showModal();
  }
  const failed = (error) => [notice("This picture cannot be shown", sentence(error.message))];
  const parts = await load().catch(failed);
  if (mine !== turn) return;
  const button = el("button.close.quiet", { "aria-label": "Close", onclick: close }, "×");
  fill(content, button, parts);
  button.focus();
}

export const showPicture = (picture) => open(() => stored(picture));

export const showUpload = (file) => open(() => uploaded(file), notice("Looking…", file.name));

async function stored(picture) {
  const path = `pictures/${picture}`;
  const facts = await get(path);
  const view = stage(`/api/${path}/large`, facts.image, (word) => address(`/api/${path}/region`, { word }));
  const words = el("div");

  async function settle(keyword, present) {
    const undo = await decide([{ picture, keyword, present }]);
    await redraw();
    const undoing = el("button.quiet", { onclick: () => decide(undo).then(redraw).then(() => toast("Undone.")) }, "Undo");
    const isNew = present && !store.words.some((word) => word.trained && word.keyword === undo[0].keyword);
    toast("Saved.", undoing, isNew && el("a", { href: reviewOf(undo[0].keyword) }, "Find more like it"));
  }

  async function redraw() {
    const hadFocus = words.contains(document.activeElement);
    draw(await get(path));
    if (hadFocus) words.focus();
  }

  function draw({ human, suggested, rejected }) {
    const action = (sign, label, keyword, present) =>
      el("button.icon.changes", { "aria-label": `${label} ${keyword}`, title: label, onclick: () => settle(keyword, present) }, sign);
    const row = (word, ...actions) => wordRow(word, view, () => get(`${path}/why`, { word: word.keyword }), actions);
    view.light(null);
    words.tabIndex = -1;
    fill(
      words,
      section("Human keywords", human.map((word) => row(word, action("×", "Reject", word.keyword, false))), "None yet."),
      store.overview.model && section(
        "Suggestions",
        suggested.map((word) => row(word, action("✓", "Accept", word.keyword, true), action("×", "Reject", word.keyword, false))),
        "No more.",
      ),
      rejected.length > 0 && section(
        "Rejected",
        rejected.map((keyword) => el("li.word", {}, el("s", {}, keyword), action("↶", "Withdraw the rejection of", keyword, null))),
      ),
    );
  }

  const adding = completingForm({
    label: "Add a keyword",
    button: "Add",
    onsubmit: (keyword) => settle(keyword, true).then(() => adding.reset()),
  });
  adding.classList.add("changes");
  draw(facts);
  const details = el(
    "aside",
    {},
    el("h2", { title: facts.path }, facts.image),
    el("p.muted", {}, `${facts.width} × ${facts.height} · `, el("a", { href: address("/", { like: picture }) }, "More like this")),
    adding,
    words,
  );
  return [view.node, details];
}

async function uploaded(file) {
  if (file.size > LARGEST_UPLOAD) throw new Error(`${file.name} is larger than 100 MB.`);
  const { preview, suggested, regions } = await post("tag", file);
  const view = stage(preview, file.name, (word) => regions[word]);
  const rows = suggested.map((word) => wordRow(word, view));
  const note = el("p.muted", {}, "This picture is not stored.");
  return [view.node, el("aside", {}, el("h2", {}, file.name), note, section("Suggestions", rows))];
}

// The picture twice: dimmed, and over that at full light through a word's mask.
function stage(src, alt, maskOf) {
  const lit = el("img.lit", { src, alt: "" });
  const node = el("figure.stage", {}, el("img", { src, alt }), lit);
  let wanted;

  async function light(word) {
    wanted = word;
    if (!word) return node.removeAttribute("data-word");
    const mask = el("img", { src: maskOf(word) });
    await mask.decode();
    if (wanted !== word) return;
    lit.style.maskImage = `url("${mask.src}")`;
    node.dataset.word = word;
  }
  return { node, light };
}

function wordRow({ keyword, score, has_region }, view, reasons, actions = []) {
  const examples = el("div.examples", { hidden: true });
  const on = () => view.light(has_region ? keyword : null);
  const off = () => view.light(null);

  async function why({ currentTarget }) {
    examples.hidden = !examples.hidden;
    currentTarget.ariaExpanded = !examples.hidden;
    if (examples.children.length) return;
    const links = (await reasons()).map(({ picture, image }) =>
      el("a", { href: here({ picture }), title: image }, el("img", { src: thumbnail(picture), alt: image })),
    );
    const text = links.length ? "The most similar pictures that people gave this word:" : "No other picture has this word.";
    fill(examples, el("small", {}, text), links);
  }

  const isTrained = store.words.some((word) => word.trained && word.keyword === keyword);
  return el(
    "li.word",
    { onpointerenter: on, onmouseleave: off, onfocusin: on, onfocusout: off },
    el("a", { href: searchFor(keyword) }, keyword),
    score !== undefined && [bar(score), el("span.number", {}, percent(score))],
    reasons && isTrained && el("button.quiet", { "aria-label": `Why ${keyword}?`, "aria-expanded": "false", onclick: why }, "Why?"),
    actions,
    examples,
  );
}

function section(title, rows, otherwise) {
  const list = rows.length ? el("ul", {}, rows) : el("p.muted", {}, otherwise);
  return el("section", { "aria-label": title }, el("h3", {}, title), list);
}
