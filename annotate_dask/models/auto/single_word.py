"""Learn one word from yes and no answers in milliseconds.

The functions share these arguments:

- `vectors`, (n_rows, n_features), are the pictures' embeddings, centred and of unit length.
- `answers`, (n_rows,), has 1 for present, -1 for absent and 0 for unknown.
- `by_name`, (n_rows,), has the log-odds from the word's name, or is None without a text encoder.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg
from scipy.optimize import minimize
from scipy.special import expit

from annotate_dask.models.constants import (
    Constants,
    TeachingConstants,
)
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s, Float64s

#: The most pictures that are sampled to stand for the rest of the collection.
BACKGROUND_ROWS = 1024
LARGEST_LOG_ODDS = 50
#: The log-odds of a word that has neither a name that can be read nor an example.
UNKNOWN_LOG_ODDS = -4.6
#: The weight of the similarity to a new word's examples, if its name is not trusted and if it is.
SIMILARITY_WEIGHTS = 14.0, 3.0
#: Without a trusted name, even odds need this share of the examples' own mean similarity.
LEAST_SIMILARITY = 0.65
#: The penalties of a correction: on its weights, and on the mean squared change of the log-odds of
#: the likely pictures that have no answer.
PENALTY, ANCHOR_WEIGHT = 0.15, 30.0

Vectors = Float32s | CodedVectors


class TaughtWordModel(NamedTuple):
    """A linear model of one word, learned from a person's answers.

    A picture's log-odds are `share` times its earlier log-odds, plus a linear function of its
    embedding. `plane` has that function's weights, followed by its intercept.
    """

    share: float
    plane: Float64s

    def log_odds(self, vectors: Vectors, earlier: Float32s | None = None) -> Float32s:
        """Return the log-odds that each picture shows the word, of shape (n_rows,).

        `earlier` has the log-odds that the model builds on, which come from the word's name or from
        a trained model. None counts as 0.
        """
        log_odds = vectors @ self.plane[:-1].astype(np.float32) + np.float32(self.plane[-1])
        if earlier is not None:
            log_odds += self.share * earlier
        return np.clip(log_odds, -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)


def learn_word(
    vectors: Vectors, answers: NDArray[np.int8], by_name: Float32s | None, constants: Constants
) -> TaughtWordModel:
    """Learn a new word: guess from its name and its examples, and correct that by the answers.

    `by_name` has each picture's log-odds from the word's name alone. The returned model builds on
    those, so pass them as `earlier` to its `log_odds`.
    """
    trust, plane = trust_in_name(by_name, answers, constants), np.zeros(vectors.shape[1] + 1)
    if (answers > 0).any():
        similarity = _similarity(vectors, answers, constants.teaching)
        # Without a name, a picture must be nearly as similar to the examples as they are.
        plane = (1 - trust) * SIMILARITY_WEIGHTS[0] * similarity
        plane[-1] -= LEAST_SIMILARITY * _design(vectors[answers > 0]).mean(axis=0) @ plane
        if by_name is not None:
            # Beside a name, the examples reorder the likely pictures without adding to them.
            extra = TaughtWordModel(0, trust * SIMILARITY_WEIGHTS[1] * similarity)
            plane += extra.plane
            plane[-1] -= mean_among_likely(extra.log_odds(vectors), by_name, answers)
    elif by_name is None:
        plane[-1] = UNKNOWN_LOG_ODDS
    guess = TaughtWordModel(trust, plane)
    correction = correct_word(vectors, answers, guess.log_odds(vectors, by_name))
    return TaughtWordModel(trust, plane + correction.plane)


def correct_word(vectors: Vectors, answers: NDArray[np.int8], earlier: Float32s) -> TaughtWordModel:
    """Learn a correction to a word's `earlier` log-odds from the answers.

    The correction is a logistic regression with `earlier` as its offset. People choose what they
    answer, so a few refusals say little about the other likely pictures. A penalty therefore holds
    those where they are, and the correction goes to what sets the answered pictures apart.
    The penalty fades with each pair of a yes and a no, since those show where the boundary lies.
    """
    answered, others = np.flatnonzero(answers), _sample(answers == 0)
    design, targets = vectors[answered].astype(float), answers[answered] > 0
    weight = ANCHOR_WEIGHT / (1 + min(targets.sum(), (~targets).sum())) ** 3
    anchors = vectors[others] * np.sqrt(weight * _shares(earlier[others]))[:, None]
    penalty = anchors.T @ anchors + PENALTY * np.eye(design.shape[1])

    def loss(plane: Float64s) -> tuple[float, Float64s]:
        log_odds = design @ plane + earlier[answered]
        log_loss = np.sum(np.logaddexp(0, log_odds) - targets * log_odds)
        slope = design.T @ (expit(log_odds) - targets)
        return float(log_loss + plane @ penalty @ plane / 2), slope + penalty @ plane

    plane = minimize(loss, np.zeros(design.shape[1]), jac=True, method="L-BFGS-B").x
    return TaughtWordModel(1, np.append(plane, 0))


def mean_among_likely(values: Float32s, log_odds: Float32s, answers: NDArray[np.int8]) -> float:
    """Average `values` over the unanswered pictures, weighted by how likely they show the word."""
    others = _sample(answers == 0)
    return float(_shares(log_odds[others]) @ values[others])


def trust_in_name(
    by_name: Float32s | None, answers: NDArray[np.int8], constants: Constants
) -> float:
    """Rate a word's name from 0, if uninformative like "Bella", to 1, if informative like "cow".

    The rating grows with how much higher the name scores the word's examples than other pictures.
    It is 1 if there is no example yet, and 0 if `by_name` is None.
    """
    if by_name is None or not (answers > 0).any():
        return float(by_name is not None)
    others = _sample(answers <= 0)
    usual = np.quantile(by_name[others], 0.25) if len(others) else -np.inf
    gap = np.median(by_name[answers > 0]) - usual
    return float(np.interp(gap, constants.for_language.trust_gaps, (0, 1)))


def _similarity(
    vectors: Vectors, answers: NDArray[np.int8], constants: TeachingConstants
) -> Float64s:
    """Fit ridge weights, intercept last, that give 1 at the examples and 0 at other pictures."""
    examples, others = _design(vectors[answers > 0]), _design(vectors[_sample(answers <= 0)])
    moments = examples.T @ examples / len(examples)
    moments += constants.contrast_weight * others.T @ others / max(len(others), 1)
    moments[np.diag_indices_from(moments)] += constants.contrast_penalty
    return linalg.solve(moments, examples.mean(axis=0), assume_a="pos")


def _shares(log_odds: Float32s) -> Float64s:
    """Return each picture's share of the expected number of pictures that show the word."""
    probabilities = expit(log_odds.astype(float))
    return probabilities / max(probabilities.sum(), 1e-30)


def _sample(chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the numbers of at most `BACKGROUND_ROWS` of the chosen rows, evenly spaced."""
    rows = np.flatnonzero(chosen)
    return rows[:: max(1, -(-len(rows) // BACKGROUND_ROWS))]


def _design(vectors: Float32s) -> Float64s:
    return np.column_stack([vectors, np.ones(len(vectors))])
