"""Painting tools for the demo's pictures, which record the word that each pixel belongs to.

A *cover* is an alpha mask: an array between 0 and 1 that broadcasts to (HEIGHT, WIDTH).
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageColor, ImageDraw

WORDS = ("sky", "sun", "mountain", "sea", "sand", "grass", "road", "tree", "house", "boat")
WIDTH, HEIGHT = 320, 240
X = np.arange(WIDTH, dtype=np.float32)[None, :]
Y = np.arange(HEIGHT, dtype=np.float32)[:, None]

Colour = str | NDArray


class Canvas:
    """A picture that is being painted, with its label map and its random number generator.

    In `labels`, 0 is unlabelled and n is ``WORDS[n - 1]``.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.rgb = np.zeros((HEIGHT, WIDTH, 3), np.float32)
        self.labels = np.zeros((HEIGHT, WIDTH), np.uint8)

    def paint(self, word: str | None, cover: NDArray, colour: Colour) -> None:
        """Paint `colour` through `cover`, and label those pixels, unless `word` is None."""
        cover = np.broadcast_to(cover, self.labels.shape)
        box = _span(cover.max(axis=1) > 0), _span(cover.max(axis=0) > 0)
        colours = np.broadcast_to(_rgb(colour), self.rgb.shape)[box]
        self.rgb[box] += cover[box][..., None] * (colours - self.rgb[box])
        if word:
            self.labels[cover > 0.5] = WORDS.index(word) + 1

    def noise(self, width: float, height: float, octaves: int = 1) -> NDArray:
        """Make smooth noise, mostly within ±1, whose largest features have this size in pixels."""
        shape = int(HEIGHT / height) + 2, int(WIDTH / width) + 2
        coarse = Image.fromarray(0.5 * self.rng.standard_normal(shape, np.float32))
        noise = np.asarray(coarse.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC))
        if octaves > 1:
            return noise + self.noise(width / 2, height / 2, octaves - 1) / 2
        return noise


def mix(start: Colour, end: Colour, amount: ArrayLike) -> NDArray:
    """Blend two colours: `start` where `amount` is at most 0, and `end` where it is at least 1."""
    weight = np.asarray(amount, np.float32).clip(0, 1)[..., None]
    return _rgb(start) + weight * (_rgb(end) - _rgb(start))


def below(line: NDArray | float) -> NDArray:
    """Return the cover of everything under a line, which is given as a y for each column."""
    return (Y - line).clip(0, 1)


def ellipse(x: float, y: float, rx: float, ry: float, softness: float = 1) -> NDArray:
    """Return the cover of an ellipse around (x, y), whose edge fades over `softness` pixels."""
    distance = np.hypot((X - float(x)) / float(rx), (Y - float(y)) / float(ry))
    return ((1 - distance) * float(min(rx, ry) / softness)).clip(0, 1)


def polygon(corners: ArrayLike) -> NDArray:
    """Return the cover of a polygon, drawn at twice the size to smooth its edge."""
    image = Image.new("L", (2 * WIDTH, 2 * HEIGHT))
    ImageDraw.Draw(image).polygon((2 * np.asarray(corners)).ravel().tolist(), fill=255)
    return np.asarray(image.reduce(2), np.float32) / 255


def _span(covered: NDArray) -> slice:
    return slice(covered.argmax(), len(covered) - covered[::-1].argmax())


def _rgb(colour: Colour) -> NDArray:
    return np.array(ImageColor.getrgb(colour), np.float32) if isinstance(colour, str) else colour
