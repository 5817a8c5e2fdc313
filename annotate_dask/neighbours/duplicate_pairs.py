"""Finding the near-duplicates of a collection's new pictures, in a time linear in their number.

Distance is symmetric, so only the new pictures need to be indexed. If they are few, every worker
gets that index. Otherwise k-means cuts the space into regions, each picture goes to the two that
are nearest to it, and each region is searched by itself.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours.compared import Compared
from annotate_dask.neighbours.duplicates import near_duplicates, pairs_in
from annotate_dask.neighbours.index import NeighbourIndex, index_of
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.numerics.kmeans import (
    ROWS_AT_ONCE,
    Points,
    centre_matrix,
    fit_kmeans,
    with_ones,
)
from annotate_dask.numerics.sharded import Sharded, uniform

#: The most new pictures for which every worker gets the whole index.
NEW_AT_ONCE = 1 << 18
#: The average size of a region, and the number of regions that each picture is in.
ROWS_PER_REGION, REGIONS_PER_PICTURE = 1 << 17, 2
POINTS_PER_REGION = 256


class Stored(Protocol):
    """Some pictures whose embeddings are read when they are needed."""

    @property
    def is_new(self) -> NDArray[np.bool_]: ...
    def read(self) -> Compared: ...


class _Indexed(NamedTuple):
    neighbours: NeighbourIndex
    numbers: NDArray[np.intp]


def duplicate_pairs(
    parts: Sharded[Stored], n_rows: int, n_new: int, distance: float, seed: int
) -> list[NDArray[np.intp]]:
    """Return (n, 2) arrays of the numbers of pictures within a squared `distance` of each other.

    The `parts` have `n_rows` pictures, of which `n_new` are new. At least one of a pair is new.
    """
    if n_new <= NEW_AT_ONCE:
        indexed = parts.total("index-gather", _new_ones).map("index-build", _index, seed)
        return parts.collect("near-duplicates", _pairs_with, indexed, distance)
    n_regions = -(-REGIONS_PER_PICTURE * n_rows // ROWS_PER_REGION)
    sample = parts.map("sample-embeddings", _sample, POINTS_PER_REGION * n_regions / n_rows, seed)
    centres = fit_kmeans(sample, n_regions, seed=seed, max_iterations=8)
    placed = parts.map("choose-regions", _placed, centres)
    regions = placed.totals("gather-region", _in_region, [(n,) for n in range(len(centres))])
    del placed
    return regions.collect("near-duplicates", _pairs_within, distance, seed)


def _new_ones(part: Stored) -> list[Compared]:
    return [part.read().only(part.is_new)] if part.is_new.any() else []


def _sample(part: Stored, share: float, seed: int) -> Points:
    own = part.read()
    own = own.only(uniform(own.keys, seed + 1) < share)
    return Points(np.asarray(own.embeddings[:, :-1], np.float32), own.keys)


def _placed(part: Stored, centres: Float32s) -> tuple[Compared, NDArray[np.intp]]:
    """Return the pictures in half precision, which suffices, and each one's nearest regions."""
    own, matrix = part.read(), -centre_matrix(centres)
    n = min(REGIONS_PER_PICTURE, len(centres))
    nearest = np.empty((n, len(own.keys)), np.intp)
    for start in range(0, len(own.keys), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        gaps = with_ones(np.asarray(own.embeddings[rows, :-1], np.float32)) @ matrix
        nearest[:, rows] = np.argpartition(gaps, n - 1)[:, :n].T
    return own._replace(embeddings=own.embeddings.astype(np.float16)), nearest


def _in_region(placed: tuple[Compared, NDArray[np.intp]], region: int) -> list[Compared]:
    own, nearest = placed
    return [own.only(np.flatnonzero((nearest == region).any(axis=0)))]


def _index(parts: Sequence[Compared], seed: int) -> _Indexed:
    new = Compared.joined(parts)
    return _Indexed(index_of(np.asarray(new.embeddings, np.float32), new.keys, seed), new.numbers)


def _pairs_with(part: Stored, indexed: _Indexed, distance: float) -> NDArray[np.intp]:
    return _pairs(part.read(), indexed, distance)


def _pairs_within(region: list[Compared], distance: float, seed: int) -> NDArray[np.intp]:
    if not any(own.is_new.any() for own in region):
        return np.empty((0, 2), np.intp)
    indexed = _index([own.only(own.is_new) for own in region], seed)
    return _pairs(Compared.joined(region), indexed, distance)


def _pairs(asking: Compared, indexed: _Indexed, distance: float) -> NDArray[np.intp]:
    embeddings = np.asarray(asking.embeddings, np.float32)
    rows, found = pairs_in(near_duplicates(embeddings, indexed.neighbours, distance)).T
    pairs = np.column_stack([asking.numbers[rows], indexed.numbers[found]])
    return pairs[pairs[:, 0] != pairs[:, 1]]
