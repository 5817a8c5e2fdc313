"""Projecting descriptors to short embeddings, for a quick approximate neighbour search.

The L2 distance between two embeddings follows the sum of the descriptors' own distances.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.neighbours.descriptors import Descriptors, boundaries
from annotate_dask.numerics.principal_axes import principal_axes, principal_axes_of_rows
from annotate_dask.numerics.sharded import Sharded, uniform

#: The number of columns to which the descriptors are hashed before PCA.
SKETCH_WIDTH = 1536
N_AXES = 128
#: The sizes of the samples that estimate the mean distances, and the principal axes.
ROWS_FOR_SCALES = 256
ROWS_FOR_AXES = 8192
ROWS_AT_ONCE = 2048


class Rows(Protocol):
    """Anything that returns `Descriptors` for an array of row numbers, from memory or from disk."""

    def __getitem__(self, rows: NDArray[Any], /) -> Descriptors: ...


@dataclass(frozen=True)
class Projection:
    """A fitted map from descriptors to embeddings: feature hashing followed by PCA.

    The dense vectors and the square roots of the histograms are hashed to fewer columns (a count
    sketch), centred, and projected onto their principal axes.

    Attributes
    ----------
    scales : (n_descriptors,)
        The mean of each base distance over training pairs.
    sketch : sparse (n_values, width)
        Sends each value, weighted and with a random sign, to one column. The weights make the
        mean squared distance between training rows 1, in equal shares from every descriptor.
    mean : (width,)
    axes : (width, n_axes)
    """

    scales: NDArray[np.float32]
    sketch: sparse.csr_array
    mean: NDArray[np.float32]
    axes: NDArray[np.float32]

    def embed(self, descriptors: Descriptors) -> NDArray[np.float32]:
        """Compute the embeddings, as (n_rows, n_axes + 1).

        The last column is the length of the residual that the principal axes leave out.
        """
        out = np.empty((len(descriptors), self.axes.shape[1] + 1), np.float32)
        for start in range(0, len(out), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            centred = self.sketched(descriptors[rows]) - self.mean
            out[rows, :-1] = centred @ self.axes
            rest = np.square(centred).sum(axis=1) - np.square(out[rows, :-1]).sum(axis=1)
            out[rows, -1] = np.sqrt(np.maximum(rest, 0))
        return out

    def sketched(self, descriptors: Descriptors) -> NDArray[np.float32]:
        """Hash the dense vectors and the histograms' square roots to (n_rows, width)."""
        out = np.zeros((len(descriptors), self.sketch.shape[1]), np.float32)
        histograms = descriptors.histograms
        parts = descriptors.vectors, histograms.indptr, histograms.indices, histograms.data
        _add_sketches(*parts, self.sketch.indices.astype(np.uint16), self.sketch.data, out)
        return out


def fit_projection(
    descriptors: Sharded[Rows], keys: Sharded[NDArray[np.uint64]], seed: int
) -> Projection:
    """Fit a `Projection` on samples of bounded size, so that a larger collection costs no more.

    `keys` identifies each row, and with `seed` determines the samples.
    """
    n_rows = keys.sum("projection-count", len)
    share = ROWS_FOR_SCALES / n_rows
    sample = Descriptors.concatenate(
        descriptors.collect("projection-sample", _sample, keys, share, seed)
    )
    nothing = np.empty(0, np.float32)
    draft = Projection(_mean_distances(sample), _sketch(sample, seed), nothing, nothing)

    if len(sample) == n_rows:
        sketched = draft.sketched(sample).astype(np.float64)
        mean = sketched.mean(axis=0)
        axes = principal_axes_of_rows(sketched - mean, min(N_AXES, n_rows - 1))
    else:
        share = ROWS_FOR_AXES / n_rows
        n, total, scatter = descriptors.sum("projection-axes", _moments, keys, draft, share, seed)
        mean = total / n
        axes = principal_axes(scatter / n - np.outer(mean, mean), min(N_AXES, n - 1))
    return replace(draft, mean=mean.astype(np.float32), axes=axes)


@njit(cache=True, nogil=True)
def _add_sketches(
    vectors: NDArray[np.float32],
    indptr: NDArray[Any],
    bins: NDArray[Any],
    shares: NDArray[np.float32],
    columns: NDArray[np.uint16],
    weights: NDArray[np.float32],
    out: NDArray[np.float32],
) -> None:
    n_dense = vectors.shape[1]
    for i in range(len(out)):
        for value in range(n_dense):
            out[i, columns[value]] += weights[value] * vectors[i, value]
        for p in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            place = np.uint64(n_dense + bins[p])
            out[i, columns[place]] += weights[place] * np.sqrt(shares[p])


def _sample(rows: Rows, keys: NDArray[np.uint64], share: float, seed: int) -> Descriptors:
    return rows[np.flatnonzero(uniform(keys, seed) < share)]


def _mean_distances(sample: Descriptors) -> NDArray[np.float32]:
    n = len(sample)
    everyone = np.broadcast_to(np.arange(n, dtype=np.int32), (n, n))
    totals = sample.distances_to(sample, everyone).sum(axis=(0, 1), dtype=np.float64)
    means = totals / max(n * (n - 1), 1)
    return np.where(means > 1e-5, means, 1).astype(np.float32)


def _sketch(sample: Descriptors, seed: int) -> sparse.csr_array:
    roots = sparse.hstack([sparse.csr_array(sample.vectors), sample.histograms.sqrt()])
    roots = roots.astype(np.float64)
    variances = roots.power(2).mean(axis=0) - roots.mean(axis=0) ** 2
    edges = boundaries(sample.layout)
    mean_squares = 2 * np.add.reduceat(variances, edges[:-1])
    weights = 1 / np.sqrt(np.where(mean_squares > 1e-9, mean_squares, 1) * len(sample.layout))

    rng = np.random.default_rng(seed)
    n_values = edges[-1]
    width = min(n_values, SKETCH_WIDTH)
    values = np.repeat(weights, np.diff(edges)) * rng.choice([-1, 1], n_values)
    columns = rng.permutation(n_values) % width
    return sparse.csr_array(
        (values.astype(np.float32), columns.astype(np.int32), np.arange(n_values + 1, dtype="i4")),
        shape=(n_values, width),
    )


def _moments(
    rows: Rows, keys: NDArray[np.uint64], draft: Projection, share: float, seed: int
) -> tuple[int, NDArray[Any], NDArray[Any]]:
    sketched = draft.sketched(_sample(rows, keys, share, seed)).astype(np.float64)
    return len(sketched), sketched.sum(axis=0), sketched.T @ sketched
