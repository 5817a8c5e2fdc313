"""Groups of near-duplicates and bursts, which must stay on one side of every split."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from annotate_dask.neighbours.index import NeighbourIndex

LINKS_PER_IMAGE = 8


def near_duplicates(
    embeddings: NDArray[np.float32], index: NeighbourIndex, distance: float
) -> NDArray[np.int32]:
    """Return for each image the rows within a squared `distance`, padded with -1.

    Embeddings are scaled so that a random pair of the collection is at 1.
    """
    limits = np.full(len(embeddings), distance, np.float32)
    return index.within(embeddings, limits, LINKS_PER_IMAGE)


def link_groups(links: NDArray[np.int32], order: NDArray[np.floating]) -> NDArray[np.int64]:
    """Number the connected groups of `links` by their members' smallest value of `order`."""
    return shuffle_groups(join_groups(len(links), pairs_in(links)), order)


def pairs_in(links: NDArray[np.int32]) -> NDArray[np.intp]:
    rows, places = np.nonzero(links >= 0)
    return np.column_stack([rows, links[rows, places]])


def join_groups(n_rows: int, pairs: NDArray[np.integer]) -> NDArray[np.intp]:
    """Number the groups of rows that `pairs`, (n, 2), connect."""
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def shuffle_groups(groups: NDArray[np.generic], order: NDArray[np.floating]) -> NDArray[np.int64]:
    """Renumber `groups` from 0, by their members' smallest value of `order`."""
    names, groups = np.unique(groups, return_inverse=True)
    smallest = np.full(len(names), np.inf)
    np.minimum.at(smallest, groups, order)
    return np.argsort(np.argsort(smallest))[groups].astype(np.int64)
