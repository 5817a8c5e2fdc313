"""Hue histograms of patches, in which grey pixels count little.

Van de Weijer and Schmid, "Coloring local feature extraction", ECCV 2006.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Ints

HUE_BINS = 36
RADIUS = 8
# Saturation is counted in whole parts of this size, so that running sums stay exact.
UNIT = 1 / 64


def hue(rgb: NDArray[np.uint8], rows: Ints, columns: Ints) -> NDArray[np.float32]:
    """Compute the square roots of the hue histograms around points, as (n_points, HUE_BINS)."""
    histograms = _sweep(rgb, *_opponent_colours(), rows, columns, np.argsort(rows))
    # As if each pixel had two more units of saturation, so that a grey patch stays near zero.
    histograms /= histograms @ np.ones((HUE_BINS, 1), np.float32) + 2 * (2 * RADIUS) ** 2 / UNIT
    return np.sqrt(histograms, out=histograms)


@cache
def _opponent_colours() -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """Tabulate each colour's hue bin and saturation, at [red − blue + 255, green − blue + 255]."""
    red, green = np.mgrid[-255:256, -255:256]
    colour = (red + green) / 6**0.5 + 1j * (red - green) / 2**0.5
    bins = np.floor(np.angle(colour) * HUE_BINS / (2 * np.pi) + 1e-9) % HUE_BINS
    return bins.astype(np.uint8), np.rint(np.abs(colour) / UNIT).astype(np.uint16)


@njit(cache=True, nogil=True)
def _sweep(
    rgb: NDArray[np.uint8],
    bins: NDArray[np.uint8],
    saturations: NDArray[np.uint16],
    rows: Ints,
    columns: Ints,
    order: Ints,
) -> NDArray[np.float32]:
    """Sum each point's hue histogram, in one sweep down the picture.

    `order` sorts the points by row. Each column keeps a running histogram over a patch's height.
    """
    height, width, _ = rgb.shape
    strips = np.zeros((width + 2 * RADIUS, HUE_BINS), np.float32)
    histograms = np.zeros((len(rows), HUE_BINS), np.float32)
    centre = -RADIUS
    for point in order:
        while centre < rows[point]:
            for row, sign in ((centre + RADIUS, 1), (centre - RADIUS, -1)):
                for column in range(width if 0 <= row < height else 0):
                    blue = np.int64(rgb[row, column, 2]) - 255
                    colour = rgb[row, column, 0] - blue, rgb[row, column, 1] - blue
                    strips[column + RADIUS, bins[colour]] += np.float32(sign * saturations[colour])
            centre += 1
        patch = strips[columns[point] : columns[point] + 2 * RADIUS]
        for i in range(HUE_BINS):
            total = np.float32(0)
            for column in range(2 * RADIUS):
                total += patch[column, i]
            histograms[point, i] = total
    return histograms
