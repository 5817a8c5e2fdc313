"""Neighbour tables: each query's nearby training rows, with the exact base distances to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours import kernels
from annotate_dask.neighbours.descriptors import Descriptors
from annotate_dask.neighbours.index import NeighbourIndex
from annotate_dask.neighbours.projection import Projection
from annotate_dask.neighbours.shortlists import Groups, draw_shortlist

#: A row's radius is its mean distance to this many nearest neighbours.
NEIGHBOURS_IN_RADIUS = 10
ROWS_AT_ONCE, QUERIES_AT_ONCE = 16, 1024
# Looking a float16 up by its bits is several times faster than NumPy's cast.
_HALVES = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True)
class Neighbours:
    """The k nearby training images or segments of each query, with each descriptor's distance.

    Attributes
    ----------
    rows : (n_rows, k) int32
        Numbers of training rows, or -1 for an empty place.
    distances : (n_rows, k, n_descriptors)
        Each base distance divided by its training mean. Stored tables have them as float16.
    """

    rows: NDArray[np.int32]
    distances: NDArray[np.floating[Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Neighbours:
        return Neighbours(self.rows[rows], self.distances[rows])

    def mean_distances(self) -> NDArray[np.float32]:
        """Average each descriptor's distance to a row's neighbours: (n_rows, 1, n_descriptors)."""
        filled = (self.rows >= 0)[:, :, None]
        total = (self.distances * filled).sum(axis=1, keepdims=True, dtype=np.float32)
        return total / np.maximum(filled.sum(axis=1, keepdims=True, dtype=np.float32), 1)

    def radii(self) -> NDArray[np.float32]:
        """Return each row's mean distances to its nearest few, as (n_rows, n_descriptors)."""
        return self.nearest(NEIGHBOURS_IN_RADIUS).mean_distances()[:, 0]

    def less(self, discounts: NDArray[np.float32]) -> Neighbours:
        """Return a table with each training row's `discounts` taken off the distances to it.

        `discounts` is (n_training_rows, n_descriptors). It corrects for rows that are near to many.
        """
        distances = discounts.take(self.rows, axis=0)
        np.subtract(_single(self.distances), distances, out=distances)
        return Neighbours(self.rows, distances)

    def beside(self, other: Neighbours) -> Neighbours:
        """Join two tables of the same queries, so that each query has the neighbours of both."""
        distances = np.hstack([self.distances, other.distances])
        return Neighbours(np.hstack([self.rows, other.rows]), distances)

    def nearest(
        self,
        k: int,
        weights: NDArray[Any] | None = None,
        discounts: NDArray[np.float32] | None = None,
    ) -> Neighbours:
        """Keep each row's `k` nearest neighbours by the weighted sum of distances, nearest first.

        The weights are equal if they are None or all zero. With `discounts`, this is
        ``self.less(discounts).nearest(k, weights)`` in less memory.
        """
        n_rows, n_places, n_descriptors = self.distances.shape
        if weights is None or not weights.any():
            weights = np.ones(n_descriptors)
        weights = weights.astype(np.float32)
        totals = np.empty(self.rows.shape, np.float32)
        for start in range(0, n_rows, ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            totals[rows] = kernels.weighted_sums(_single(self.distances[rows]), weights)
        if discounts is not None:
            totals -= (discounts @ weights)[self.rows]
        totals[self.rows < 0] = np.finfo(np.float32).max
        cells = _smallest(totals, k) + n_places * np.arange(n_rows)[:, None]
        distances = self.distances.reshape(-1, n_descriptors).take(cells, axis=0)
        picked = Neighbours(self.rows.take(cells), distances)
        return picked if discounts is None else picked.less(discounts)


def find_neighbours(
    queries: Descriptors,
    projection: Projection,
    index: NeighbourIndex,
    training: Iterable[Descriptors],
    k: int,
    groups: Groups | None = None,
) -> Neighbours:
    """Shortlist the candidates for each query's `k` nearest, and measure their exact distances.

    The table has the whole shortlist, from which `Neighbours.nearest` picks. With `groups`, each
    query's own group is left out.
    """
    rows = draw_shortlist(projection.embed(queries), index, k, groups).rows
    return measure(queries, rows, training, projection.scales)


def measure(
    queries: Descriptors,
    shortlist: NDArray[np.int32],
    training: Iterable[Descriptors],
    scales: NDArray[np.float32],
) -> Neighbours:
    """Compute each descriptor's distance from queries to their candidates, divided by `scales`.

    `training` yields the training rows in parts, and is iterated only once.
    """
    distances, first = np.zeros((*shortlist.shape, len(scales)), np.float16), 0
    for part in training:
        for start in range(0, len(shortlist), QUERIES_AT_ONCE):
            few = slice(start, start + QUERIES_AT_ONCE)
            rows = shortlist[few] - first
            inside = (rows >= 0) & (rows < len(part))
            # Pack this part's rows to the front, so that more parts do not mean more work.
            counts = inside.sum(axis=1)
            filled = np.arange(counts.max()) < counts[:, None]
            packed = np.full(filled.shape, -1, np.int32)
            packed[filled] = rows[inside]
            found = queries.distances_to(part, packed, first=start)[filled] / scales
            distances[few][inside] = np.minimum(found, np.finfo(np.float16).max, out=found)
        first += len(part)
    return Neighbours(shortlist, distances)


def _single(distances: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
    if distances.dtype != np.float16:
        return np.ascontiguousarray(distances, np.float32)
    return kernels.look_up(_HALVES, distances.ravel().view(np.uint16)).reshape(distances.shape)


def _smallest(values: NDArray[np.float32], k: int) -> NDArray[np.int64]:
    """Return the columns of each row's `k` smallest values, in order, with ties broken by column.

    Each column's number is put into the low bits that a float32 leaves unused in a float64, because
    sorting values is many times faster than a stable argsort.
    """
    keys = values.astype(np.float64)
    keys.view(np.int64)[...] |= np.arange(values.shape[1])
    keys.sort(axis=1)
    return keys[:, :k].view(np.int64) & ((1 << 29) - 1)
