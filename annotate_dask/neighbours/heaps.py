"""Compiled max-heaps that keep each query's nearest rows during a search of the index.

An entry is one 64-bit integer: the bits of a squared distance above a row's number. Floats that are
not negative sort as their bits do, so one comparison orders by distance and breaks ties by row.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s

Heaps = NDArray[np.int64]


def empty_heaps(limits: Float32s, length: int) -> Heaps:
    """Make (n_queries, length) empty heaps that admit only squared distances under `limits`."""
    bits = np.where(limits > 0, limits, 0).astype(np.float32).view(np.int32)
    return np.repeat(bits.astype(np.int64)[:, None] << 32, length, axis=1)


def unpack(heaps: Heaps) -> tuple[Float32s, NDArray[np.int32]]:
    """Split heaps into squared distances and rows. An empty slot has its limit, and row -1."""
    return (heaps >> 32).astype(np.int32).view(np.float32), heaps.astype(np.int32) - 1


@njit(cache=True, nogil=True)
def offer(
    heaps: Heaps,
    queries: NDArray[np.intp],
    query_squares: Float32s,
    rows: NDArray[np.int32],
    row_squares: Float32s,
    products: Float32s,
) -> None:
    """Push `rows` onto the heaps of `queries`, wherever they are nearer than the farthest entry.

    The distances come from the squared lengths and from `products`, the (n_queries, n_rows) dot
    products.
    """
    squares = np.empty(len(rows), np.float32)
    bits = squares.view(np.int32)
    for i in range(len(queries)):
        heap, own = heaps[queries[i]], query_squares[queries[i]]
        for j in range(len(rows)):
            squares[j] = own + row_squares[j] - np.float32(2) * products[i, j]
        for j in range(len(rows)):
            # Rounding can take a square below zero.
            entry = np.int64(max(bits[j], 0)) << 32 | (rows[j] + 1)
            if entry < heap[0]:
                _replace_top(heap, entry)


@njit(cache=True, nogil=True, inline="always")
def _replace_top(heap: Heaps, entry: int) -> None:
    place, child = 0, 1
    while child < len(heap):
        if child + 1 < len(heap):
            child += heap[child + 1] > heap[child]
        if heap[child] <= entry:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place] = entry
