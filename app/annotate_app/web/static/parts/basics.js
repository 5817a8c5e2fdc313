// Small parts that all views share.

import { html, useEffect, useRef, useState } from "../core/drawing.js";
import { here } from "../core/navigation.js";
import { thumbnail } from "../core/requests.js";
import { canWrite, overview } from "../core/sources.js";
import { percent, sentence } from "../core/text.js";
import { attempt, isBusy } from "../core/writes.js";
import { Toast } from "./toast.js";

const PAGE = 100;

// A button that writes. It rests while any write is pending, unless it `queues`, and keeps the focus meanwhile.
export function Action({ onClick, disabled, queues, children, ...attributes }) {
  const rests = () => Boolean(disabled || (!queues && isBusy()));
  return canWrite() && html`
    <button type="button" aria-disabled=${rests()} onClick=${() => rests() || attempt(onClick)} ...${attributes}>${children}</button>`;
}

export const Notice = ({ title, children }) => html`<div class="notice"><h2>${title}</h2><p>${children}</p></div>`;

export const Failure = ({ error, retry }) => html`
  <p class="failure" role="alert"><${Message} text=${sentence(error.message)} /> <button onClick=${retry}>Try again</button></p>`;

// What `children` makes of a source's data, once there are some.
export function Loaded({ source, waiting = "Loading…", children }) {
  const failure = source.error && html`<${Failure} error=${source.error} retry=${() => source.load()} />`;
  if (source.data === undefined) return failure || html`<p class="muted waiting">${waiting}</p>`;
  return html`${failure}${children(source.data)}`;
}

export const Section = ({ title, note, children }) => html`
  <section aria-label=${title} tabindex="-1"><h2>${title}</h2>${note && html`<p class="muted">${note}</p>`}${children}</section>`;

// What `children` makes of the first of many items, with a button for more.
export function Paged({ items, first = PAGE, children }) {
  const [limit, setLimit] = useState(first);
  return html`
    ${children(items.slice(0, limit))}
    ${items.length > limit && html`<${More} of=${items.length} onClick=${() => setLimit(limit + PAGE)} />`}`;
}

export const More = ({ of, onClick }) => html`<button class="more" data-repeats onClick=${onClick}>Show more${of && ` of ${of.toLocaleString()}`}</button>`;

const withStore = (command) => command.replace("--store STORE", (unknown) => overview.data?.store_option ?? unknown);

// A message, in which backticks mark commands for the terminal.
export const Message = ({ text }) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html`<code>${withStore(part)}</code>` : part));

export const Share = ({ of }) => html`
  <span class="share"><span class="bar"><span style=${{ width: percent(of) }} /></span><span class="number">${percent(of)}</span></span>`;

export const Tile = ({ picture, image, tabindex, children, ...attributes }) => html`
  <div class="tile" title=${image} data-picture=${picture} ...${attributes}>
    <a href=${here({ picture })} tabindex=${tabindex}><img src=${thumbnail(picture)} alt=${image} loading="lazy" /></a>
    ${children}
  </div>`;

export const Keys = ({ of }) => html`
  <p class="keys">${Object.entries(of).map(([key, what]) => html`<span><kbd>${key}</kbd>${what}</span>`)}</p>`;

// It makes all that is outside it inert, so the toast moves in.
export function Dialog({ onClose, children }) {
  const dialog = useRef();
  useEffect(() => {
    const node = dialog.current;
    node.showModal();
    return () => node.close();
  }, []);
  const cancel = (event) => (event.preventDefault(), onClose());
  return html`
    <dialog ref=${dialog} aria-label="Picture" onCancel=${cancel} onClick=${(event) => event.target === dialog.current && event.detail < 2 && onClose()}>
      <button class="close quiet" aria-label="Close" onClick=${onClose}>×</button>
      <div class="picture" tabindex="-1">${children}</div>
      <${Toast} />
    </dialog>`;
}
