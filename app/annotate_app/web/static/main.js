// Starts the page, and shows whichever view the address names.

import { refresh, store } from "./api.js";
import { fill, notice, reporting, sentence } from "./dom.js";
import { followLinks, here, parameters } from "./navigation.js";
import { hidePicture, showPicture, showUpload } from "./picture.js";
import { reviewView } from "./review.js";
import { searchView } from "./search.js";
import { startTraining } from "./training.js";
import { vocabularyView } from "./vocabulary.js";

const VIEWS = { "/": searchView, "/review": reviewView, "/vocabulary": vocabularyView };
const main = document.querySelector("main");
const file = document.getElementById("file");
let shown;
let leaving = new AbortController();

async function showView() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const wasTyping = document.activeElement.matches("main input");
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.pathname === location.pathname ? "page" : null;
  }
  try {
    await refresh();
    if (signal.aborted) return;
    document.body.classList.toggle("read-only", store.overview.read_only);
    await VIEWS[location.pathname](main, signal);
    scrollTo(0, 0);
    if (wasTyping) focusField();
  } catch (error) {
    if (!signal.aborted) fill(main, notice("Something went wrong", sentence(error.message)));
  }
}

// A picture opens over its view, which so keeps its place.
async function route() {
  const view = here({ picture: null });
  if (!parameters().picture) hidePicture();
  if (view !== shown) {
    shown = view;
    await showView();
  }
  if (parameters().picture) await showPicture(parameters().picture);
}

function focusField() {
  const input = main.querySelector("input");
  input?.focus();
  input?.setSelectionRange(input.value.length, input.value.length);
}

function listenForFiles() {
  document.getElementById("choose-file").addEventListener("click", () => file.click());
  file.addEventListener("change", () => {
    if (file.files.length) showUpload(file.files[0]);
    file.value = "";
  });
  // A picture dragged from the page itself would count as a file too.
  addEventListener("dragstart", (event) => event.target.matches?.("img") && event.preventDefault());
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") showUpload(event.dataTransfer.files[0]);
    });
  }
}

addEventListener("popstate", reporting(route));
addEventListener("click", followLinks);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input")) return;
  event.preventDefault();
  focusField();
});
listenForFiles();
await route();
// A review that is under way keeps its batch and its undo.
await reporting(startTraining)(() => location.pathname !== "/review" && showView());
