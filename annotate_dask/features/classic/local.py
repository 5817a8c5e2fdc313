"""SIFT and hue descriptors on a multiscale grid and at Harris points."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

SCALES = (1.0, 2**-0.5, 0.5, 2**-1.5)
GRID_STEP = 5
HARRIS_POINTS = 150
# A descriptor covers 4 × 4 cells of this many pixels of its pyramid level.
CELL = 4
ORIENTATIONS = 8
HUE_BINS = 36
# Under this gradient energy a patch is mostly noise, and its descriptor fades to zero.
FLAT = 60.0

Floats = NDArray[np.float32]


class LocalDescriptors(NamedTuple):
    """One row per point. `rows` and `columns` place it in the full picture."""

    rows: NDArray[np.int64]
    columns: NDArray[np.int64]
    is_harris: NDArray[np.bool_]
    sift: Floats
    hue: Floats


def local_descriptors(rgb: NDArray[np.uint8]) -> LocalDescriptors:
    levels = (_describe_level(rgb, scale) for scale in SCALES)
    return LocalDescriptors(*map(np.concatenate, zip(*levels, strict=True)))


def _describe_level(rgb: NDArray[np.uint8], scale: float) -> LocalDescriptors:
    height, width = rgb.shape[:2]
    level = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(level, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grid = np.mgrid[2 : len(grey) : GRID_STEP, 2 : grey.shape[1] : GRID_STEP].reshape(2, -1)
    corners = cv2.goodFeaturesToTrack(
        grey, round(HARRIS_POINTS * scale * width * height / 192 / 128) + 1, 1e-3, 2,
        useHarrisDetector=True,
    )  # fmt: skip
    harris = np.empty((2, 0)) if corners is None else corners.reshape(-1, 2).T[::-1]
    rows, columns = np.hstack([grid, harris]).astype(np.int64)
    return LocalDescriptors(
        ((rows + 0.5) * height / grey.shape[0]).astype(np.int64),
        ((columns + 0.5) * width / grey.shape[1]).astype(np.int64),
        np.arange(len(rows)) >= grid.shape[1],
        _root_normalise(sift(grey, rows, columns)),
        hue(level, rows, columns),
    )


def sift(
    grey: Floats, rows: NDArray[np.int64], columns: NDArray[np.int64], blur: float = 0.8
) -> Floats:
    """(n_points, 128) upright SIFT, of length 1 unless the patch is flat.

    All points read their cells from one set of pooled gradient images. The Gaussian window is
    applied per cell, not per pixel; otherwise this is OpenCV's descriptor.
    """
    smooth = cv2.GaussianBlur(grey, (0, 0), blur)
    dx = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, ksize=1)
    dy = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, ksize=1)
    magnitude, angle = cv2.cartToPolar(dx, -dy)
    tent = 1 - np.abs(np.arange(1 - CELL, CELL, dtype=np.float32)) / CELL
    planes = _orientation_planes(magnitude, angle, 2 * CELL)
    pooled = cv2.sepFilter2D(planes, -1, tent, tent, borderType=cv2.BORDER_CONSTANT)

    centres = np.arange(4) - 1.5
    offsets = (centres * CELL).astype(int) + 2 * CELL
    places = (rows * pooled.shape[1] + columns)[:, None]
    cells = places + (offsets[:, None] * pooled.shape[1] + offsets).ravel()
    window = np.exp(-(centres[:, None] ** 2 + centres**2) / 8).astype(np.float32)
    values = pooled.reshape(-1, ORIENTATIONS).take(cells, axis=0).reshape(len(rows), -1)
    values *= np.repeat(window.ravel(), ORIENTATIONS)

    energy = _lengths(values)
    np.minimum(values, 0.2 * energy, out=values)
    return values * (np.minimum(energy / FLAT, 1) / np.maximum(_lengths(values), 1e-12))


def hue(rgb: NDArray[np.uint8], rows: NDArray[np.int64], columns: NDArray[np.int64]) -> Floats:
    """(n_points, HUE_BINS) square roots of hue histograms in which grey pixels count little.

    Van de Weijer and Schmid, "Coloring local feature extraction", ECCV 2006.
    """
    red, green, blue = np.moveaxis(rgb.astype(np.float32), 2, 0)
    saturation, angle = cv2.cartToPolar((red + green - 2 * blue) / 6**0.5, (red - green) / 2**0.5)
    bins = ((angle * (HUE_BINS / (2 * np.pi))).astype(np.int32) % HUE_BINS).astype(np.uint8)
    histograms = _patch_histograms(bins, saturation, rows, columns, 2 * CELL)
    # As if each pixel had two more units of saturation, so that a grey patch stays near zero.
    histograms /= histograms.sum(axis=1, keepdims=True) + 2 * (4 * CELL) ** 2
    return np.sqrt(histograms, out=histograms)


def _lengths(values: Floats) -> Floats:
    return np.sqrt(np.einsum("ij,ij->i", values, values))[:, None]


def _root_normalise(values: Floats) -> Floats:
    """RootSIFT, keeping each row's length: Euclidean k-means then follows Hellinger distance."""
    roots = np.sqrt(values)
    roots *= _lengths(values) / np.maximum(_lengths(roots), 1e-12)
    return roots


@njit(cache=True, nogil=True)
def _orientation_planes(magnitude: Floats, angle: Floats, margin: int) -> Floats:
    height, width = magnitude.shape
    planes = np.zeros((height + 2 * margin, width + 2 * margin, ORIENTATIONS), np.float32)
    for row in range(height):
        for column in range(width):
            position = angle[row, column] * (ORIENTATIONS / (2 * np.pi))
            lower = int(position)
            upper_share = (position - lower) * magnitude[row, column]
            r, c = row + margin, column + margin
            planes[r, c, lower % ORIENTATIONS] = magnitude[row, column] - upper_share
            planes[r, c, (lower + 1) % ORIENTATIONS] = upper_share
    return planes


@njit(cache=True, nogil=True)
def _patch_histograms(
    bins: NDArray[np.uint8],
    weights: Floats,
    rows: NDArray[np.int64],
    columns: NDArray[np.int64],
    radius: int,
) -> Floats:
    height, width = bins.shape
    histograms = np.zeros((len(rows), HUE_BINS), np.float32)
    for i in range(len(rows)):
        for r in range(max(rows[i] - radius, 0), min(rows[i] + radius, height)):
            for c in range(max(columns[i] - radius, 0), min(columns[i] + radius, width)):
                histograms[i, bins[r, c]] += weights[r, c]
    return histograms
