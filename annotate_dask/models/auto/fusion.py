"""Combine a word's score from its examples with the picture's match to the word's name.

A name is either informative, like "cow", or uninformative, like "item 41" and "Bella". An
informative name matches the word's examples better than it matches other pictures, and that
difference is called the *gap*. The *trust* is the probability that a name is informative, given its
gap and a prior that all words of the vocabulary share.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from annotate_dask.models.constants import (
    LanguageConstants,
    Line,
)
from annotate_dask.models.labels import N_FOLDS, Examples
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded


class _Sums(NamedTuple):
    """The sums and counts of pictures' matches with each word's name, by present or absent label.

    Each array is (n_folds, n_words), or (n_words,) once folds have been added up.
    """

    present: Float64s
    n_present: Float64s
    absent: Float64s
    n_absent: Float64s


@dataclass(frozen=True)
class Fusion:
    """The fitted rule that mixes the scores from examples with the text matches.

    Attributes
    ----------
    trusts : (n_words,)
        The probability that each word's name is informative.
    frequencies : (n_words,)
        The number of each word's examples. The more there are, the less the name counts.
    """

    trusts: Float64s
    frequencies: Float64s

    @classmethod
    def of_names(cls, n_words: int) -> Fusion:
        """Return the rule for a vocabulary without examples, which scores words by name alone."""
        return cls(np.ones(n_words), np.zeros(n_words))

    def log_scores(
        self, matches: Float32s, by_examples: Float64s | None, constants: LanguageConstants
    ) -> Float64s:
        """Combine text matches with the log scores of the model that learned from examples.

        `by_examples` is None if there is no such model. Both arrays and the result are (n_rows,
        n_words).
        """
        by_name, least, no_opinion = (
            constants.by_name,
            constants.least_match_weight,
            constants.no_opinion,
        )
        learned = no_opinion if by_examples is None else _log_odds(by_examples)
        scarcity = 1 / np.sqrt(1 + self.frequencies)
        match_weight = Line(by_name.slope - least, least)(scarcity)
        both = match_weight * matches + constants.examples_weight(scarcity) * (learned - no_opinion)
        return log_expit(self.trusts * (both + by_name.intercept) + (1 - self.trusts) * learned)


def fit_fusion(
    matches: Sharded[Float32s],
    held_out: Sharded[Any],
    examples: Sharded[Examples],
    constants: LanguageConstants,
) -> tuple[Fusion, Sharded[Float64s]]:
    """Fit the rule that mixes scores learned from examples with pictures' matches to word names.

    It estimates how informative each name is, and is returned with its out-of-fold log scores.
    `held_out` has the out-of-fold log scores of the model that learned from examples. Its parts are
    None if there is no such model.
    """
    by_fold = matches.sum("fusion-sums", _sums, examples)
    whole = _Sums(*(sums.sum(axis=0) for sums in by_fold))
    has_examples, evidence, share = whole.n_present > 0, _evidence(whole, constants), 0.5
    # Expectation-maximisation finds the vocabulary's share of informative names.
    for _ in range(30):
        trusts = expit(evidence + np.log(share / (1 - share)))[has_examples]
        share = (trusts.sum() + 1) / (len(trusts) + 2)

    def fusion(sums: _Sums) -> Fusion:
        trusts = expit(_evidence(sums, constants) + np.log(share / (1 - share)))
        # A word without examples has nothing but its name, so that name is trusted fully.
        return Fusion(np.where(has_examples, trusts, 1), whole.n_present)

    others = [
        _Sums(*(a - b[fold] for a, b in zip(whole, by_fold, strict=True)))
        for fold in range(N_FOLDS)
    ]
    without_fold = list(map(fusion, others))
    return fusion(whole), matches.map(
        "fusion-hold-out", _held_out, held_out, examples, without_fold, constants
    )


def _evidence(sums: _Sums, constants: LanguageConstants) -> Float64s:
    """Return each word's log likelihood ratio in favour of its name being informative."""
    n = np.maximum(sums.n_present, 1e-9)
    gap = sums.present / n - (sums.absent + constants.usual_match) / (sums.n_absent + 1)
    # A name that matches its examples worse than other pictures is merely uninformative.
    gap = np.maximum(gap, constants.uninformative_gap.mean)

    def log_likelihood(mean: float, deviation: float) -> Float64s:
        variance = deviation**2 + constants.example_deviation**2 / n
        return -((gap - mean) ** 2 / variance + np.log(variance)) / 2

    ratio = log_likelihood(*constants.informative_gap) - log_likelihood(
        *constants.uninformative_gap
    )
    return np.where(sums.n_present > 0.5, ratio, 0)


def _sums(matches: Float32s, examples: Examples) -> _Sums:
    present, known = examples.labels.dense()
    folds = np.equal.outer(np.arange(N_FOLDS), examples.folds(N_FOLDS)).astype(float)
    sides = ((matches * side, side) for side in (present, known & ~present))
    return _Sums(*(folds @ values for side in sides for values in side))


def _held_out(
    matches: Float32s,
    by_examples: Float64s | None,
    examples: Examples,
    without_fold: list[Fusion],
    constants: LanguageConstants,
) -> Float64s:
    """Score each picture with the `Fusion` that was fitted without the picture's fold."""
    log_scores = np.empty(matches.shape)
    for fold, fusion in enumerate(without_fold):
        rows = examples.folds(N_FOLDS) == fold
        own = None if by_examples is None else by_examples[rows]
        log_scores[rows] = fusion.log_scores(matches[rows], own, constants)
    return log_scores


def _log_odds(log_scores: Float64s) -> NDArray[np.float64]:
    log_scores = np.minimum(log_scores, -1e-300)
    return log_scores - np.log(-np.expm1(log_scores))
