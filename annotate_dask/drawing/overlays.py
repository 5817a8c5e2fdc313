"""Overlays: photos on which each word's region is tinted, outlined and named."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageEnhance

from annotate_dask.drawing.colours import palette
from annotate_dask.drawing.text import FAINT_INK, INK, PAPER, fit, font

MIN_SIDE = 640
#: The long side at which photos are decoded for an overlay.
OVERLAY_SIDE = 1024
MAX_LEGEND_WORDS = 40
_TINT = 0.38
_MIN_WIDTH = 320


def overlay(
    rgb: NDArray[np.uint8], labels: NDArray[np.integer], vocabulary: Sequence[str]
) -> Image.Image:
    """Draw the labelled regions on a photo, above a legend that starts with the largest region.

    `rgb` is (h, w, 3). In `labels`, (h, w), 0 is unlabelled and n is ``vocabulary[n - 1]``. A photo
    whose long side is under `MIN_SIDE` is enlarged to that.
    """
    if labels.shape != rgb.shape[:2]:
        raise ValueError(f"labels have the shape {labels.shape}, and the photo {rgb.shape[:2]}")
    photo, labels = Image.fromarray(rgb), labels.astype(np.uint16, copy=False)
    areas = np.bincount(labels.ravel())
    if (zoom := MIN_SIDE / max(photo.size)) > 1:
        size = round(photo.width * zoom), round(photo.height * zoom)
        photo = photo.resize(size, Image.Resampling.BICUBIC)
        labels = np.asarray(Image.fromarray(labels).resize(size, Image.Resampling.NEAREST))
    unit = max(photo.size) / MIN_SIDE  # everything drawn grows with the photo
    colours = palette(len(vocabulary))
    # Desaturate the photo, or a tint would not look like its swatch in the legend.
    photo = ImageEnhance.Color(photo).enhance(0.5)
    opacity = np.where(_outlines(labels, round(2 * unit)), np.uint8(255), np.uint8(255 * _TINT))
    photo.paste(Image.fromarray(colours[labels]), mask=Image.fromarray(opacity * (labels > 0)))

    present = [label for label in np.argsort(-areas, kind="stable") if label and areas[label]]
    words = {int(label): vocabulary[label - 1] for label in present[:MAX_LEGEND_WORDS]}
    _name_regions(photo, labels, words, unit)
    entries: list[tuple[str, tuple[int, ...] | None]] = [
        (word, tuple(colours[label].tolist())) for label, word in words.items()
    ]
    if len(present) > len(words):
        entries.append((f"and {len(present) - len(words)} more", None))
    width = max(photo.width, round(_MIN_WIDTH * unit))
    legend = _legend(entries or [("no regions", None)], width, unit)
    page = Image.new("RGB", (width, photo.height + legend.height), PAPER)
    page.paste(photo, ((width - photo.width) // 2, 0))
    page.paste(legend, (0, photo.height))
    return page


def _outlines(labels: NDArray, thickness: int) -> NDArray:
    """Mark the pixels near another label. Each side of a border gets a line in its own colour."""
    square = np.ones((2 * thickness + 1, 2 * thickness + 1), np.uint8)
    return cv2.morphologyEx(labels, cv2.MORPH_GRADIENT, square) > 0


def _name_regions(photo: Image.Image, labels: NDArray, words: dict[int, str], unit: float) -> None:
    """Write each word where its region is widest, so that no reader depends on colour alone."""
    step, face = round(2 * unit), font(round(14 * unit), bold=True)
    draw, coarse = ImageDraw.Draw(photo, "RGBA"), np.pad(labels[::step, ::step], 1)
    taken = np.zeros(coarse.shape, bool)
    for label, word in words.items():
        clearance = cv2.distanceTransform((coarse == label).view(np.uint8), cv2.DIST_L2, 3)
        if clearance.max() * step < 11 * unit:
            continue
        # A band is about equally wide in many places. Take the one nearest its middle.
        widest = np.argwhere(clearance >= 0.9 * clearance.max())
        row, column = widest[np.square(widest - widest.mean(axis=0)).sum(axis=1).argmin()]
        text = fit(word, face, photo.width / 3)
        rx, ry = face.getlength(text) / 2 + 7 * unit, 11 * unit
        x, y = np.clip(column * step, rx, photo.width - rx), row * step
        area = taken[
            max(0, int((y - ry) / step)) : int((y + ry) / step),
            int((x - rx) / step) : int((x + rx) / step),
        ]
        if not area.any():
            area[:] = True
            draw.rounded_rectangle((x - rx, y - ry, x + rx, y + ry), 5 * unit, (16, 20, 26, 185))
            draw.text((x, y), text, PAPER, face, anchor="mm")


def _legend(
    entries: Sequence[tuple[str, tuple[int, ...] | None]], width: int, unit: float
) -> Image.Image:
    """Draw swatches and words from left to right, over as many lines as they need."""
    face, margin, swatch, line = font(round(16 * unit)), 12 * unit, 16 * unit, 26 * unit
    x, y, placed = margin, margin + swatch / 2, []
    for word, colour in entries:
        indent = 1.4 * swatch if colour else 0
        text = fit(word, face, width - 2 * margin - indent)
        length = indent + face.getlength(text)
        if x > margin and x + length > width - margin:
            x, y = margin, y + line
        placed.append((x, y, indent, text, colour))
        x += length + 1.5 * margin
    legend = Image.new("RGB", (width, round(y + swatch / 2 + margin)), PAPER)
    draw = ImageDraw.Draw(legend)
    for x, y, indent, text, colour in placed:
        if colour:
            draw.rounded_rectangle(
                (x, y - swatch / 2, x + swatch, y + swatch / 2), 3 * unit, colour
            )
        draw.text((x + indent, y), text, INK if colour else FAINT_INK, face, anchor="lm")
    return legend
