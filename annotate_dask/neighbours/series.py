"""Find series: pictures so closely related that one of them is no fair test of another.

Several exposures of one part are a series, and so are the photos of one sighting or one afternoon.
A cross-validation that puts a series into several folds measures memory, and not learning.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from annotate_dask.neighbours.index import NeighbourIndex
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows

#: The largest cosine distance between the `distinctive` vectors of two pictures of one series.
LARGEST_DISTANCE = 0.5
LINKS_PER_PICTURE = 6
#: Looks make no longer series than this, or chains of similar pictures would join a whole subject.
MOST_LOOKALIKES = 24
#: The longest pause within a series.
LONGEST_PAUSE = np.timedelta64(3, "h")
#: A series that is only inferred holds at most this share of the pictures, or this number if that
#: is larger. Otherwise a camera that never pauses would leave nothing to test on.
LARGEST_SHARE, LARGEST_IF_FEW = 0.1, 8


class Links(NamedTuple):
    """`pairs` of related rows, (n, 2), with `gaps` from 0 for the closest to 1 for the loosest.

    They may not make a series of more than `most` pictures.
    """

    pairs: NDArray[np.intp]
    gaps: Float64s
    most: float = np.inf


def distinctive(embeddings: Float32s, usual: Float32s) -> Float32s:
    """Turn embeddings into unit vectors that stress what few pictures share.

    The main axes of the `usual` embeddings tell kinds of pictures apart, or dark ones from light
    ones. Whitening gives more weight to the small axes, which tell one specimen from another. The
    result has a last column of zeros, as a `NeighbourIndex` expects.
    """
    variances = np.mean(np.square(usual[:, :-1]), axis=0)
    directions = unit_rows(embeddings[:, :-1] / np.sqrt(variances + variances.sum() / 128 + 1e-12))
    return np.pad(directions, ((0, 0), (0, 1)))


def lookalikes(rows: NDArray[np.intp], vectors: Float32s, index: NeighbourIndex) -> Links:
    """Link the pictures in `rows`, with their `distinctive` vectors, to the nearest in `index`."""
    squares, nearest = index.search(vectors, LINKS_PER_PICTURE + 1)
    gaps = squares.astype(float) / 2 / LARGEST_DISTANCE
    own, rank = np.nonzero((gaps < 1) & (nearest >= 0))
    pairs = np.column_stack([rows[own], nearest[own, rank]])
    return Links(pairs, gaps[own, rank], MOST_LOOKALIKES)


def taken_together(rows: NDArray[np.intp], times: NDArray[np.datetime64]) -> Links:
    """Link each of the pictures in `rows` to the next one that was taken, unless after a pause."""
    order = np.lexsort((rows, times))
    gaps = np.diff(times[order]) / LONGEST_PAUSE
    return Links(np.column_stack([rows[order[:-1]], rows[order[1:]]])[gaps < 1], gaps[gaps < 1])


def join_series(groups: NDArray[np.intp], links: list[Links]) -> NDArray[np.intp]:
    """Merge the known `groups` of the rows along `links`, the closest first, up to a largest size.

    Returns each row's series, as the number of one of its groups.
    """
    pairs, gaps = np.vstack([own.pairs for own in links]), np.hstack([own.gaps for own in links])
    largest = max(LARGEST_SHARE * len(groups), LARGEST_IF_FEW)
    limits = np.hstack([np.full(len(own.gaps), min(own.most, largest)) for own in links])
    # Rounding keeps the order of equal links from depending on the processor.
    order = np.lexsort((*np.sort(pairs, axis=1).T, gaps.round(4)))
    pairs, sizes = groups[pairs[order]], np.bincount(groups)
    merged = DisjointSet(np.unique(pairs).tolist())
    for (first, second), limit in zip(pairs.tolist(), limits[order].tolist(), strict=True):
        size = sizes[merged[first]] + sizes[merged[second]]
        if size <= limit and merged.merge(first, second):
            sizes[merged[first]] = size
    series = np.arange(len(sizes))
    series[list(merged)] = [merged[group] for group in merged]
    return series[groups]
