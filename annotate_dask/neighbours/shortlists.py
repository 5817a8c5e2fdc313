"""Shortlists: the candidate neighbours from the index, whose exact distances are then measured."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours.index import NeighbourIndex, as_distinct_queries

#: A shortlist has this many rows for each wanted neighbour, but at least `SHORTEST_SHORTLIST`.
SHORTLIST_FACTOR = 3
SHORTEST_SHORTLIST = 300
#: Extra results to ask of the index, because leave-one-out then drops the query's own group.
SPARE_PLACES = 32

#: The near-duplicate group of each query, and that of each training row.
Groups = tuple[NDArray[np.int64], NDArray[np.int64]]


class Shortlist(NamedTuple):
    """The candidate neighbours of each query.

    Attributes
    ----------
    rows : (n_queries, length)
        Numbers of training rows, padded with -1.
    reach : (n_queries,)
        The squared distance between embeddings under which a new training row would join the list.
    """

    rows: NDArray[np.int32]
    reach: NDArray[np.float32]


def shortlist_length(k: int) -> int:
    """Return how many candidates to measure in order to find the `k` nearest neighbours."""
    return max(SHORTLIST_FACTOR * k, SHORTEST_SHORTLIST)


def draw_shortlist(
    embeddings: NDArray[np.float32], index: NeighbourIndex, k: int, groups: Groups | None = None
) -> Shortlist:
    """Find enough candidates for each query's `k` nearest, however descriptors are weighted.

    With `groups`, the rows in a query's own group of near-duplicates are left out, for
    leave-one-out training.
    """
    length = shortlist_length(k)
    asked = length + SPARE_PLACES if groups else length
    squares, rows = index.search(as_distinct_queries(embeddings), asked)
    if groups:
        rows = _to_front(leave_out(rows, groups))
    reach = squares[:, -1] if len(index) > asked else np.full(len(rows), np.inf, np.float32)
    # Sorted by row, so that ties between exact distances do not depend on the index's rounding.
    return Shortlist(np.sort(rows[:, :length]), reach)


def within_reach(
    embeddings: NDArray[np.float32], reach: NDArray[np.float32], index: NeighbourIndex, k: int
) -> NDArray[np.int32]:
    """Find the new training rows that are near enough to join each query's candidate neighbours.

    `index` holds only the new rows. `reach` has the squared distance up to which each query's
    earlier search went. The result is padded with -1.
    """
    rows = np.sort(index.within(as_distinct_queries(embeddings), reach, shortlist_length(k)))
    return rows[:, (rows >= 0).any(axis=0)]


def leave_out(rows: NDArray[np.int32], groups: Groups) -> NDArray[np.int32]:
    """Replace by -1 each candidate neighbour in `rows` that is a near-duplicate of its query.

    `groups` has the near-duplicate groups of the queries, and then of the training rows.
    """
    own, training = groups
    return np.where(training[rows] == own[:, None], -1, rows)


def _to_front(rows: NDArray[np.int32]) -> NDArray[np.int32]:
    return np.take_along_axis(rows, np.argsort(rows < 0, axis=1, kind="stable"), axis=1)
