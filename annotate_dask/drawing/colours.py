"""One colour for each word, the same in every picture."""

import colorsys
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import chain, count

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

Colour = tuple[int, int, int]

#: The first words' colours, picked by hand so that they are easy to tell apart and to name.
_FIRST_COLOURS = (
    *("#3d9bff", "#ffd21f", "#a259f7", "#12cfc4", "#ff8a1f", "#8fdc2e", "#f23fc3", "#0b8f4d"),
    *("#ee2f3a", "#2b3fd6", "#ffb3c7", "#94592b", "#b7f5d8", "#7a1f6b", "#c9b8ff", "#8a8a12"),
    *("#0d6b82", "#ffe9ad", "#8f1226", "#9fe0ff", "#56607a"),
)


def word_colour(word: str, vocabulary: Sequence[str]) -> Colour:
    """Return the RGB colour that a word of this vocabulary has in overlays and label maps."""
    red, green, blue = palette(len(vocabulary))[vocabulary.index(word) + 1].tolist()
    return red, green, blue


@lru_cache(maxsize=8)
def palette(n_words: int) -> NDArray[np.uint8]:
    """Return distinct RGB colours, (n_words + 1, 3): black for label 0, then one for each word.

    A longer palette starts with the shorter one.
    """
    colours: dict[tuple[int, ...], None] = {(0, 0, 0): None}
    candidates = chain(map(ImageColor.getrgb, _FIRST_COLOURS), _spread_colours())
    while len(colours) <= n_words:
        colours[next(candidates)] = None
    table = np.array(list(colours), np.uint8)
    table.flags.writeable = False
    return table


def _spread_colours() -> Iterator[tuple[int, ...]]:
    """Yield colours without end. Irrational steps in HSV keep successive ones far apart."""
    for n in count(1):
        hue, saturation, value = n * 5**0.5 % 1, n * 2**0.5 % 1, n * 3**0.5 % 1
        rgb = colorsys.hsv_to_rgb(hue, 0.35 + 0.65 * saturation, 0.55 + 0.45 * value)
        yield tuple(round(255 * channel) for channel in rgb)
