"""Keyword scores from one vector an image: kernel ridge regression and votes, stacked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from annotate_dask.models.kernel_ridge import fit_kernel_ridge, kernel
from annotate_dask.models.labels import N_FOLDS, Examples
from annotate_dask.models.landmark_votes import vote_shares
from annotate_dask.models.landmarks import Landmarks, choose_landmarks
from annotate_dask.models.stacking import fit_stack
from annotate_dask.sharded import Sharded

N_LANDMARKS = 4500
ROWS_AT_ONCE = 1024
# Under this, a regression score is mostly noise; over it, odds grow as a power of the score.
RIDGE_NOISE = 0.05
LEAST_SHARE = 1e-4
# What stacking assumes until there is data, by (ridge, votes): weights, then offset and tilt.
PRIORS = {
    (True, True): (3.0, 0.6, 0.6, -1.5, 0.0),
    (True, False): (2.5, 1.6, -5.5, 0.0),
    (False, True): (1.5, 1.0, 0.0),
}

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Witnesses:
    """The sources of evidence about an image's words.

    Attributes
    ----------
    coefficients : (n_landmarks, n_words) or None
        Of the kernel ridge regression.
    voters : (n_voters,) or None
        The landmarks that vote.
    cooccurrence : bool
        Whether voters count for more if their keywords agree with the regression.
    """

    coefficients: Floats | None
    voters: NDArray[np.intp] | None
    cooccurrence: bool

    def evidence(self, vectors: NDArray[Any], landmarks: Landmarks) -> Floats:
        """(n_rows, n_words, n_kinds)."""
        cosines = landmarks.cosines(vectors)
        kinds, guesses = [], None
        if self.coefficients is not None:
            guesses = kernel(cosines) @ self.coefficients
            kinds += [guesses, np.arcsinh(guesses / RIDGE_NOISE)]
        if self.voters is not None:
            labels = landmarks.examples.labels[self.voters]
            shares = vote_shares(
                cosines[:, self.voters], labels, guesses if self.cooccurrence else None
            )
            kinds.append(np.log(shares + LEAST_SHARE))
        return np.stack(kinds, axis=-1, dtype=np.float32)


@dataclass(frozen=True)
class Blend:
    """
    Attributes
    ----------
    landmarks : Landmarks
    witnesses : Witnesses
    weights : (n_kinds,)
    intercepts : (n_words,)
    frequencies : (n_words,)
        How many training images have each word.
    """

    landmarks: Landmarks
    witnesses: Witnesses
    weights: NDArray[np.float64]
    intercepts: NDArray[np.float64]
    frequencies: NDArray[np.float64]

    def log_scores(self, vectors: NDArray[Any]) -> NDArray[np.float64]:
        """(n_rows, n_words) logarithms of scores in (0, 1). A row's depend on that row alone."""
        out = np.empty((len(vectors), len(self.intercepts)))
        for start in range(0, len(vectors), ROWS_AT_ONCE):
            rows = slice(start, start + ROWS_AT_ONCE)
            evidence = self.witnesses.evidence(vectors[rows], self.landmarks)
            out[rows] = _log_scores(evidence, self.weights, self.intercepts)
        return out


def fit_blend(
    vectors: Sharded[Floats],
    examples: Sharded[Examples],
    *,
    seed: int,
    n_landmarks: int = N_LANDMARKS,
    ridge: bool = True,
    votes: bool = True,
    cooccurrence: bool = True,
) -> tuple[Blend, Sharded[NDArray[np.float64]]]:
    """The model, and each part's out-of-fold log scores, (n_rows, n_words).

    `vectors` are (n_rows, n_features), of any scale. The switches are for ablations.
    """
    if not (ridge or votes):
        raise ValueError("A blend needs the ridge regression, the votes or both.")
    frequencies = examples.sum("count-words", _frequencies)
    landmarks = choose_landmarks(vectors, examples, frequencies, n_landmarks, seed)
    coefficients, without_fold = (
        fit_kernel_ridge(vectors, examples, landmarks) if ridge else (None, [None] * N_FOLDS)
    )

    def witnesses(coefficients: Floats | None, allowed: NDArray[np.bool_]) -> Witnesses:
        return Witnesses(coefficients, np.flatnonzero(allowed) if votes else None, cooccurrence)

    folds = landmarks.examples.folds(len(without_fold))
    by_fold = [witnesses(others, folds != fold) for fold, others in enumerate(without_fold)]
    evidence = vectors.map("blend-hold-out", _held_out_evidence, examples, landmarks, by_fold)
    weights, intercepts = fit_stack(evidence, examples, frequencies, np.array(PRIORS[ridge, votes]))
    everyone = witnesses(coefficients, np.ones(len(landmarks), bool))
    return (
        Blend(landmarks, everyone, weights, intercepts, frequencies),
        evidence.map("blend-score", _log_scores, weights, intercepts),
    )


def _frequencies(examples: Examples) -> NDArray[np.float64]:
    return examples.labels.counts()[0]


def _held_out_evidence(
    vectors: Floats, examples: Examples, landmarks: Landmarks, by_fold: list[Witnesses]
) -> Floats:
    folds = examples.folds(len(by_fold))
    evidence = [
        witnesses.evidence(vectors[folds == fold], landmarks)
        for fold, witnesses in enumerate(by_fold)
    ]
    return np.concatenate(evidence)[np.argsort(np.argsort(folds, kind="stable"))]


def _log_scores(
    evidence: Floats, weights: NDArray[np.float64], intercepts: NDArray[np.float64]
) -> NDArray[np.float64]:
    return log_expit(evidence @ weights + intercepts)
