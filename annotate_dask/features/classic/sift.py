"""Upright SIFT (Lowe, IJCV 2004) at many points, from gradient images that they all share."""

from __future__ import annotations

import cv2
import numpy as np
from numba import njit

from annotate_dask.numerics.arrays import Float32s, Ints

# A descriptor covers 4 × 4 cells of this many pixels.
CELL = 4
ORIENTATIONS = 8
SIFT_SIZE = 16 * ORIENTATIONS
# Under this gradient energy a patch is mostly noise, and its descriptor fades to zero.
FLAT = 60.0


_MARGIN = 2 * CELL
_CENTRES = np.arange(4) - 1.5
_OFFSETS = (_CENTRES * CELL).astype(np.int64) + _MARGIN
_WINDOW = (
    np.exp(-(_CENTRES[:, None] ** 2 + _CENTRES**2) / 8).astype(np.float32).repeat(ORIENTATIONS)
)
_TENT = 1 - np.abs(np.arange(1 - CELL, CELL, dtype=np.float32)) / CELL


def root_sift(grey: Float32s, rows: Ints, columns: Ints, blur: float = 0.8) -> Float32s:
    """Compute RootSIFT descriptors at the given points, as (n_points, SIFT_SIZE).

    A descriptor has length 1 unless its patch is flat, and Euclidean distances between descriptors
    are Hellinger distances between their histograms. The Gaussian window is applied per cell, not
    per pixel; otherwise this is the square root of OpenCV's descriptor.
    """
    smooth = cv2.GaussianBlur(grey, (0, 0), blur)
    dx = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, ksize=1)
    dy = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, ksize=1, scale=-1)
    planes = _orientation_planes(*cv2.cartToPolar(dx, dy))
    pooled = cv2.sepFilter2D(planes, -1, _TENT, _TENT, borderType=cv2.BORDER_CONSTANT)
    corners = rows * pooled.shape[1] + columns
    cells = corners[:, None] + (_OFFSETS[:, None] * pooled.shape[1] + _OFFSETS).ravel()
    values = pooled.reshape(-1, ORIENTATIONS).take(cells, axis=0).reshape(len(rows), -1)
    _normalise(values)
    return values


@njit(cache=True, nogil=True)
def _orientation_planes(magnitude: Float32s, angle: Float32s) -> Float32s:
    """Split each gradient between its two nearest orientations, in a padded plane for each."""
    height, width = magnitude.shape
    planes = np.zeros((height + 2 * _MARGIN, width + 2 * _MARGIN, ORIENTATIONS), np.float32)
    for row in range(height):
        for column in range(width):
            position = angle[row, column] * np.float32(ORIENTATIONS / (2 * np.pi))
            lower = int(position)
            upper_share = (position - np.float32(lower)) * magnitude[row, column]
            r, c = row + _MARGIN, column + _MARGIN
            planes[r, c, lower % ORIENTATIONS] = magnitude[row, column] - upper_share
            planes[r, c, (lower + 1) % ORIENTATIONS] = upper_share
    return planes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _normalise(descriptors: Float32s) -> None:
    """Turn raw SIFT histograms into RootSIFT descriptors, in place.

    Each is weighted by the Gaussian window, capped at a fifth of its length, scaled to sum to 1 (or
    less for a flat patch), and replaced by its square root.
    """
    for point in range(len(descriptors)):
        values, squares, total = descriptors[point], np.float32(0), np.float32(1e-12)
        for i in range(len(values)):
            values[i] *= _WINDOW[i]
            squares += values[i] * values[i]
        energy = np.sqrt(squares)
        for i in range(len(values)):
            values[i] = min(values[i], np.float32(0.2) * energy)
            total += values[i]
        factor = np.float32(min(energy / FLAT, 1.0) ** 2 / total)
        for i in range(len(values)):
            values[i] = np.sqrt(values[i] * factor)
