"""Fonts and colours for text in drawings, and shortening a text to fit a width."""

import unicodedata
from bisect import bisect_right
from functools import lru_cache
from importlib.metadata import distribution

from PIL import ImageFont

PAPER, PANEL, INK, FAINT_INK = "#ffffff", "#eef0f3", "#1b2129", "#5f6b7a"
#: The most characters that are measured. No line can show more, and measuring a huge text is slow.
_MAX_LENGTH = 400


@lru_cache(maxsize=32)
def font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Load DejaVu Sans from matplotlib's files, without importing it, which would take a second."""
    name = f"matplotlib/mpl-data/fonts/ttf/DejaVuSans{'-Bold' if bold else ''}.ttf"
    return ImageFont.truetype(str(distribution("matplotlib").locate_file(name)), size)


def fit(text: str, face: ImageFont.FreeTypeFont, width: float) -> str:
    """Put `text` on one line that is at most `width` pixels wide in the font `face`.

    A text that is too wide loses its middle, because file names tend to differ at their ends.
    """
    text = "".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
    text = " ".join(text.split())
    if len(text) <= _MAX_LENGTH and face.getlength(text) <= width:
        return text

    def shortened(kept: int) -> str:
        return f"{text[: kept // 2]}…{text[len(text) - (kept + 1) // 2 :]}"

    lengths = range(min(len(text), _MAX_LENGTH))
    n_fitting = bisect_right(lengths, width, key=lambda kept: face.getlength(shortened(kept)))
    return shortened(max(n_fitting - 1, 0))
