"""Approximate nearest-neighbour search over embeddings, with an inverted-file (IVF) index.

k-means cuts the space into cells, and a query reads only the nearest cells. We do not use faiss,
because its wheels for macOS bring an OpenMP runtime that crashes beside scikit-learn's.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours.heaps import Heaps, empty_heaps, offer, unpack
from annotate_dask.numerics.kmeans import Points, fit_kmeans, nearest_centres
from annotate_dask.numerics.sharded import Sharded

ROWS_PER_CELL = 256
MOST_CELLS = 8192
#: A query reads about this many rows for each one that it returns, but at least `READ_AT_LEAST`.
READ_PER_RESULT = 8
READ_AT_LEAST = 4096
ROWS_AT_ONCE = 1024


def fit_cells(
    embeddings: Sharded[NDArray[np.float32]], keys: Sharded[NDArray[np.uint64]], seed: int
) -> NDArray[np.float32]:
    """Cluster the embeddings, and return the centres of the cells for a `NeighbourIndex`.

    The centres lack the embeddings' last column, the residual length.
    """
    n_cells = int(np.clip(keys.sum("index-count", len) // ROWS_PER_CELL, 1, MOST_CELLS))
    points = embeddings.map("index-points", _as_points, keys)
    return fit_kmeans(points, n_cells, seed=seed, max_iterations=8, points_per_centre=64)


def _as_points(embeddings: NDArray[np.float32], keys: NDArray[np.uint64]) -> Points:
    return Points(embeddings[:, :-1], keys)


@dataclass(frozen=True)
class _Rows:
    """Numbered embeddings, with their squared lengths."""

    numbers: NDArray[np.int32]
    embeddings: NDArray[np.float32]
    squares: NDArray[np.float32]

    @classmethod
    def of(cls, numbers: NDArray[Any], embeddings: NDArray[np.float32]) -> _Rows:
        embeddings = np.ascontiguousarray(embeddings, np.float32)
        return cls(numbers.astype(np.int32), embeddings, np.vecdot(embeddings, embeddings))

    def __getitem__(self, run: slice) -> _Rows:
        return _Rows(self.numbers[run], self.embeddings[run], self.squares[run])

    def offer_to(self, heaps: Heaps, queries: _Rows, asking: NDArray[np.intp]) -> None:
        """Push these rows onto the nearest-neighbour heaps of the queries listed in `asking`."""
        for first in range(0, len(asking), ROWS_AT_ONCE):
            few = asking[first : first + ROWS_AT_ONCE]
            embeddings = queries.embeddings[few]
            for start in range(0, len(self.numbers), ROWS_AT_ONCE):
                rows = self[start : start + ROWS_AT_ONCE]
                products = embeddings @ rows.embeddings.T
                offer(heaps, few, queries.squares, rows.numbers, rows.squares, products)


class NeighbourIndex:
    """An in-memory index that finds the embeddings that are approximately nearest to a query.

    `cells` come from `fit_cells`, and `parts` from `Projection.embed`. Rows are numbered through
    all the parts.
    """

    def __init__(self, cells: NDArray[np.float32], parts: Iterable[NDArray[np.float32]]) -> None:
        self._centres = _Rows.of(np.arange(len(cells)), np.pad(cells, ((0, 0), (0, 1))))
        waiting = list(parts)
        homes = np.concatenate([nearest_centres(part[:, :-1], cells) for part in waiting])
        order, self._edges = _group(homes, len(cells))
        places = np.split(np.argsort(order), np.cumsum([len(part) for part in waiting[:-1]]))
        embeddings = np.empty((len(order), cells.shape[1] + 1), np.float32)
        while waiting:  # Free each part as soon as it is copied.
            embeddings[places.pop()] = waiting.pop()
        self._rows = _Rows.of(order, embeddings)

    def __len__(self) -> int:
        return len(self._rows.numbers)

    @property
    def nbytes(self) -> int:
        """The size of the indexed rows in memory."""
        return sum(array.nbytes for array in vars(self._rows).values())

    def search(
        self, embeddings: NDArray[np.float32], length: int
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """Return the squared distances and the rows of each query's `length` nearest embeddings.

        Both are sorted with the nearest first. If too few are found, the rows are padded with -1.
        """
        heaps = self._nearest(embeddings, np.full(len(embeddings), np.inf, np.float32), length)
        return unpack(np.sort(heaps))

    def within(
        self, embeddings: NDArray[np.float32], limits: NDArray[np.float32], length: int
    ) -> NDArray[np.int32]:
        """Find up to `length` nearest rows whose squared distance is under each query's limit.

        The rows are unordered, with -1 in empty slots. Few rows pass the limit and enter a heap, so
        this is several times faster than `search`.
        """
        return unpack(self._nearest(embeddings, limits, length))[1]

    def _nearest(
        self, embeddings: NDArray[np.float32], limits: NDArray[np.float32], length: int
    ) -> Heaps:
        queries = _Rows.of(np.arange(len(embeddings)), embeddings)
        heaps = empty_heaps(limits, min(length, len(self)))
        cells = self._cells_to_read(queries, length)
        order, edges = _group(cells.ravel(), len(self._centres.numbers))
        for cell in np.flatnonzero(np.diff(edges)):
            asking = order[edges[cell] : edges[cell + 1]] // cells.shape[1]
            self._rows[self._edges[cell] : self._edges[cell + 1]].offer_to(heaps, queries, asking)
        return heaps

    def _cells_to_read(self, queries: _Rows, length: int) -> NDArray[np.int32]:
        to_read = max(READ_PER_RESULT * length, READ_AT_LEAST)
        n_cells = int(np.ceil(len(self._centres.numbers) * min(1, to_read / len(self))))
        heaps = empty_heaps(np.full_like(queries.squares, np.inf), n_cells)
        self._centres.offer_to(heaps, queries, np.arange(len(heaps)))
        return unpack(heaps)[1]


def index_of(
    embeddings: NDArray[np.float32], keys: NDArray[np.uint64], seed: int
) -> NeighbourIndex:
    """Build an index of embeddings that are all in this process."""
    cells = embeddings[:1, :-1]
    if len(embeddings) > READ_AT_LEAST:  # Where every row is read anyway, cells only cost time.
        cells = fit_cells(Sharded([embeddings]), Sharded([keys]), seed)
    return NeighbourIndex(cells, [embeddings])


def _group(cells: NDArray[Any], n_cells: int) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the order that sorts `cells`, and the boundaries of each cell in that order."""
    order = np.argsort(cells, kind="stable")
    return order, np.searchsorted(cells[order], np.arange(n_cells + 1))


def as_distinct_queries(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn embeddings into queries for similar but different pictures, as opposed to copies.

    An embedding's last column is the length of its residual, the part that PCA leaves out. The
    residuals of different pictures are nearly orthogonal, so an indexed row's residual adds its
    squared length to the distance. Zeroing the query's last column has that effect.
    """
    return np.pad(embeddings[:, :-1], ((0, 0), (0, 1)))
