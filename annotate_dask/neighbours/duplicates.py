"""Grouping near-duplicates and bursts, so that no training and validation split separates them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from annotate_dask.neighbours.index import NeighbourIndex

#: The most near-duplicates that are looked up for one image. Larger groups form through chains.
LINKS_PER_IMAGE = 8


def near_duplicates(
    embeddings: NDArray[np.float32], index: NeighbourIndex, distance: float
) -> NDArray[np.int32]:
    """Find the rows of `index` within a squared `distance` of each embedding, padded with -1.

    Embeddings are scaled so that a random pair of the collection is at 1.
    """
    limits = np.full(len(embeddings), distance, np.float32)
    return index.within(embeddings, limits, LINKS_PER_IMAGE)


def link_groups(links: NDArray[np.int32], order: NDArray[np.floating]) -> NDArray[np.int64]:
    """Number each row's group of near-duplicates, given the `links` from `near_duplicates`.

    The groups are numbered as `shuffle_groups` does, by the random values in `order`.
    """
    return shuffle_groups(join_groups(len(links), pairs_in(links)), order)


def pairs_in(links: NDArray[np.int32]) -> NDArray[np.intp]:
    """Convert each row's links, which are padded with -1, to an (n, 2) array of linked rows."""
    rows, places = np.nonzero(links >= 0)
    return np.column_stack([rows, links[rows, places]])


def join_groups(n_rows: int, pairs: NDArray[np.integer]) -> NDArray[np.intp]:
    """Label each row with its connected component, in the graph whose edges are `pairs`, (n, 2)."""
    graph = sparse.csr_array((np.ones(len(pairs)), tuple(pairs.T)), (n_rows, n_rows))
    return connected_components(graph, directed=False)[1]


def shuffle_groups(groups: NDArray[np.generic], order: NDArray[np.floating]) -> NDArray[np.int64]:
    """Renumber each row's group from 0, in the order of the groups' smallest values of `order`.

    `order` has a random value for each row, so the groups come out shuffled.
    """
    names, groups = np.unique(groups, return_inverse=True)
    smallest = np.full(len(names), np.inf)
    np.minimum.at(smallest, groups, order)
    return np.argsort(np.argsort(smallest))[groups].astype(np.int64)
