"""Fit a sigmoid for each word to histograms of its scores.

One pass over the shards reduces any number of rows to two histograms for each word, and all fitting
is then done on those. TagProp and calibration both use this module.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from annotate_dask.models.labels import Labels
from annotate_dask.numerics.arrays import Float64s


@dataclass(frozen=True)
class Sigmoids:
    """A sigmoid for each word, σ(slope × score + intercept), from scores to probabilities."""

    slopes: Float64s
    intercepts: Float64s

    def log_odds(self, scores: NDArray[Any]) -> Float64s:
        """Return slope × score + intercept, for scores with the words on the last axis."""
        return self.slopes * scores + self.intercepts


class Tally(NamedTuple):
    """Histograms of each word's scores where it is present and absent, both (n_words, n_bins)."""

    present: Float64s
    absent: Float64s


def tally(scores: NDArray[Any], labels: Labels, bins: Float64s) -> Tally:
    """Count the scores of the known labels, (n_rows, n_words), into histograms for each word.

    `bins` has the bin centres in rising order. Each score is split between the two nearest bins, so
    that rounding changes the result little.
    """
    return tally_masks(scores, *labels.dense(), bins)


def tally_masks(
    scores: NDArray[Any], present: NDArray[np.bool_], known: NDArray[np.bool_], bins: Float64s
) -> Tally:
    """Count scores into histograms like `tally`, from masks of the present and known labels."""
    return Tally(*_count(np.ascontiguousarray(scores, np.float64), present, known, bins))


@njit(cache=True, nogil=True, error_model="numpy")
def _count(
    scores: Float64s, present: NDArray[np.bool_], known: NDArray[np.bool_], bins: Float64s
) -> Float64s:
    counts = np.zeros((2, scores.shape[1], len(bins)))
    for word in range(scores.shape[1]):
        column = np.clip(scores[:, word], bins[0], bins[-1])
        for i, lower in enumerate(_bins_below(column, bins)):
            if known[i, word]:
                upper_share = (column[i] - bins[lower]) / (bins[lower + 1] - bins[lower])
                side = 0 if present[i, word] else 1
                counts[side, word, lower] += 1 - upper_share
                counts[side, word, lower + 1] += upper_share
    return counts


@njit(cache=True, nogil=True)
def _bins_below(scores: Float64s, bins: Float64s) -> NDArray[np.uint64]:
    """Find the bin below each score, by a binary search that has no branch to mispredict."""
    lower, left = np.zeros(len(scores), np.uint64), len(bins) - 1
    while left > 1:
        half = np.uint64(left // 2)
        for i in range(len(scores)):
            lower[i] += half * np.uint64(bins[lower[i] + half] <= scores[i])
        left -= left // 2
    return lower


def fit_pooled(
    counts: Tally,
    bins: Float64s,
    covariates: Float64s,
    start: Float64s,
    deviations: Float64s | None = None,
) -> Sigmoids:
    """Fit the sigmoids of all words together, as linear functions of the words' covariates.

    `covariates` is (n_words, n). `start`, (2, n), is the mean of a Gaussian prior on the
    coefficients, with a row for the slope and a row for the intercept. That prior is weak unless
    its standard `deviations`, (2, n), are given.
    """
    weak = 0.1 / np.maximum(np.square(start[:, :1]), 1) * np.ones_like(start)
    precision = weak if deviations is None else deviations**-2.0

    def loss(flat: Float64s) -> tuple[float, Float64s]:
        change = flat.reshape(start.shape) - start
        values, gradients, _ = _derivatives(covariates @ (start + change).T, counts, bins)
        gradient = gradients.T @ covariates + precision * change
        return values.sum() + 0.5 * np.sum(precision * change**2), gradient.ravel()

    def hessian(flat: Float64s) -> Float64s:
        hessians = _derivatives(covariates @ flat.reshape(start.shape).T, counts, bins)[2]
        joint = np.einsum("wab,wi,wj->aibj", hessians, covariates, covariates)
        return joint.reshape(start.size, -1) + np.diag(precision.ravel())

    best = minimize(loss, start.ravel(), jac=True, hess=hessian, method="trust-exact").x
    return Sigmoids(*(best.reshape(start.shape) @ covariates.T))


def fit_each_word(
    counts: Tally, bins: Float64s, prior: Sigmoids, deviations: tuple[Any, Any]
) -> Sigmoids:
    """Fit each word's own sigmoid by Newton's method, under a Gaussian prior.

    `prior` has the prior's means, and `deviations` its standard deviations for the slope and the
    intercept. The prior keeps a word with one or two examples from diverging. A slope is at least a
    tenth of the prior's, so a higher score always means a higher probability.
    """
    centre = np.column_stack([prior.slopes, prior.intercepts])
    precision = np.column_stack(np.broadcast_arrays(*deviations, prior.slopes)[:2]) ** -2.0

    def objective(theta: Float64s) -> tuple[Float64s, Float64s, Float64s]:
        values, gradients, hessians = _derivatives(theta, counts, bins)
        return (
            values + 0.5 * np.sum(precision * (theta - centre) ** 2, axis=1),
            gradients + precision * (theta - centre),
            hessians + precision[:, :, None] * np.eye(2),
        )

    theta, lengths = centre.astype(np.float64), np.ones((len(centre), 1))
    values, gradients, hessians = objective(theta)
    for _ in range(60):
        step = lengths * np.linalg.solve(hessians, gradients[:, :, None])[:, :, 0]
        if np.abs(step).max() < 1e-7:
            break
        tried = theta - step, *objective(theta - step)
        better = tried[1] <= values
        for kept, new in zip((theta, values, gradients, hessians), tried, strict=True):
            kept[better] = new[better]
        lengths = np.where(better[:, None], 1, lengths / 4)
    return Sigmoids(np.maximum(theta[:, 0], prior.slopes / 10), theta[:, 1])


def _derivatives(
    theta: Float64s, counts: Tally, bins: Float64s
) -> tuple[Float64s, Float64s, Float64s]:
    """Return each word's negative log-likelihood, gradient (2,) and Hessian (2, 2).

    A row of `theta` has a word's slope and intercept.
    """
    design = np.column_stack([bins, np.ones(len(bins))])
    log_odds = theta @ design.T
    total = counts.present + counts.absent
    values = -(total * log_expit(log_odds) - counts.absent * log_odds).sum(axis=1)
    probabilities = expit(log_odds)
    curvature = total * probabilities * (1 - probabilities)
    hessians = curvature @ (design[:, :, None] * design[:, None, :]).reshape(-1, 4)
    return values, (total * probabilities - counts.present) @ design, hessians.reshape(-1, 2, 2)
