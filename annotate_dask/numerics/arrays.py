"""Aliases for the common array types, and small helpers to select, normalise and quantise."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Float32s = NDArray[np.float32]
Float64s = NDArray[np.float64]
Ints = NDArray[np.int64]
Pixels = NDArray[np.uint8]


#: The most entries in an array of (rows, words) that one step should hold in memory.
SCORES_AT_ONCE = 1 << 22


def rows_at_once(most: int, n_words: int) -> int:
    """Return a batch size of at most `most` rows whose scores for `n_words` fit in memory."""
    return max(1, min(most, SCORES_AT_ONCE // max(n_words, 1)))


def smallest(values: NDArray[Any], n: int) -> NDArray[np.intp]:
    """Return the indices of the `n` smallest values, as a stable `argsort` would, but faster."""
    rows = np.arange(len(values))
    if 0 < n < len(values):
        rows = np.flatnonzero(values <= np.partition(values, n - 1)[n - 1])
    return rows[np.argsort(values[rows], kind="stable")[:n]]


def unit_rows(vectors: NDArray[Any]) -> Float32s:
    """Scale vectors to unit length along the last axis. A vector of zeros stays zero."""
    vectors = np.asarray(vectors, np.result_type(vectors, np.float32))
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return (vectors / np.maximum(lengths, 1e-12)).astype(np.float32, copy=False)


def directions_in_bytes(vectors: Float32s) -> NDArray[np.int8]:
    """Quantise rows to int8, each scaled so that its largest magnitude is 127. Lengths are lost."""
    peaks = np.maximum(np.abs(vectors).max(axis=1, keepdims=True), np.finfo(np.float32).eps)
    return np.rint(vectors * (127 / peaks)).astype(np.int8)


def coarse_directions(vectors: Float32s, step: float) -> NDArray[np.int8]:
    """Quantise rows to a few levels of int8, so that they compress well. Lengths are lost.

    The levels are `step` times the row's root mean square apart. That shrinks cosine similarities
    by about step² / 24, and hardly changes their order.
    """
    levels = unit_rows(vectors) * (np.sqrt(vectors.shape[1]) / step)
    return np.rint(levels).clip(-127, 127).astype(np.int8)
