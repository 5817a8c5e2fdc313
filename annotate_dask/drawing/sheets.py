"""Pages of several pictures: contact sheets of search results, and explanations of a keyword."""

from collections.abc import Sequence
from math import ceil, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from annotate_dask.drawing.text import FAINT_INK, INK, PANEL, PAPER, fit, font

_MARGIN, _GAP, _TITLE_HEIGHT, _LINE_HEIGHT = 24, 16, 44, 19
_MIN_PAGE_WIDTH = 480
_MAX_CAPTION_LINES = 6


class Tile(NamedTuple):
    """One picture for a sheet, (h, w, 3), and the lines of its caption. The first line is bold."""

    rgb: NDArray[np.uint8]
    caption: Sequence[str] = ()


def contact_sheet(tiles: Sequence[Tile], title: str) -> Image.Image:
    """Draw the tiles as a grid in reading order, under a title."""
    columns = len(tiles) if len(tiles) <= 4 else min(8, max(4, ceil(sqrt(len(tiles)))))
    return _page(title, [_grid(tiles, columns, side=240)] if tiles else [])


def explanation(
    rgb: NDArray[np.uint8], heat: NDArray[np.floating] | None, title: str, tiles: Sequence[Tile]
) -> Image.Image:
    """Draw a picture with one word's region lit, beside `tiles` of the examples that support it.

    `heat` is (h, w) between 0 and 1, and may be coarser than the picture. If it is None, the
    picture is drawn unchanged.
    """
    picture = _scaled(rgb, (600, 520))
    if heat is not None:
        picture = _spotlight(picture, heat)
    columns = min(4, ceil(sqrt(len(tiles))))
    return _page(title, [picture, _grid(tiles, columns, side=200)] if tiles else [picture])


def _spotlight(picture: Image.Image, heat: NDArray[np.floating]) -> Image.Image:
    """Keep the picture where the heat is 1, and let it fade to a dim grey where it is 0."""
    light = Image.fromarray(np.rint(255 * np.nan_to_num(heat).clip(0, 1)).astype(np.uint8))
    dim = picture.convert("L").point(lambda grey: 14 + 0.4 * grey).convert("RGB")
    return Image.composite(picture, dim, light.resize(picture.size, Image.Resampling.BILINEAR))


def _page(title: str, parts: Sequence[Image.Image]) -> Image.Image:
    """Draw a title above images that stand side by side."""
    width = max(_MIN_PAGE_WIDTH, _MARGIN + sum(part.width + _MARGIN for part in parts))
    height = 2 * _MARGIN + _TITLE_HEIGHT + max((part.height for part in parts), default=0)
    page, face = Image.new("RGB", (width, height), PAPER), font(22, bold=True)
    ImageDraw.Draw(page).text((_MARGIN, _MARGIN), fit(title, face, width - 2 * _MARGIN), INK, face)
    x = _MARGIN
    for part in parts:
        page.paste(part, (x, _MARGIN + _TITLE_HEIGHT))
        x += part.width + _MARGIN
    return page


def _grid(tiles: Sequence[Tile], columns: int, side: int) -> Image.Image:
    """Draw tiles uncropped, in frames that are `side` wide and shaped like the median picture."""
    aspect = np.median([tile.rgb.shape[0] / tile.rgb.shape[1] for tile in tiles])
    frame = side, round(side * float(np.clip(aspect, 0.5, 1.25)))
    n_lines = min(_MAX_CAPTION_LINES, max(len(tile.caption) for tile in tiles))
    step_x, step_y = side + _GAP, frame[1] + 6 + n_lines * _LINE_HEIGHT + _GAP
    size = columns * step_x - _GAP, ceil(len(tiles) / columns) * step_y - _GAP
    grid = Image.new("RGB", size, PAPER)
    draw = ImageDraw.Draw(grid)
    for index, tile in enumerate(tiles):
        x, y = index % columns * step_x, index // columns * step_y
        picture = _scaled(tile.rgb, frame)
        grid.paste(PANEL, (x, y, x + side, y + frame[1]))
        grid.paste(picture, (x + (side - picture.width) // 2, y + (frame[1] - picture.height) // 2))
        for line, text in enumerate(tile.caption[:n_lines]):
            face, ink = font(13, bold=not line), FAINT_INK if line else INK
            draw.text((x, y + frame[1] + 6 + line * _LINE_HEIGHT), fit(text, face, side), ink, face)
    return grid


def _scaled(rgb: NDArray[np.uint8], frame: tuple[int, int]) -> Image.Image:
    """Resize a picture to fit the frame. Even a thin panorama keeps one row of pixels."""
    height, width = rgb.shape[:2]
    zoom = min(frame[0] / width, frame[1] / height)
    size = max(1, round(width * zoom)), max(1, round(height * zoom))
    return Image.fromarray(rgb).resize(size, Image.Resampling.LANCZOS, reducing_gap=3)
