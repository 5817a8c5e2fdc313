"""An inverted-file index over embeddings, which reads a bounded number of rows per query."""

from __future__ import annotations

from collections.abc import Iterable

import faiss
import numpy as np
from faiss.contrib.inspect_tools import get_invlist
from numpy.typing import NDArray

from annotate_dask.models.kmeans import Points, fit_kmeans
from annotate_dask.sharded import Sharded

ROWS_PER_CELL = 256
MOST_CELLS = 8192
# A query reads this many rows for each one that it returns, and never fewer than the floor.
READ_PER_RESULT = 8
READ_AT_LEAST = 4096
ROWS_AT_ONCE = 1024


def fit_cells(
    embeddings: Sharded[NDArray[np.float32]], keys: Sharded[NDArray[np.uint64]], seed: int
) -> NDArray[np.float32]:
    """The centres that cut the embedding space into cells."""
    n_cells = int(np.clip(keys.sum("index-count", len) // ROWS_PER_CELL, 1, MOST_CELLS))
    points = embeddings.map("index-points", _as_points, keys)
    return fit_kmeans(points, n_cells, seed=seed, max_iterations=8, points_per_centre=64)


def _as_points(embeddings: NDArray[np.float32], keys: NDArray[np.uint64]) -> Points:
    return Points(embeddings[:, :-1], keys)


class NeighbourIndex:
    """Finds the rows whose embeddings (`Projection.embed`) lie nearest to a query's."""

    def __init__(self, cells: NDArray[np.float32], parts: Iterable[NDArray[np.float32]]) -> None:
        width = cells.shape[1] + 1
        self._cells = faiss.IndexFlatL2(width)
        self._cells.add(np.pad(cells, ((0, 0), (0, 1))))
        self._index = faiss.IndexIVFFlat(self._cells, width, len(cells))
        for part in parts:
            self._index.add(np.ascontiguousarray(part, np.float32))

    def __len__(self) -> int:
        return int(self._index.ntotal)

    @property
    def nbytes(self) -> int:
        return len(self) * (4 * int(self._index.d) + 8)

    def search(
        self, embeddings: NDArray[np.float32], length: int
    ) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
        """The squared distances to the nearest embeddings, and their rows, padded with -1."""
        squares, rows = self._index.search(
            np.ascontiguousarray(embeddings, np.float32),
            min(length, len(self)),
            params=faiss.SearchParametersIVF(nprobe=self._cells_to_read(length)),
        )
        return squares, rows.astype(np.int32)

    def within(
        self, embeddings: NDArray[np.float32], limits: NDArray[np.float32], length: int
    ) -> NDArray[np.int32]:
        """The rows of `search` whose squares are under each query's limit, in no order.

        A cell meets all its queries in one matrix product, and few rows get past the limit into
        the heap, so this is several times faster.
        """
        heap = faiss.ResultHeap(len(embeddings), min(length, len(self)))
        heap.D[...] = limits[:, None]
        cells = self._cells.search(embeddings, self._cells_to_read(length))[1]
        for cell in np.unique(cells).tolist():
            queries = np.nonzero(cells == cell)[0]
            rows, codes = get_invlist(self._index.invlists, cell)
            for start in range(0, len(rows), ROWS_AT_ONCE):
                some = slice(start, start + ROWS_AT_ONCE)
                squares = faiss.pairwise_distances(embeddings[queries], codes[some].view("f4"))
                heap.add_result_subset(queries, squares, rows[some])
        return np.asarray(heap.I, np.int32)

    def _cells_to_read(self, length: int) -> int:
        to_read = max(READ_PER_RESULT * length, READ_AT_LEAST)
        return int(np.ceil(self._index.nlist * min(1, to_read / len(self))))


def as_others(embeddings: NDArray[np.float32]) -> NDArray[np.float32]:
    """Queries for rows that are alike but not the same picture.

    What the axes leave out of two different pictures is nearly orthogonal, so it adds its squared
    length to the distance. A zero in the query's last column has that effect.
    """
    return np.pad(embeddings[:, :-1], ((0, 0), (0, 1)))
