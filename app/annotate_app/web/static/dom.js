// Building the page. Strings only ever become text nodes or attribute values, never markup.

export function el(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), reporting(value));
    else if (value != null && value !== false) node.setAttribute(key, value === true ? "" : value);
  }
  fill(node, ...children);
  return node;
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat().filter(Boolean));
}

// The handler, with its failure shown to the person.
export function reporting(handler) {
  return async (...values) => {
    try {
      await handler(...values);
    } catch (error) {
      toast(sentence(error.message));
    }
  };
}

let hiding;

export function toast(text, ...more) {
  const box = document.getElementById("toast");
  // An open dialog makes all that is outside it inert.
  (document.querySelector("dialog[open]") ?? document.body).append(box);
  fill(box, text, ...more);
  box.showPopover();
  clearTimeout(hiding);
  hiding = setTimeout(() => box.hidePopover(), 6000);
}

export const notice = (title, ...text) => el("div.notice", {}, el("h2", {}, title), el("p", {}, ...text));
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const count = (n, noun) => `${n.toLocaleString()} ${noun}${n === 1 ? "" : "s"}`;

export function bar(share) {
  const level = el("span");
  level.style.width = percent(share);
  return el("span.bar", { "aria-hidden": "true" }, level);
}

// Arrow keys move the focus among a grid's tiles.
export function moveInGrid(event, tiles) {
  const at = tiles.indexOf(event.target.closest(".tile"));
  const columns = tiles.filter((tile) => tile.offsetTop === tiles[0].offsetTop).length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (!step || event.altKey || event.metaKey) return;
  event.preventDefault();
  tiles[at < 0 ? 0 : at + step]?.focus();
}
