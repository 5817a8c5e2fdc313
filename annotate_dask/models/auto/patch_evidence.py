"""Learn the words that are a small part of a picture, by multiple-instance learning.

A picture is a *bag* of *instances*, which are the vectors of its patches or of its regions. Each
word has a linear score for an instance, and a picture's score is the mean of its two best
instances. Only whole pictures have labels, so training has to find out which instances matter.

Dietterich, Lathrop and Lozano-Pérez, "Solving the multiple instance problem with axis-parallel
rectangles", Artificial Intelligence 89, 1997.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import linalg, sparse
from scipy.special import expit
from toolz import partition_all

from annotate_dask.numerics.arrays import Float32s

#: A picture's instances, (n_instances, width), as unit vectors that are scaled by `UNIT`.
Bag = NDArray[np.int8]
UNIT = 127

N_FOLDS = 5
#: Training makes `N_PASSES` over the pictures, in `STEPS_PER_PASS` steps each. A step sees at least
#: `FEWEST_IN_STEP` pictures.
N_PASSES, STEPS_PER_PASS, FEWEST_IN_STEP = 8, 12, 32
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.03, 0.7, 0.12
#: The sizes of the samples that give the instances' covariance, and a word's usual score.
INSTANCES_FOR_WHITENING, BAGS_FOR_CENTRING = 1 << 14, 128
BAGS_AT_ONCE = 8


@dataclass(frozen=True)
class InstanceScorer:
    """Linear scores of instances for some words, with one model for each cross-validation fold.

    `planes` is (n_folds, n_words, width + 1), with the intercepts last. The model of a fold has not
    seen that fold's pictures. New pictures are scored by the mean of the models. A picture
    without the word scores 0 on average.
    """

    planes: Float32s

    def scores(self, bags: Sequence[Bag], folds: NDArray[np.int64] | None = None) -> Float32s:
        """Score pictures, as (n_bags, n_words). With `folds`, each is scored out of its fold."""
        if folds is None:
            return _pooled(bags, self.planes.mean(axis=0))
        scores = np.empty((len(bags), self.planes.shape[1]), np.float32)
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            scores[rows] = _pooled([bags[row] for row in rows.tolist()], self.planes[fold])
        return scores


def bag_of(vectors: NDArray[np.number], grid: Iterable[int] | None = None) -> Bag:
    """Turn a picture's vectors, (n_instances, width), into a bag.

    If they are patches on a `grid` of (rows, columns), each is first averaged with its four
    neighbours, because a thing seldom lies within a single patch.
    """
    directions = _with_length(vectors.astype(np.float32), 1)
    if grid is not None:
        cells = directions.reshape(*grid, -1)
        sums = 4 * cells
        for own, added in ((sums, cells), (sums.swapaxes(0, 1), cells.swapaxes(0, 1))):
            own[1:] += added[:-1]
            own[:-1] += added[1:]
            own[0] += added[0]  # At the border, a patch stands in for its missing neighbour.
            own[-1] += added[-1]
        directions = sums.reshape(directions.shape)
    return np.rint(_with_length(directions, UNIT), out=directions).astype(np.int8)


def fit_instance_scorer(
    bags: Sequence[Bag],
    present: NDArray[np.bool_],
    weights: NDArray[np.floating],
    folds: NDArray[np.int64],
) -> InstanceScorer:
    """Fit the models of all folds and words at once, by stochastic gradient descent.

    The loss is logistic, and a word's examples weigh as much as the other pictures together. The
    steps and the weight decay apply to whitened instances, so that a rare kind of patch counts for
    more than a common one, and the constants suit any network.

    Parameters
    ----------
    bags : the pictures, in random order.
    present, weights : (n_bags, n_words), the labels and their weights, which are 0 if unknown.
    folds : (n_bags,), each picture's fold, from 0 to `N_FOLDS` - 1.
    """
    centre, precision = _whitening(bags)
    targets = np.tile(present, N_FOLDS)
    is_seen = np.repeat(folds[:, None] != np.arange(N_FOLDS), present.shape[1], axis=1)
    balanced = _balanced(np.tile(weights, N_FOLDS) * is_seen, targets)
    # The first guess is the direction from the other pictures' unusual instances to the examples'.
    means = np.array([_unusual_mean(bag - centre, precision) for bag in bags])
    slopes = 1e-3 * (balanced * (2 * targets - 1)).T.astype(np.float32) @ means @ precision
    intercepts = np.zeros(len(slopes), np.float32)
    velocity, intercept_velocity = np.zeros_like(slopes), np.zeros_like(intercepts)

    step_size = min(max(len(bags) // STEPS_PER_PASS, FEWEST_IN_STEP), len(bags))
    n_steps = N_PASSES * STEPS_PER_PASS
    for step in range(n_steps):
        rows = (step * step_size + np.arange(step_size)) % len(bags)
        instances, best, scores = _best_instances([bags[row] for row in rows.tolist()], slopes)
        log_odds = scores - slopes @ centre + intercepts
        errors = (expit(log_odds) - targets[rows]) * balanced[rows] / step_size
        gradient = _weighted_sums(instances, best, errors) - np.outer(errors.sum(axis=0), centre)
        velocity = MOMENTUM * velocity + gradient @ precision + WEIGHT_DECAY * slopes
        intercept_velocity = MOMENTUM * intercept_velocity + errors.sum(axis=0)
        rate = min(1.0, 2 * (1 - step / n_steps))
        slopes -= rate * LEARNING_RATE * velocity
        intercepts -= rate * intercept_velocity

    # Centring makes the scores of different folds and words comparable.
    without = (balanced * ~targets)[:BAGS_FOR_CENTRING] + np.float32(1e-9)
    scores = _pooled(bags[:BAGS_FOR_CENTRING], np.pad(slopes, ((0, 0), (0, 1))))
    planes = np.column_stack([slopes, -np.average(scores, axis=0, weights=without)])
    return InstanceScorer(planes.reshape(N_FOLDS, present.shape[1], -1))


def _with_length(vectors: Float32s, length: float) -> Float32s:
    """Scale the rows to a `length` in place, which is twice as fast as making a copy."""
    vectors *= (length / np.sqrt(np.vecdot(vectors, vectors) + np.float32(1e-12)))[:, None]
    return vectors


def _whitening(bags: Sequence[Bag]) -> tuple[Float32s, Float32s]:
    """Return the instances' mean and inverse covariance, shrunk by their mean variance."""
    every = -(-sum(map(len, bags)) // INSTANCES_FOR_WHITENING)
    sample = np.concatenate([bag[n % every :: every] for n, bag in enumerate(bags)], dtype="f4")
    centre = sample.mean(axis=0)
    sample -= centre
    covariance = sample.T @ sample / len(sample)
    covariance[np.diag_indices_from(covariance)] += max(covariance.diagonal().mean(), 1e-3)
    return centre, linalg.inv(covariance)


def _unusual_mean(centred: Float32s, precision: Float32s) -> Float32s:
    """Average a bag's instances so that rare ones count most, since a plain mean drowns them."""
    weights = np.vecdot(centred @ precision, centred) ** 2
    return weights @ centred / max(weights.sum(), np.float32(1e-30))


def _balanced(weights: NDArray[np.floating], present: NDArray[np.bool_]) -> Float32s:
    """Scale each column's weights to a mean of 1, half of which belongs to its examples."""
    totals = [np.maximum((weights * side).sum(axis=0), 1e-9) for side in (present, ~present)]
    return (weights * len(weights) / 2 / np.where(present, *totals)).astype(np.float32)


def _pooled(bags: Sequence[Bag], planes: Float32s) -> Float32s:
    parts = partition_all(BAGS_AT_ONCE, bags)
    scores = [_best_instances(some, planes[:, :-1])[2] for some in parts]
    return np.concatenate(scores) + planes[:, -1]


def _best_instances(
    bags: Sequence[Bag], slopes: Float32s
) -> tuple[Float32s, NDArray[np.int32], Float32s]:
    """Find each bag's two best instances for each row of `slopes`.

    Returns all instances as one array, the best ones' rows in it, (2, n_bags, n_slopes), and their
    mean scores, (n_bags, n_slopes).
    """
    instances = np.concatenate(bags, dtype=np.float32)
    scores = instances @ slopes.T
    best = _two_highest(scores, np.cumsum([0, *map(len, bags)]))
    return instances, best, scores[best, np.arange(len(slopes))].mean(axis=0)


def _weighted_sums(instances: Float32s, best: NDArray[np.int32], weights: Float32s) -> Float32s:
    """Add up the means of the bags' `best` instances with `weights`, as (n_slopes, width)."""
    columns = np.broadcast_to(np.arange(best.shape[2]), best.shape)
    entries = np.broadcast_to(weights / 2, best.shape).ravel(), (columns.ravel(), best.ravel())
    return sparse.csr_array(entries, (best.shape[2], len(instances))) @ instances


@njit(cache=True, nogil=True)
def _two_highest(scores: Float32s, edges: NDArray[np.int64]) -> NDArray[np.int32]:
    """Return the rows of each column's two highest scores, between each pair of `edges`."""
    best = np.empty((2, len(edges) - 1, scores.shape[1]), np.int32)
    highest = np.empty((2, scores.shape[1]), np.float32)
    for bag in range(len(edges) - 1):
        best[:, bag], highest[:] = edges[bag], -np.inf
        for row in range(edges[bag], edges[bag + 1]):
            for column in range(scores.shape[1]):
                score = scores[row, column]
                if score > highest[0, column]:
                    highest[1, column], best[1, bag, column] = (
                        highest[0, column],
                        best[0, bag, column],
                    )
                    highest[0, column], best[0, bag, column] = score, row
                elif score > highest[1, column]:
                    highest[1, column], best[1, bag, column] = score, row
    return best
