"""Neighbour tables: for each row, some training rows and the base distances to them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours.descriptors import Descriptors
from annotate_dask.neighbours.index import NeighbourIndex
from annotate_dask.neighbours.projection import Projection

# The shortlist is this many times as long as the number of neighbours wanted.
SHORTLIST_FACTOR = 3
SHORTEST_SHORTLIST = 300
# Places for a row's own group, which the index returns and leave-one-out then drops.
SPARE_PLACES = 32
ROWS_AT_ONCE = 2048
NEIGHBOURS_IN_RADIUS = 10


@dataclass(frozen=True)
class Neighbours:
    """
    Attributes
    ----------
    rows : (n_rows, k) int32
        Numbers of training rows, or -1 for an empty place.
    distances : (n_rows, k, n_descriptors)
        Each base distance over its training mean. Stored tables have them as float16.
    """

    rows: NDArray[np.int32]
    distances: NDArray[np.floating[Any]]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Neighbours:
        return Neighbours(self.rows[rows], self.distances[rows])

    def mean_distances(self) -> NDArray[np.float32]:
        """Over each row's neighbours: (n_rows, 1, n_descriptors)."""
        filled = (self.rows >= 0)[:, :, None]
        total = (self.distances * filled).sum(axis=1, keepdims=True, dtype=np.float32)
        return total / np.maximum(filled.sum(axis=1, keepdims=True, dtype=np.float32), 1)

    def radii(self) -> NDArray[np.float32]:
        """How far each row is from its nearest few: (n_rows, n_descriptors)."""
        return self.nearest(NEIGHBOURS_IN_RADIUS).mean_distances()[:, 0]

    def less(self, discounts: NDArray[np.float32]) -> Neighbours:
        """With each training row's `discounts` taken off the distances to it."""
        return Neighbours(self.rows, self.distances - discounts[self.rows])

    def look_up(self, wanted: NDArray[Any]) -> Neighbours:
        """Each row's `wanted` neighbours, or -1 for those that it lacks. Its own must be sorted."""
        places = np.array([np.searchsorted(*pair) for pair in zip(self.rows, wanted, strict=True)])
        cells = np.arange(len(self))[:, None], places.clip(max=self.rows.shape[1] - 1)
        rows = np.where(self.rows[cells] == wanted, wanted, -1)
        return Neighbours(rows.astype(np.int32), self.distances[cells])

    def nearest(
        self,
        k: int,
        weights: NDArray[Any] | None = None,
        discounts: NDArray[np.float32] | None = None,
    ) -> Neighbours:
        """The `k` nearest by the weighted sum of distances; by default, with equal weights.

        With `discounts`, this is ``self.less(discounts).nearest(k, weights)`` in less memory.
        """
        if weights is None or not weights.any():
            weights = np.ones(self.distances.shape[2])
        totals = np.empty(self.rows.shape, np.float32)
        for start in range(0, len(self), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            totals[rows] = np.einsum("ikd,d->ik", self.distances[rows], weights.astype(np.float32))
        if discounts is not None:
            totals -= (discounts @ weights.astype(np.float32))[self.rows]
        totals[self.rows < 0] = np.inf
        order = np.argsort(totals, axis=1, kind="stable")[:, :k]
        everyone = np.arange(len(self))[:, None]
        picked = Neighbours(self.rows[everyone, order], self.distances[everyone, order])
        return picked if discounts is None else picked.less(discounts)


def find_neighbours(
    queries: Descriptors,
    projection: Projection,
    index: NeighbourIndex,
    training: Iterable[Descriptors],
    k: int,
    groups: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None,
) -> Neighbours:
    """A shortlist with exact distances."""
    rows = draw_shortlist(projection.embed(queries), index, k, groups)
    return measure(queries, rows, training, projection.scales)


def draw_shortlist(
    embeddings: NDArray[np.float32],
    index: NeighbourIndex,
    k: int,
    groups: tuple[NDArray[np.int64], NDArray[np.int64]] | None = None,
) -> NDArray[np.int32]:
    """Enough training rows to pick `k` from under any weights.

    `groups` holds those of the queries and of the training rows, for leave-one-out.
    """
    length = max(SHORTLIST_FACTOR * k, SHORTEST_SHORTLIST)
    if groups is None:
        shortlist = index.shortlist(embeddings, length)
    else:
        shortlist = _leave_out(index.shortlist(embeddings, length + SPARE_PLACES), *groups)
    # In order of row, ties between exact distances do not depend on the index's rounding.
    return np.sort(shortlist[:, :length])


def _leave_out(
    shortlist: NDArray[np.int32], groups: NDArray[np.int64], training_groups: NDArray[np.int64]
) -> NDArray[np.int32]:
    """Empty the places of each row's own group, and move the others to the front."""
    keep = (shortlist >= 0) & (training_groups[shortlist] != groups[:, None])
    order = np.argsort(~keep, axis=1, kind="stable")
    return np.take_along_axis(np.where(keep, shortlist, -1), order, axis=1).astype(np.int32)


def measure(
    queries: Descriptors,
    shortlist: NDArray[np.int32],
    training: Iterable[Descriptors],
    scales: NDArray[np.float32],
) -> Neighbours:
    """Exact distances to the shortlist. The parts of `training` are each visited once."""
    distances = np.zeros((*shortlist.shape, len(scales)), np.float32)
    first = 0
    for part in training:
        queries.distances_to(part, shortlist - first, distances)
        first += len(part)
    distances /= scales
    np.minimum(distances, np.finfo(np.float16).max, out=distances)
    return Neighbours(shortlist, distances.astype(np.float16))
