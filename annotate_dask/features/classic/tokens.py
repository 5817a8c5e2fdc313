"""The size, position, colour and shape of segments, by which they are clustered into tokens."""

from __future__ import annotations

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import ndimage

from annotate_dask.numerics.arrays import Ints, Pixels


def token_features(rgb: Pixels, lab: Pixels, segment_map: Pixels) -> NDArray[np.float64]:
    """Measure each segment's size, position, colour and shape: (n_segments, 18), unstandardised.

    The columns are relative area; relative x and y; the means, then the deviations, of R, G, B,
    L, a and b; area to squared perimeter; eccentricity; and area to that of the convex hull.
    """
    totals = _totals(rgb, lab, segment_map, int(segment_map.max()) + 1)
    area = totals[:, 0]
    xy, means, squares = np.split(totals[:, 1:] / area[:, None], [1, 9], axis=1)
    centres, variances = means[:, :2], np.maximum(squares - means**2, 0)
    spread = variances[:, 0] + variances[:, 1]
    stretch = np.hypot(variances[:, 0] - variances[:, 1], 2 * (xy[:, 0] - centres.prod(axis=1)))
    boxes = enumerate(ndimage.find_objects(segment_map + 1))
    perimeter, hull_area = np.transpose([_outline(segment_map[box] == n) for n, box in boxes])
    return np.column_stack(
        [
            area / segment_map.size,
            (centres + 0.5) / segment_map.shape[::-1],
            means[:, 2:],
            np.sqrt(variances[:, 2:]),
            area / perimeter**2,
            np.sqrt(2 * stretch / np.maximum(spread + stretch, 1e-12)),
            area / hull_area,
        ]
    )


@njit(cache=True, nogil=True)
def _totals(rgb: Pixels, lab: Pixels, segment_map: Pixels, n_segments: int) -> Ints:
    """Sum over each segment's pixels: 1, xy, then x, y and the six colours, then their squares."""
    totals = np.zeros((n_segments, 18), np.int64)
    for y in range(segment_map.shape[0]):
        for x in range(segment_map.shape[1]):
            own = segment_map[y, x]
            totals[own, 0] += 1
            totals[own, 1] += x * y
            for i, (first, second) in enumerate(((x, x * x), (y, y * y))):
                totals[own, 2 + i] += first
                totals[own, 10 + i] += second
            for i in range(3):
                a, b = np.int64(rgb[y, x, i]), np.int64(lab[y, x, i])
                totals[own, 4 + i] += a
                totals[own, 7 + i] += b
                totals[own, 12 + i] += a * a
                totals[own, 15 + i] += b * b
    return totals


def _outline(mask: NDArray[np.bool_]) -> tuple[float, float]:
    """Return the perimeter of a mask, and the area of its convex hull."""
    outlines = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    # Outlines run through pixel centres; the terms added to them reach the pixels' edges.
    perimeter = sum(cv2.arcLength(outline, closed=True) for outline in outlines) + 4
    hull = cv2.convexHull(np.concatenate(outlines))
    return perimeter, cv2.contourArea(hull) + cv2.arcLength(hull, closed=True) / 2 + 1
