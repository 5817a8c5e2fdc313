"""Compiled loops for distances between chosen pairs of rows, and for quantised dot products.

Several histograms lie side by side in one sparse row. A *run* is the stretch of the row's non-zeros
that belongs to one histogram. `runs[i, h]` and `runs[i, h + 1]` are the bounds of the run of row i
and histogram h.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s, Ints

Bins = NDArray[np.uint32]


@njit(cache=True, nogil=True)
def find_runs(indptr: Ints, bins: Bins, edges: Ints) -> Ints:
    """Find where each histogram's non-zeros start and end in each row of a CSR matrix.

    The histograms lie side by side, and start at the columns `edges`.
    """
    runs = np.empty((len(indptr) - 1, len(edges)), np.int64)
    for i in range(len(runs)):
        own = bins[indptr[i] : indptr[i + 1]]
        for h in range(len(edges)):
            runs[i, h] = indptr[i] + np.searchsorted(own, edges[h])
    return runs


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def normalise_runs(runs: Ints, values: Float32s) -> None:
    """Scale `values` in place, so that each histogram of each row sums to 1."""
    for i in range(runs.shape[0]):
        for h in range(runs.shape[1] - 1):
            run, total = values[runs[i, h] : runs[i, h + 1]], 0.0
            for p in range(len(run)):
                total += run[p]
            for p in range(len(run)):
                run[p] /= total


@njit(cache=True, nogil=True, fastmath=True)
def vector_distances(
    queries: Float32s, others: Float32s, edges: Ints, rows: NDArray[np.int32], out: Float32s
) -> None:
    """Write the L2 distances from query i to ``others[rows[i, k]]`` into ``out[i, k]``.

    `edges` bounds each dense descriptor's columns. Rows that are out of range are skipped.
    """
    for i in range(rows.shape[0]):
        for k in range(rows.shape[1]):
            j = rows[i, k]
            if 0 <= j < len(others):
                for d in range(len(edges) - 1):
                    a, b = queries[i, edges[d] : edges[d + 1]], others[j, edges[d] : edges[d + 1]]
                    total = np.float32(0)
                    for p in range(len(a)):
                        total += (a[p] - b[p]) * (a[p] - b[p])
                    out[i, k, d] = np.sqrt(total)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def histogram_distances(
    query_runs: Ints,
    query_bins: Bins,
    query_values: Float32s,
    runs: Ints,
    bins: Bins,
    values: Float32s,
    width: int,
    is_chi2: NDArray[np.bool_],
    rows: NDArray[np.int32],
    out: Float32s,
) -> None:
    """Write the L1 or χ² distances from query i to row ``rows[i, k]`` into ``out[i, k]``.

    They fill the last columns, one for each histogram. Both distances equal the sum of the two
    histograms' masses, minus an overlap to which only shared bins contribute. A bin's overlap is 2
    min(a, b) for L1, and 4ab / (a + b) for χ² = Σ (a − b)² / (a + b).
    """
    first = out.shape[2] - len(is_chi2)
    query = np.zeros(width, np.float32)
    for i in range(rows.shape[0]):
        for p in range(query_runs[i, 0], query_runs[i, -1]):
            query[query_bins[p]] = query_values[p]
        for k in range(rows.shape[1]):
            j = rows[i, k]
            if not 0 <= j < len(runs):
                continue
            for h in range(len(is_chi2)):
                start, stop = np.uint64(runs[j, h]), np.uint64(runs[j, h + 1])
                overlap = np.float32(0)
                if is_chi2[h]:
                    for p in range(start, stop):
                        a = query[bins[p]]
                        overlap += a * values[p] / (a + values[p])
                    overlap += overlap
                else:
                    for p in range(start, stop):
                        overlap += min(query[bins[p]], values[p])
                mass = int(query_runs[i, h + 1] > query_runs[i, h]) + int(stop > start)
                out[i, k, first + h] = np.maximum(mass - 2 * overlap, 0)
        for p in range(query_runs[i, 0], query_runs[i, -1]):
            query[query_bins[p]] = 0


@njit(cache=True, nogil=True)
def look_up(table: Float32s, places: NDArray[np.uint16]) -> Float32s:
    """Return ``table[places]``, without NumPy's conversion of the indices."""
    out = np.empty(len(places), np.float32)
    for i in range(len(places)):
        out[i] = table[places[i]]
    return out


@njit(cache=True, nogil=True, fastmath=True)
def weighted_sums(distances: Float32s, weights: Float32s) -> Float32s:
    """Compute ``distances @ weights``, with rounding that does not depend on a row's position."""
    out = np.empty(distances.shape[:2], np.float32)
    for i in range(distances.shape[0]):
        for k in range(distances.shape[1]):
            total = np.float32(0)
            for d in range(len(weights)):
                total += distances[i, k, d] * weights[d]
            out[i, k] = total
    return out


@njit(cache=True, nogil=True, fastmath=True)
def byte_products(levels: NDArray[np.int8], vector: Float32s) -> Float32s:
    """Compute ``levels @ vector``. NumPy would first copy the int8 matrix to floats."""
    products = np.empty(len(levels), np.float32)
    for i in range(len(levels)):
        total = np.float32(0)
        for j in range(levels.shape[1]):
            total += np.float32(levels[i, j]) * vector[j]
        products[i] = total
    return products


@njit(cache=True, nogil=True)
def add_two_bit_products(
    packed: NDArray[np.uint8], weights: NDArray[np.int16], sums: NDArray[np.int16]
) -> None:
    """Add to `sums` the weighted numbers of each column of `packed`, which has four in each byte.

    `weights` is (len(packed), 4). With 16 bits for a sum, one instruction handles many columns.
    """
    for j in range(len(packed)):
        row, own = packed[j], weights[j]
        # A shifted byte still has the higher numbers in it, so their weights make up for that.
        a, b, c, d = own[0], own[1] - 4 * own[0], own[2] - 4 * own[1], own[3] - 4 * own[2]
        for i in range(len(row)):
            byte = np.int16(row[i])
            sums[i] += byte * a + (byte >> 2) * b + (byte >> 4) * c + (byte >> 6) * d
