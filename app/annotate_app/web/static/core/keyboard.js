// Keys, and the focus.

import { useEffect } from "./drawing.js";
import { attempt } from "./writes.js";

const TRAIL = 20;

// `actions` are by the key's name in lower case. Ctrl-Z counts as U, and Ctrl-Y or Ctrl-Shift-Z as "redo".
export function useKeys(actions, { inDialog = false, within } = {}) {
  useEffect(() => {
    function press(event) {
      const isModified = event.ctrlKey || event.metaKey;
      const name = event.key.toLowerCase();
      const key = isModified ? { z: event.shiftKey ? "redo" : "u", y: "redo" }[name] : name;
      const isTaken = event.target.closest([" ", "enter"].includes(key) ? "a, button, summary, input, select" : "input:not([type=checkbox]), select");
      if (!actions[key] || isTaken || event.altKey || inDialog !== Boolean(document.querySelector("dialog[open]"))) return;
      if (within && !within.current.contains(event.target)) return;
      event.preventDefault();
      if (!event.repeat || key.startsWith("arrow")) attempt(actions[key]);
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}

// Actions for the arrow keys, which move the focus among a grid's tiles.
export function gridKeys(grid) {
  const move = (across, down) => () => {
    const tiles = [...(grid.current?.querySelectorAll(".tile") ?? [])];
    const at = tiles.indexOf(document.activeElement.closest(".tile"));
    const columns = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
    focusTile(tiles[at < 0 ? 0 : at + across + down * columns]);
  };
  return { arrowleft: move(-1, 0), arrowright: move(1, 0), arrowup: move(0, -1), arrowdown: move(0, 1) };
}

export const tileOf = (picture) => document.querySelector(`main [data-picture="${CSS.escape(picture)}"]`);
export const focusTile = (tile) => (tile?.matches("[tabindex]") ? tile : tile?.querySelector("a"))?.focus();

// When what has the focus goes, it passes to the nearest thing that is left, and never to the body.
export function keepFocus() {
  let trail = [];
  addEventListener("focusin", ({ target }) => {
    const own = [target];
    for (let node = target; (node = node.parentElement?.closest("[tabindex]")); ) own.push(node);
    trail = [...new Set([...own, ...trail])].slice(0, TRAIL);
  });
  new MutationObserver(() => {
    if (trail[0]?.isConnected !== false) return;
    for (const node of [...trail, document.querySelector("main")]) {
      if (document.activeElement === document.body) node.focus({ preventScroll: true });
    }
  }).observe(document.body, { childList: true, subtree: true });
}
