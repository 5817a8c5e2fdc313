// The address holds all that a view shows, so Back, Reload and links work.

import { address } from "./api.js";

export const parameters = () => Object.fromEntries(new URLSearchParams(location.search));

// This address, with some parameters changed.
export const here = (changes) => address(location.pathname, { ...parameters(), ...changes });

export function go(url, { replace = false } = {}) {
  if (replace) history.replaceState(history.state, "", url);
  else history.pushState({ from: location.pathname + location.search }, "", url);
  dispatchEvent(new PopStateEvent("popstate"));
}

// Go to `url`, by way of Back if that is where we came from.
export function leave(url) {
  if (history.state?.from === url) history.back();
  else go(url);
}

export function followLinks(event) {
  const link = event.target.closest("a[href^='/']");
  if (!link || event.defaultPrevented || event.metaKey || event.ctrlKey || event.shiftKey) return;
  event.preventDefault();
  go(link.getAttribute("href"));
}

// A keyword as a query, in quotes if it would otherwise be read as several terms.
export const term = (word) => (/^-|\s/.test(word) && !/["“”]/.test(word) ? `"${word}"` : word);
export const searchFor = (word) => address("/", { q: term(word) });
export const reviewOf = (word) => address("/review", { word });
