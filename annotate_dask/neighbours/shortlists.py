"""Shortlists: the training rows that are near enough to a query to be measured exactly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours.index import NeighbourIndex, as_distinct_queries

# The shortlist is this many times as long as the number of neighbours wanted.
SHORTLIST_FACTOR = 3
SHORTEST_SHORTLIST = 300
# Places for a row's own group, which the index returns and leave-one-out then drops.
SPARE_PLACES = 32

# Those of the queries, and those of the training rows.
Groups = tuple[NDArray[np.int64], NDArray[np.int64]]


class Shortlist(NamedTuple):
    """
    Attributes
    ----------
    rows : (n_queries, length)
        Padded with -1.
    reach : (n_queries,)
        A further training row would get on the list if its embedding were nearer than this.
    """

    rows: NDArray[np.int32]
    reach: NDArray[np.float32]


def shortlist_length(k: int) -> int:
    return max(SHORTLIST_FACTOR * k, SHORTEST_SHORTLIST)


def draw_shortlist(
    embeddings: NDArray[np.float32], index: NeighbourIndex, k: int, groups: Groups | None = None
) -> Shortlist:
    """Enough training rows to pick `k` from under any weights. `groups` is for leave-one-out."""
    length = shortlist_length(k)
    asked = length + SPARE_PLACES if groups else length
    squares, rows = index.search(as_distinct_queries(embeddings), asked)
    if groups:
        rows = _to_front(leave_out(rows, groups))
    reach = squares[:, -1] if len(index) > asked else np.full(len(rows), np.inf, np.float32)
    # In order of row, ties between exact distances do not depend on the index's rounding.
    return Shortlist(np.sort(rows[:, :length]), reach)


def within_reach(
    embeddings: NDArray[np.float32], reach: NDArray[np.float32], index: NeighbourIndex, k: int
) -> NDArray[np.int32]:
    """The rows of another `index` that would have got on the queries' shortlists."""
    rows = np.sort(index.within(as_distinct_queries(embeddings), reach, shortlist_length(k)))
    return rows[:, (rows >= 0).any(axis=0)]


def leave_out(rows: NDArray[np.int32], groups: Groups) -> NDArray[np.int32]:
    """Empty the places of each query's own group."""
    own, training = groups
    return np.where(training[rows] == own[:, None], -1, rows)


def _to_front(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable"), axis=1)
