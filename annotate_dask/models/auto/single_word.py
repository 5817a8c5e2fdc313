"""A model of one word that fits in milliseconds, and the choice of what to ask about next.

`vectors` are (n_rows, n), centred and of unit length. `answers` are (n_rows,): 1 for present,
-1 for absent and 0 for unknown. `benchmarks/review_curves.py --tune` tries the constants.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import expit

from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s, Float64s, smallest

BACKGROUND_ROWS = 1024
#: In the regression that finds what is like the examples, beside their own weight of 1.
CONTRAST_WEIGHT, CONTRAST_PENALTY = 5.0, 1 / 6
#: By how many log-odds a name prefers its examples to other pictures, from no trust to full trust.
GAPS = 1.25, 3.25
PENALTY = 0.2
#: The unanswered pictures count as this many answers that agree with the first guess, and as two
#: more for each yes that no no makes up for.
BACKGROUND_WEIGHT = 10.0
# How many nats of doubt a question loses by showing the same as another of its batch.
REPETITION_COST = 1.0
CANDIDATES_PER_QUESTION = 20
LARGEST_LOG_ODDS = 50

Vectors = Float32s | CodedVectors


class Mix(NamedTuple):
    """A first guess at the log-odds, from those by the name and the likeness to the examples."""

    name: float
    likeness: float
    intercept: float


WITH_NAME, WITHOUT_NAME = Mix(0.95, 6.5, -1.3), Mix(0.0, 16.0, -4.6)


class Lesson(NamedTuple):
    """Log-odds as some share of earlier ones, plus a plane whose last weight is its intercept."""

    share: float
    plane: Float64s

    def log_odds(self, vectors: Vectors, earlier: Float32s | None = None) -> Float32s:
        log_odds = vectors @ self.plane[:-1].astype(np.float32) + np.float32(self.plane[-1])
        if earlier is not None:
            log_odds += self.share * earlier
        return np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)


def learn_word(vectors: Vectors, answers: NDArray[np.int8], by_name: Float32s | None) -> Lesson:
    """From the answers alone, and the log-odds of the word's name if there is language."""
    if not (answers > 0).any():
        plane = np.zeros(vectors.shape[1] + 1)
        plane[-1] = WITHOUT_NAME.intercept * (by_name is None)
        guess = Lesson(1, plane)
    else:
        trust = trust_in_name(by_name, answers)
        mix = Mix(*np.dot([trust, 1 - trust], [WITH_NAME, WITHOUT_NAME]).tolist())
        guess = Lesson(mix.name, mix.likeness * _likeness(vectors, answers))
        guess.plane[-1] += mix.intercept
    correction = correct_word(vectors, answers, guess.log_odds(vectors, by_name))
    return Lesson(guess.share, guess.plane + correction.plane)


def correct_word(vectors: Vectors, answers: NDArray[np.int8], earlier: Float32s) -> Lesson:
    """Penalised logistic regression with the `earlier` log-odds as an offset.

    The unanswered pictures hold those in place, or yes answers alone would raise every picture.
    """
    answered, others = np.flatnonzero(answers), _sample(answers == 0)
    rows = np.append(answered, others)
    weight = BACKGROUND_WEIGHT + 2 * max(int(answers.sum()), 0)
    counts = np.where(answers[rows], 1, weight / max(len(others), 1))
    targets = np.append(answers[answered] > 0, expit(earlier[others]))
    design, offset = _design(vectors[rows]), earlier[rows]

    def loss(plane: Float64s) -> tuple[float, Float64s]:
        log_odds = design @ plane + offset
        misfit = counts @ (np.logaddexp(0, log_odds) - targets * log_odds)
        slope = design.T @ (counts * (expit(log_odds) - targets))
        return float(misfit + PENALTY * (plane @ plane) / 2), slope + PENALTY * plane

    return Lesson(1, minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x)


def trust_in_name(by_name: Float32s | None, answers: NDArray[np.int8]) -> float:
    """1 if it tells what its pictures show, as "cow" does, and 0 for one like "Bella"."""
    if by_name is None or not (answers > 0).any():
        return float(by_name is not None)
    others = _sample(answers <= 0)
    usual = np.quantile(by_name[others], 0.25) if len(others) else -np.inf
    return float(np.interp(np.median(by_name[answers > 0]) - usual, GAPS, (0, 1)))


def _likeness(vectors: Vectors, answers: NDArray[np.int8]) -> Float64s:
    """The plane that is nearest to 1 at the examples and to 0 at pictures in general."""
    examples, others = _design(vectors[answers > 0]), _design(vectors[_sample(answers <= 0)])
    moments = examples.T @ examples / len(examples)
    moments += CONTRAST_WEIGHT * others.T @ others / max(len(others), 1)
    moments[np.diag_indices_from(moments)] += CONTRAST_PENALTY
    return linalg.solve(moments, examples.mean(axis=0), assume_a="pos")


def _sample(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    rows = np.flatnonzero(chosen)
    return rows[:: max(1, -(-len(rows) // BACKGROUND_ROWS))]


def _design(vectors: Float32s) -> Float64s:
    return np.column_stack([vectors, np.ones(len(vectors))])


def choose_questions(
    vectors: Vectors, log_odds: Float32s, unsettled: NDArray[np.bool_], n: int
) -> NDArray[np.intp]:
    """Up to `n` unsettled rows, most in doubt and unlike each other, with the likeliest first."""
    rows = np.flatnonzero(unsettled)
    rows = rows[smallest(np.abs(log_odds[rows]), CANDIDATES_PER_QUESTION * n)]
    doubt, repetition = -np.abs(log_odds[rows]), np.zeros(len(rows))
    candidates, chosen = vectors[rows], []
    for _ in range(min(n, len(rows))):
        best = np.argmax(doubt - REPETITION_COST * repetition)
        chosen.append(best)
        doubt[best] = -np.inf
        repetition = np.maximum(repetition, candidates @ candidates[best])
    return rows[chosen][np.argsort(-log_odds[rows[chosen]], kind="stable")]
