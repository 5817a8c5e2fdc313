"""The compiled inner loops of the voting models, which sum in float64 without copying inputs."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float64s


@njit(cache=True, nogil=True, fastmath=True)
def weigh(distances: NDArray[np.float32], weights: Float64s) -> Float64s:
    """Combine each neighbour's base distances: out[i, j] = Σ_d distances[i, j, d] weights[d]."""
    out = np.empty(distances.shape[:2])
    for i in range(distances.shape[0]):
        for j in range(distances.shape[1]):
            total = 0.0
            for d in range(len(weights)):
                total += distances[i, j, d] * weights[d]
            out[i, j] = total
    return out


@njit(cache=True, nogil=True, fastmath=True)
def weighted_total(distances: NDArray[np.float32], factors: Float64s) -> Float64s:
    """Apply the transpose of `weigh`: out[d] = Σ_ij distances[i, j, d] factors[i, j]."""
    out = np.zeros(distances.shape[2])
    for i in range(factors.shape[0]):
        for j in range(factors.shape[1]):
            factor = factors[i, j]
            for d in range(len(out)):
                out[d] += distances[i, j, d] * factor
    return out


@njit(cache=True, nogil=True)
def count_votes(
    pi: Float64s, voters: NDArray[np.int32], indptr: NDArray[Any], words: NDArray[Any], n_words: int
) -> Float64s:
    """Add up the weighted votes for each word: out[i, l] = Σ_j pi[i, j] Y[voters[i, j], l].

    Y is a matrix of 0 and 1, given in CSR form by `indptr` and the column indices `words`.
    """
    out = np.zeros((len(pi), n_words))
    for i in range(pi.shape[0]):
        for j in range(pi.shape[1]):
            weight = pi[i, j]
            for p in _votes_of(voters[i, j], indptr):
                out[i, np.uint32(words[p])] += weight
    return out


@njit(cache=True, nogil=True)
def sum_over_votes(
    values: Float64s, voters: NDArray[np.int32], indptr: NDArray[Any], words: NDArray[Any]
) -> Float64s:
    """Apply the transpose of `count_votes`: out[i, j] = Σ_l values[i, l] Y[voters[i, j], l]."""
    out = np.empty(voters.shape)
    for i in range(voters.shape[0]):
        for j in range(voters.shape[1]):
            total = 0.0
            for p in _votes_of(voters[i, j], indptr):
                total += values[i, np.uint32(words[p])]
            out[i, j] = total
    return out


@njit(cache=True, nogil=True)
def _votes_of(voter: Any, indptr: NDArray[Any]) -> range:
    """Return the positions of a voter's words in the CSR arrays, or none for the empty place -1.

    The range is unsigned, because compiled code indexes faster with unsigned numbers.
    """
    return range(np.uint64(indptr[max(voter, 0)]), np.uint64(indptr[voter + 1]))
