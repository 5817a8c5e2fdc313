// A video's player, which starts at one frame's moment, and the links to its other frames.

import { html, useState } from "../core/drawing.js";
import { go, here } from "../core/navigation.js";
import { thumbnail } from "../core/requests.js";
import { clock } from "../core/text.js";

// The regions belong to one frame, so the style sheet hides them once the player has left it.
export function Player({ picture, time, image }) {
  const [hasLeft, setLeft] = useState(false);
  const [hasFailed, setFailed] = useState(false);
  if (hasFailed) return html`<p class="unplayable">This video cannot be played here: the browser does not know its format, or its file is out of reach.</p>`;
  return html`
    <video src="/api/pictures/${picture}/video#t=${time}" aria-label=${image} controls playsinline preload="metadata" data-left=${hasLeft}
      onTimeUpdate=${({ target }) => setLeft(Math.abs(target.currentTime - time) > 0.1)}
      onLoadedMetadata=${({ target }) => setFailed(!target.videoWidth)} onError=${() => setFailed(true)} />`;
}

export const Moments = ({ moments, picture: current }) => html`
  <nav class="moments" aria-label="Moments of the video">
    ${moments.map(({ picture, time }) => html`
      <button aria-current=${picture === current} onClick=${() => go(here({ picture }), { replace: true })}>
        <img src=${thumbnail(picture)} alt="" />${clock(time)}
      </button>`)}
  </nav>`;
