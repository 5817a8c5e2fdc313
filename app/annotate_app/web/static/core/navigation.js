// The address holds what a view shows, and its history entry the place within it.

import { redraw, useEffect } from "./drawing.js";
import { address } from "./requests.js";
import { term } from "./text.js";

export const parameters = () => Object.fromEntries(new URLSearchParams(location.search));

// This address, with some parameters changed.
export const here = (changes) => address(location.pathname, { ...parameters(), ...changes });
export const searchFor = (word) => address("/", { q: term(word) });
export const reviewOf = (word) => address("/review", { word });
export const boxingOf = (word) => address("/review", { word, ask: "boxes" });

// A picture opens over its view, which so keeps its place.
const view = () => here({ picture: null, draw: null });
let shown = view();
let scrollWanted = history.state?.scroll;

export const remember = (facts) => history.replaceState({ ...history.state, ...facts }, "");
const rememberScroll = () => scrollWanted || remember({ scroll: scrollY });

export function go(url, { replace = false } = {}) {
  rememberScroll();
  if (replace) history.replaceState(history.state, "", url);
  else if (url !== here()) {
    const { state } = history;
    history.pushState({ from: here() }, "", url);
    if (view() === shown) remember({ ...state, ...history.state });
    else scrollTo(0, (scrollWanted = 0));
  }
  shown = view();
  redraw();
}

// Go to `url`, by way of Back if that is where we came from.
export function leave(url) {
  if (history.state?.from === url) history.back();
  else go(url, { replace: true });
}

export function useTitle(title) {
  useEffect(() => void (document.title = title ? `${title} – annotate` : "annotate"), [title]);
}

// As soon as the view has grown long enough.
export function restoreScroll() {
  if (!scrollWanted || document.documentElement.scrollHeight - innerHeight < scrollWanted - 1) return;
  scrollTo(0, scrollWanted);
  scrollWanted = 0;
}

export function startNavigation() {
  history.scrollRestoration = "manual";
  let resting;
  addEventListener("scroll", () => {
    clearTimeout(resting);
    resting = setTimeout(rememberScroll, 100);
  });
  for (const type of ["wheel", "touchmove"]) addEventListener(type, () => (scrollWanted = 0), { passive: true });
  addEventListener("popstate", () => {
    if (view() !== shown) [shown, scrollWanted] = [view(), history.state?.scroll];
    redraw();
  });
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='/']:not([download])");
    if (!link || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey) return;
    event.preventDefault();
    go(link.getAttribute("href"));
  });
}
