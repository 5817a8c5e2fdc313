"""The keyword model of `auto`: kernel ridge regression on one vector for each image.

This module trains the model and scores images with it, and `kernel_ridge` does the linear algebra.
Whatever varies between collections and words is left to `annotate_dask.models.calibration`, which
learns it from the out-of-fold scores.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit
from toolz import identity

from annotate_dask.models.auto.kernel_ridge import KernelRidge, kernel
from annotate_dask.models.auto.landmarks import Landmarks, choose_landmarks
from annotate_dask.models.labels import Examples
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded

N_LANDMARKS = 4500
#: Bounds on the model's size. Each landmark has a coefficient for each word, so a very large
#: vocabulary gets fewer landmarks.
MOST_COEFFICIENTS, FEWEST_LANDMARKS = 3 << 23, 512
ROWS_AT_ONCE = 1024
#: The log-odds of a word in a picture that resembles none of its examples.
NO_OPINION = -6.7


@dataclass(frozen=True)
class KeywordRidge:
    """A trained model that scores all words from an image's similarity to the landmarks.

    Attributes
    ----------
    landmarks : Landmarks
        The training images with which a new image is compared.
    coefficients : (n_landmarks, n_words)
        The weight of each landmark's kernel value in each word's prediction.
    frequencies : (n_words,)
        How many training images have each word.
    penalty : float or None
        The ridge penalty that training chose, or None if it used the fixed one.
    """

    landmarks: Landmarks
    coefficients: Float32s
    frequencies: Float64s
    penalty: float | None = field(default=None, kw_only=True)

    def chosen(self) -> dict[str, float]:
        """Return the hyperparameters that training chose, by name."""
        return {} if self.penalty is None else {"penalty": self.penalty}

    def rounded(self) -> KeywordRidge:
        """Drop the landmarks' bits beyond float16, which are noise and half of a model's size."""
        directions = self.landmarks.directions.astype(np.float16).astype(np.float32)
        return replace(self, landmarks=replace(self.landmarks, directions=directions))

    def log_scores(self, vectors: NDArray[Any]) -> Float64s:
        """Return the logarithms of scores in (0, 1), of shape (n_rows, n_words).

        A row's scores do not depend on the other rows.
        """
        log_odds = np.empty((len(vectors), self.coefficients.shape[1]))
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            log_odds[rows] = self._log_odds(self.landmarks.cosines(vectors[rows]))
        return log_expit(log_odds)

    def _log_odds(self, cosines: Float32s) -> NDArray[np.floating]:
        """Predict each word by the regression, and map the predictions to rough log-odds.

        A prediction under 0.05 is mostly noise, and one of about 0.4 has even odds.
        """
        guesses = kernel(cosines) @ self.coefficients
        return 5 * guesses + 1.75 * np.arcsinh(guesses / 0.05) + NO_OPINION


def fit_keyword_ridge(
    vectors: Sharded[Float32s],
    examples: Sharded[Examples],
    *,
    seed: int,
    n_landmarks: int = N_LANDMARKS,
    is_partial: bool = False,
) -> tuple[KeywordRidge, Sharded[Float64s]]:
    """Train the keyword model, and return it with the out-of-fold log scores of its rows.

    Each part of `vectors` is (n_rows, n_features), at any scale, and each part of the scores is
    (n_rows, n_words). `is_partial` says that the keyword lists may leave out true words. The ridge
    penalty is then chosen from the data, and the mean of the rows without a list counts as a
    negative example of every word.
    """
    frequencies = examples.sum("count-words", _frequencies)
    n_landmarks = min(n_landmarks, max(MOST_COEFFICIENTS // len(frequencies), FEWEST_LANDMARKS))
    landmarks = choose_landmarks(vectors, examples, frequencies, n_landmarks, seed, is_partial)
    shared = vectors.beside("ridge-share", identity, landmarks)
    ridge, by_fold = KernelRidge(vectors, examples, shared, is_partial), []
    solved = ridge.coefficients(without=[*range(ridge.n_folds), None])
    for fold in range(ridge.n_folds):
        without = shared, solved.only(fold), fold, ridge.n_folds
        by_fold.append(vectors.map("ridge-hold-out", _scores_of_fold, examples, *without))
    held_out = examples.map("ridge-hold-out", _joined, *by_fold)
    (coefficients,), penalty = solved.only(-1).gather(), ridge.penalty if is_partial else None
    return KeywordRidge(landmarks, coefficients, frequencies, penalty=penalty), held_out


def _frequencies(examples: Examples) -> Float64s:
    return examples.labels.counts()[0]


def _scores_of_fold(
    vectors: Float32s,
    examples: Examples,
    landmarks: Landmarks,
    coefficients: Float32s,
    fold: int,
    n_folds: int,
) -> Float32s:
    without = KeywordRidge(landmarks, coefficients, np.empty(0))
    return without.log_scores(vectors[examples.folds(n_folds) == fold]).astype(np.float32)


def _joined(examples: Examples, *by_fold: Float32s) -> Float64s:
    """Put the log scores of all folds back into the order of the rows."""
    log_scores = np.empty((len(examples), examples.labels.n_words))
    for fold, own in enumerate(by_fold):
        log_scores[examples.folds(len(by_fold)) == fold] = own
    return log_scores
