"""Combining what a word's examples say of a picture with what the word's name says.

A name is either informative, like "cow", or uninformative, like "item 41" and "Bella". The gap
between the matches of a word's examples and those of other pictures shows which. The *trust* is
the probability that it is informative, under a prior that all words of the vocabulary share.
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
    """Of the matches where a word is present, and where absent. Each is (n_folds, n_words)."""

    present: Float64s
    n_present: Float64s
    absent: Float64s
    n_absent: Float64s


@dataclass(frozen=True)
class Fusion:
    """For each word, the trust in its name and the number of its examples. Both are (n_words,)."""

    trusts: Float64s
    frequencies: Float64s

    @classmethod
    def of_names(cls, n_words: int) -> Fusion:
        """Return the fusion for words that have no examples, and rest on their names alone."""
        return cls(np.ones(n_words), np.zeros(n_words))

    def log_scores(
        self, matches: Float32s, by_examples: Float64s | None, constants: LanguageConstants
    ) -> Float64s:
        """Combine text matches with the examples' log scores. All are (n_rows, n_words)."""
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
    """Estimate the trust in each name, and return the fusion with its out-of-fold log scores.

    `held_out` has the out-of-fold log scores of the examples' model. Its parts are None if there
    is no such model.
    """
    by_fold = matches.sum("fusion-sums", _sums, examples)
    whole = _Sums(*(sums.sum(axis=0) for sums in by_fold))
    has_examples, evidence, share = whole.n_present > 0, _evidence(whole, constants), 0.5
    for _ in range(30):
        trusts = expit(evidence + np.log(share / (1 - share)))[has_examples]
        share = (trusts.sum() + 1) / (len(trusts) + 2)

    def fusion(sums: _Sums) -> Fusion:
        trusts = expit(_evidence(sums, constants) + np.log(share / (1 - share)))
        # Whoever gives a word without an example means its name.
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
    """Return the log likelihood ratio of each word's gap, for an informative name against not."""
    n = np.maximum(sums.n_present, 1e-9)
    gap = sums.present / n - (sums.absent + constants.usual_match) / (sums.n_absent + 1)
    # However far under the others its examples lie, a name is no worse than uninformative.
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
    log_scores = np.empty(matches.shape)
    for fold, fusion in enumerate(without_fold):
        rows = examples.folds(N_FOLDS) == fold
        own = None if by_examples is None else by_examples[rows]
        log_scores[rows] = fusion.log_scores(matches[rows], own, constants)
    return log_scores


def _log_odds(log_scores: Float64s) -> NDArray[np.float64]:
    log_scores = np.minimum(log_scores, -1e-300)
    return log_scores - np.log(-np.expm1(log_scores))
