"""k-means as map-reduce: k-means|| seeding, then Lloyd's steps.

Bahmani, Moseley, Vattani, Kumar and Vassilvitskii, "Scalable k-means++", VLDB 2012.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.numerics.arrays import Float32s
from annotate_dask.numerics.sharded import Sharded, mix, uniform

SEEDING_ROUNDS = 3
#: How many points are compared with all centres in one matrix product.
ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Points:
    """One part of the points to cluster.

    `values` is (n_points, n_features). `keys` identifies each point, so that random samples do not
    depend on how the points are cut into parts.
    """

    values: Float32s
    keys: NDArray[np.uint64]


class _Assignment(NamedTuple):
    sums: NDArray[np.float64]
    counts: NDArray[np.int64]
    inertia: float


def nearest_centres(values: Float32s, centres: Float32s) -> NDArray[np.int64]:
    """Return the index of each point's nearest centre, by Euclidean distance."""
    nearest, matrix = np.empty(len(values), np.int64), centre_matrix(centres)
    for start in range(0, len(values), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        nearest[rows] = (with_ones(values[rows]) @ matrix).argmax(axis=1)
    return nearest


def centre_matrix(centres: Float32s) -> Float32s:
    """Build an (n_features + 1, n_centres) matrix that finds nearest centres in one product.

    ``with_ones(x) @ centre_matrix(c)`` is x·c − |c|²/2, which is largest for the nearest centre.
    """
    matrix = np.vstack([centres.T, -0.5 * np.square(centres).sum(axis=1)])
    return np.ascontiguousarray(matrix, np.float32)


def with_ones(values: Float32s) -> Float32s:
    """Append a column of ones to the points, for a product with `centre_matrix`."""
    return np.hstack([values, np.ones((len(values), 1), np.float32)], dtype=np.float32)


def fit_kmeans(
    points: Sharded[Points],
    n_centres: int,
    *,
    seed: int,
    max_iterations: int = 20,
    points_per_centre: int = 256,
) -> Float32s:
    """Cluster the points, and return the centres as (n_centres, n_features).

    There are fewer centres if there are too few distinct points. A large collection is sampled down
    to about `points_per_centre` for each centre, because more would cost time and gain little.
    """
    n_points = points.sum("kmeans-count", _count)
    if n_points > n_centres * points_per_centre:
        points = points.map("kmeans-sample", _keep, n_centres * points_per_centre / n_points, seed)
    return lloyd(points, seed_centres(points, n_centres, seed), max_iterations=max_iterations)


def seed_centres(points: Sharded[Points], n_centres: int, seed: int) -> Float32s:
    """Choose initial centres by k-means||.

    A few rounds sample candidates that are far from those so far. Weighted k-means++ then reduces
    the candidates to `n_centres`.
    """
    from sklearn.cluster import kmeans_plusplus  # It takes a second, which no worker need spend.

    firsts = points.collect("kmeans-seed", _first, seed)
    candidates = latest = min(firsts, key=lambda first: first[0])[1]
    squares = points.map("kmeans-seed", _squares, latest)
    for round_ in range(SEEDING_ROUNDS):
        cost = squares.sum("kmeans-seed", np.sum)
        if cost == 0:
            break
        rate = n_centres / cost
        latest = np.concatenate(points.collect("kmeans-seed", _draw, squares, rate, seed, round_))
        if len(latest):
            candidates = np.concatenate([candidates, latest])
            squares = points.map("kmeans-seed", _squares, latest, squares)
    candidates = np.unique(candidates, axis=0)
    if len(candidates) <= n_centres:
        return candidates
    weights = points.sum("kmeans-assign", _assign, candidates).counts + 1e-9
    chosen = kmeans_plusplus(
        candidates.astype(np.float64),
        n_centres,
        sample_weight=weights,
        random_state=seed,
        n_local_trials=2,
    )[1]
    return candidates[np.unique(chosen)]


def lloyd(
    points: Sharded[Points], centres: Float32s, *, max_iterations: int, tolerance: float = 1e-3
) -> Float32s:
    """Refine the centres by Lloyd's algorithm.

    It stops once the inertia falls by less than the fraction `tolerance`. The centre of an empty
    cluster moves to a point that is far from all centres.
    """
    previous = np.inf
    for _ in range(max_iterations):
        sums, counts, inertia = points.sum("kmeans-assign", _assign, centres)
        moved = (sums / np.maximum(counts, 1)[:, None]).astype(np.float32)
        empty = np.flatnonzero(counts == 0)
        if len(empty):
            moved[empty] = _farthest_points(points, centres, len(empty))
        centres = moved
        if previous - inertia <= tolerance * inertia and not len(empty):
            break
        previous = inertia
    return centres


def _farthest_points(points: Sharded[Points], centres: Float32s, n: int) -> Float32s:
    """Find the `n` points that are farthest from their centres, to seed empty clusters with."""
    squares, values = zip(*points.collect("kmeans-reseed", _farthest, centres, n), strict=True)
    order = np.argsort(-np.concatenate(squares), kind="stable")
    return np.concatenate(values)[np.resize(order, n)]


def _count(points: Points) -> int:
    return len(points.keys)


def _keep(points: Points, share: float, seed: int) -> Points:
    kept = uniform(points.keys, seed) < share
    return Points(points.values[kept], mix(points.keys[kept], seed))


def _first(points: Points, seed: int) -> tuple[float, Float32s]:
    if not len(points.keys):
        return np.inf, points.values
    lots = uniform(points.keys, seed)
    return lots.min(), points.values[[lots.argmin()]]


def _squares(points: Points, centres: Float32s, so_far: Any = np.inf) -> NDArray[np.float64]:
    residuals = points.values - centres[nearest_centres(points.values, centres)]
    return np.minimum(np.square(residuals).sum(axis=1, dtype=np.float64), so_far)


def _draw(points: Points, squares: NDArray[Any], rate: float, seed: int, round_: int) -> Float32s:
    return points.values[uniform(mix(points.keys, round_), seed) < rate * squares]


def _assign(points: Points, centres: Float32s) -> _Assignment:
    nearest = nearest_centres(points.values, centres)
    n = len(nearest)
    members = sparse.csr_array((np.ones(n), (nearest, np.arange(n))), (len(centres), n))
    inertia = np.square(points.values - centres[nearest]).sum(dtype=np.float64)
    counts = np.bincount(nearest, minlength=len(centres))
    return _Assignment(members @ points.values, counts, float(inertia))


def _farthest(points: Points, centres: Float32s, n: int) -> tuple[NDArray[np.float64], Float32s]:
    squares = _squares(points, centres)
    worst = np.argsort(-squares, kind="stable")[:n]
    return squares[worst], points.values[worst]
