"""Joining what examples say of a word with what its name says.

A name either tells what its pictures show, as "cow" does, or does not, as "item 41" and "Bella"
do. The gap between the matches of a word's examples and those of other pictures shows which. The
*trust* is the probability that it does, under a prior that all of a vocabulary's words share.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from annotate_dask.models.auto.text_matches import BY_NAME, Line
from annotate_dask.models.labels import N_FOLDS, Examples
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded

#: The mean and the deviation of the gap among words, and that of one example about it.
TELLING, IDLE, EXAMPLE_DEVIATION = (4.4, 1.8), (0.0, 0.7), 1.2
#: The match of a usual picture, for a word that no picture is known to lack.
USUAL_MATCH = 1.0
#: For a trusted name, as functions of 1 / √(1 + examples). With no example, that gives `BY_NAME`.
MATCH_WEIGHT = Line(BY_NAME.slope - 0.55, 0.55)
EXAMPLES_WEIGHT = Line(-0.4, 0.8)
#: What the examples' model gives a picture that is like none of them.
NO_OPINION = -6.7


class _Sums(NamedTuple):
    """Of the matches where a word is present, and where absent. Each is (n_folds, n_words)."""

    present: Float64s
    n_present: Float64s
    absent: Float64s
    n_absent: Float64s


@dataclass(frozen=True)
class Fusion:
    """`trusts` and `frequencies`, the numbers of examples, are (n_words,)."""

    trusts: Float64s
    frequencies: Float64s

    @classmethod
    def of_names(cls, n_words: int) -> Fusion:
        return cls(np.ones(n_words), np.zeros(n_words))

    def log_scores(self, matches: Float32s, by_examples: Float64s | None = None) -> Float64s:
        """From (n_rows, n_words) matches and log scores."""
        learned = NO_OPINION if by_examples is None else _log_odds(by_examples)
        scarcity = 1 / np.sqrt(1 + self.frequencies)
        both = MATCH_WEIGHT(scarcity) * matches + EXAMPLES_WEIGHT(scarcity) * (learned - NO_OPINION)
        return log_expit(self.trusts * (both + BY_NAME.intercept) + (1 - self.trusts) * learned)


def fit_fusion(
    matches: Sharded[Float32s], held_out: Sharded[Any], examples: Sharded[Examples]
) -> tuple[Fusion, Sharded[Float64s]]:
    """With its out-of-fold log scores, given those of the examples' model, or parts of None."""
    by_fold = matches.sum("fusion-sums", _sums, examples)
    whole = _Sums(*(sums.sum(axis=0) for sums in by_fold))
    has_examples, evidence, share = whole.n_present > 0, _evidence(whole), 0.5
    for _ in range(30):
        trusts = expit(evidence + np.log(share / (1 - share)))[has_examples]
        share = (trusts.sum() + 1) / (len(trusts) + 2)

    def fusion(sums: _Sums) -> Fusion:
        trusts = expit(_evidence(sums) + np.log(share / (1 - share)))
        # Whoever gives a word without an example means its name.
        return Fusion(np.where(has_examples, trusts, 1), whole.n_present)

    others = [
        _Sums(*(a - b[fold] for a, b in zip(whole, by_fold, strict=True)))
        for fold in range(N_FOLDS)
    ]
    without_fold = list(map(fusion, others))
    return fusion(whole), matches.map(
        "fusion-hold-out", _held_out, held_out, examples, without_fold
    )


def _evidence(sums: _Sums) -> Float64s:
    """The logarithm of how much likelier the gap is for a telling name than for an idle one."""
    n = np.maximum(sums.n_present, 1e-9)
    gap = sums.present / n - (sums.absent + USUAL_MATCH) / (sums.n_absent + 1)
    # However far under the others its examples lie, a name is no more than idle.
    gap = np.maximum(gap, IDLE[0])

    def log_likelihood(mean: float, deviation: float) -> Float64s:
        variance = deviation**2 + EXAMPLE_DEVIATION**2 / n
        return -((gap - mean) ** 2 / variance + np.log(variance)) / 2

    return np.where(sums.n_present > 0.5, log_likelihood(*TELLING) - log_likelihood(*IDLE), 0)


def _sums(matches: Float32s, examples: Examples) -> _Sums:
    present, known = examples.labels.dense()
    folds = np.equal.outer(np.arange(N_FOLDS), examples.folds(N_FOLDS)).astype(float)
    sides = ((matches * side, side) for side in (present, known & ~present))
    return _Sums(*(folds @ values for side in sides for values in side))


def _held_out(
    matches: Float32s, by_examples: Float64s | None, examples: Examples, without_fold: list[Fusion]
) -> Float64s:
    log_scores = np.empty(matches.shape)
    for fold, fusion in enumerate(without_fold):
        rows = examples.folds(N_FOLDS) == fold
        own = None if by_examples is None else by_examples[rows]
        log_scores[rows] = fusion.log_scores(matches[rows], own)
    return log_scores


def _log_odds(log_scores: Float64s) -> NDArray[np.float64]:
    log_scores = np.minimum(log_scores, -1e-300)
    return log_scores - np.log(-np.expm1(log_scores))
