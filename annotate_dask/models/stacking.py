"""One logistic regression, shared by all words, that weighs several kinds of evidence.

    log-odds[i, l] = weights · evidence[i, l] + offset + tilt × log(frequency[l])

So few parameters can be learned from the out-of-fold evidence of a handful of images.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.optimize import lsq_linear
from scipy.special import expit, log_expit

from annotate_dask.models.labels import Examples
from annotate_dask.sharded import Sharded

PRIOR_PRECISION = 4.0
MAX_STEPS = 30

Floats = NDArray[np.float64]


class Objective(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats


def fit_stack(
    evidence: Sharded[NDArray[np.float32]],
    examples: Sharded[Examples],
    frequencies: Floats,
    prior: Floats,
) -> tuple[Floats, Floats]:
    """The weights (n_kinds,) and each word's intercept, by Newton's method.

    `evidence` is (n_rows, n_words, n_kinds). `prior` has the weights, offset and tilt to fall
    back on. Weights stay above a tenth of their prior, so evidence never counts against a word.
    """
    lowest = np.append(prior[:-2] / 10, [-np.inf, -np.inf])

    def objective(theta: Floats) -> Objective:
        loss, gradient, hessian = evidence.sum("stack", log_loss, examples, frequencies, theta)
        return Objective(
            loss + 0.5 * PRIOR_PRECISION * np.sum((theta - prior) ** 2),
            gradient + PRIOR_PRECISION * (theta - prior),
            hessian + PRIOR_PRECISION * np.eye(len(theta)),
        )

    theta, current, length = prior, objective(prior), 1.0
    for _ in range(MAX_STEPS):
        step = length * _newton_step(current, lowest - theta)
        if np.abs(step).max() < 1e-4:
            break
        trial = objective(theta + step)
        if trial.loss <= current.loss:
            theta, current, length = theta + step, trial, 1.0
        else:
            length /= 3
    return theta[:-2], _word_terms(frequencies) @ theta[-2:]


def log_loss(
    evidence: NDArray[Any], examples: Examples, frequencies: Floats, theta: Floats
) -> Objective:
    """Over the known labels of the words that have an example to spare."""
    present, known = examples.labels.dense()
    rows, words = np.nonzero(known & (frequencies > 1))
    design = np.hstack([evidence[rows, words], _word_terms(frequencies)[words]])
    truth, log_odds = present[rows, words], design @ theta
    probabilities = expit(log_odds)
    return Objective(
        -log_expit(np.where(truth, log_odds, -log_odds)).sum(),
        (probabilities - truth) @ design,
        (design.T * (probabilities * (1 - probabilities))) @ design,
    )


def _word_terms(frequencies: Floats) -> Floats:
    return np.column_stack([np.ones(len(frequencies)), np.log(np.maximum(frequencies, 2))])


def _newton_step(objective: Objective, lowest: Floats) -> Floats:
    """The minimum of the quadratic model, over steps no lower than `lowest`."""
    upper = linalg.cholesky(objective.hessian)
    target = linalg.solve_triangular(upper, -objective.gradient, trans="T")
    return lsq_linear(upper, target, (lowest, np.inf), method="bvls").x
