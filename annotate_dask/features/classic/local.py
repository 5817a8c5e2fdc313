"""SIFT and hue descriptors on a multiscale grid and at Harris points."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate_dask.features.classic.hue import hue
from annotate_dask.features.classic.sift import root_sift

SCALES = (1.0, 2**-0.5, 0.5, 2**-1.5)
GRID_STEP = 5
HARRIS_POINTS = 150


class LocalDescriptors(NamedTuple):
    """A picture's SIFT and hue descriptors, with one row for each point.

    `pixels` has each point's flat index in the picture. `is_harris` tells Harris corners from
    points on the grid.
    """

    pixels: NDArray[np.int64]
    is_harris: NDArray[np.bool_]
    sift: NDArray[np.float32]
    hue: NDArray[np.float32]


def local_descriptors(rgb: NDArray[np.uint8]) -> LocalDescriptors:
    """Compute SIFT and hue descriptors on a grid and at Harris corners, at all `SCALES`."""
    levels = (_describe_level(rgb, scale) for scale in SCALES)
    return LocalDescriptors(*map(np.concatenate, zip(*levels, strict=True)))


@lru_cache
def _grid(height: int, width: int) -> NDArray[np.int64]:
    return np.mgrid[2:height:GRID_STEP, 2:width:GRID_STEP].reshape(2, -1)


def _describe_level(rgb: NDArray[np.uint8], scale: float) -> LocalDescriptors:
    height, width = rgb.shape[:2]
    level = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(level, cv2.COLOR_RGB2GRAY).astype(np.float32)
    grid = _grid(*grey.shape)
    corners = cv2.goodFeaturesToTrack(
        grey, round(HARRIS_POINTS * scale * width * height / 192 / 128) + 1, 1e-3, 2,
        useHarrisDetector=True,
    )  # fmt: skip
    harris = np.empty((2, 0)) if corners is None else corners.reshape(-1, 2).T[::-1]
    rows, columns = np.hstack([grid, harris]).astype(np.int64)
    full_rows = (2 * rows + 1) * height // (2 * grey.shape[0])
    full_columns = (2 * columns + 1) * width // (2 * grey.shape[1])
    return LocalDescriptors(
        full_rows * width + full_columns,
        np.arange(len(rows)) >= grid.shape[1],
        root_sift(grey, rows, columns),
        hue(level, rows, columns),
    )
