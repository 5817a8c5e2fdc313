"""Pooling a network's patch tokens into one vector for each segment."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Pixels, unit_rows


def segment_vectors(
    patches: NDArray[np.int8], grid: NDArray[np.integer], segment_map: Pixels
) -> NDArray[np.float16]:
    """Average the patch tokens of each segment, into unit vectors of shape (n_segments, width).

    `patches` is (rows * columns, width), and `grid` is (rows, columns). Each patch is weighted by
    the number of pixels that it shares with the segment.
    """
    (rows, columns), (height, width) = grid, segment_map.shape
    patch_map = np.arange(height)[:, None] * rows // height * columns
    patch_map = patch_map + np.arange(width) * columns // width
    cells = segment_map.astype(np.int64) * len(patches) + patch_map
    shared = np.bincount(cells.ravel(), minlength=(int(segment_map.max()) + 1) * len(patches))
    sums = shared.reshape(-1, len(patches)).astype(np.float32) @ unit_rows(patches)
    return unit_rows(sums).astype(np.float16)
