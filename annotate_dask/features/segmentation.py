"""Felzenszwalb and Huttenlocher's graph-based segmentation (IJCV 2004).

scikit-image's version would be the costliest step of describing, so this one is compiled with
Numba. A test requires the same result of both, and `benchmarks/kernel_speed.py` times them.
"""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

SMOOTHING = 0.8
# The smallest segment's share of the picture. It also keeps segment numbers within one byte.
SMALLEST_SHARE = 1 / 100
# Row and column steps to the four later neighbours of a pixel.
_STEPS = np.array([(0, 1), (1, 0), (1, 1), (1, -1)])
# The number of bits that each pass of the radix sort handles.
_DIGIT = 11


def segment(rgb: NDArray[np.uint8], scale: float) -> NDArray[np.uint8]:
    """Segment a picture, and return a (height, width) map of segment numbers, 0 for the largest.

    A larger `scale` gives larger segments.
    """
    min_size = int(np.ceil(rgb.shape[0] * rgb.shape[1] * SMALLEST_SHARE))
    roots = felzenszwalb(rgb, scale, SMOOTHING, min_size)
    areas = np.bincount(roots.ravel())
    found = np.flatnonzero(areas > 0)
    numbers = np.zeros(len(areas), np.uint8)
    numbers[found[np.argsort(-areas[found], kind="stable")]] = np.arange(len(found))
    return numbers.take(roots)


def felzenszwalb(
    rgb: NDArray[np.uint8], scale: float, sigma: float, min_size: int
) -> NDArray[np.uint32]:
    """Segment a picture as scikit-image's function of this name does, with the same arguments.

    The result is (height, width). The pixels of a segment share one arbitrary value.
    """
    side = 2 * int(4 * sigma + 0.5) + 1
    smooth = cv2.GaussianBlur(
        rgb.astype(np.float32), (side, side), sigma, borderType=cv2.BORDER_REFLECT
    )
    edges, costs = _sorted_edges(_edge_costs(smooth).ravel())
    height, width = rgb.shape[:2]
    offsets = (_STEPS @ (width, 1)).astype(np.uint32)
    roots = _merge(edges, costs, offsets, height * width, float(scale), min_size)
    return roots.reshape(height, width)


@njit(cache=True, nogil=True)
def _edge_costs(image: NDArray[np.float32]) -> NDArray[np.float32]:
    height, width, _ = image.shape
    costs = np.full((height, width, len(_STEPS)), np.inf, np.float32)
    for row in range(height):
        for column in range(width):
            for step in range(len(_STEPS)):
                r, c = row + _STEPS[step, 0], column + _STEPS[step, 1]
                if r < height and 0 <= c < width:
                    total = np.float32(0)
                    for channel in range(3):
                        total += (image[row, column, channel] - image[r, c, channel]) ** 2
                    costs[row, column, step] = np.sqrt(total)
    return costs


@njit(cache=True, nogil=True)
def _sorted_edges(costs: NDArray[np.float32]) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
    """Sort the finite costs, stably and cheapest first, and return their indices and values.

    Non-negative floats sort as their bits do, so this is a radix sort. On some processors it is
    several times faster than NumPy's.
    """
    items, n = np.empty(len(costs), np.uint64), 0
    counts = np.zeros((3, 1 << _DIGIT), np.uint32)
    for place, bits in enumerate(costs.view(np.uint32)):
        if costs[place] < np.inf:
            items[n] = np.uint64(bits) << np.uint64(32) | np.uint64(place)
            for radix_pass in range(3):
                counts[radix_pass, _digit(items[n], radix_pass)] += 1
            n += 1
    items, spare = items[:n], np.empty(n, np.uint64)
    for radix_pass in range(3):
        starts = (np.cumsum(counts[radix_pass]) - counts[radix_pass]).astype(np.uint32)
        for item in items:
            digit = _digit(item, radix_pass)
            spare[starts[digit]] = item
            starts[digit] += 1
        items, spare = spare, items
    return items.astype(np.uint32), (items >> np.uint64(32)).astype(np.uint32).view(np.float32)


@njit(cache=True, nogil=True)
def _digit(item: Any, radix_pass: int) -> Any:
    return item >> np.uint64(32 + _DIGIT * radix_pass) & np.uint64((1 << _DIGIT) - 1)


@njit(cache=True, nogil=True)
def _root(parents: NDArray[np.uint32], pixel: Any) -> Any:
    # Nearly every pixel's parent is already its root, so the loop seldom runs.
    root = parents[pixel]
    while parents[root] != root:
        root = parents[root]
    parents[pixel] = root
    return root


@njit(cache=True, nogil=True, error_model="numpy")
def _merge(
    edges: NDArray[np.uint32],
    costs: NDArray[np.float32],
    offsets: NDArray[np.uint32],
    n_pixels: int,
    scale: float,
    min_size: int,
) -> NDArray[np.uint32]:
    """Join pixels into segments by union-find, and return each pixel's root.

    `edges` are sorted by their `costs`. An edge is 4 × its pixel + its index in `offsets`. The
    numbers are unsigned because Numba indexes faster with those.
    """
    parents = np.arange(n_pixels, dtype=np.uint32)
    sizes = np.ones(n_pixels, np.int32)
    limits = np.full(n_pixels, scale)
    # The first pass joins similar segments. The second joins small ones, over the edges left.
    for second_pass in (False, True):
        n_left = 0
        for i in range(len(edges)):
            pixel, step = np.uint32(edges[i] >> 2), np.uint32(edges[i] & 3)
            a, b = _root(parents, pixel), _root(parents, np.uint32(pixel + offsets[step]))
            if a == b:
                continue
            if second_pass:
                join = min(sizes[a], sizes[b]) < min_size
            else:
                join = costs[i] < min(limits[a], limits[b])
            if join:
                if sizes[a] < sizes[b]:
                    a, b = b, a
                parents[b] = a
                sizes[a] += sizes[b]
                limits[a] = costs[i] + scale / sizes[a]
            else:
                edges[n_left] = edges[i]
                n_left += 1
        edges = edges[:n_left]
    for each in range(n_pixels):
        parents[each] = _root(parents, each)
    return parents
