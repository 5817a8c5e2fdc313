"""Estimate whether each word's name says what its pictures show.

A name is either informative, like "cow", or uninformative, like "item 41" and "Bella". An
informative name matches the word's examples better than it matches other pictures, and that
difference is called the *gap*. The *trust* is the probability that a name is informative, given its
gap and a prior that all words of the vocabulary share.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from annotate_dask.models.constants import LanguageConstants
from annotate_dask.models.labels import Examples
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded


class _Sums(NamedTuple):
    """The sums and counts of the matches with each word's name, where it is present and absent."""

    present: Float64s
    n_present: Float64s
    absent: Float64s
    n_absent: Float64s


def fit_trusts(
    matches: Sharded[Float32s], examples: Sharded[Examples], constants: LanguageConstants
) -> Float64s:
    """Return the trust in each word's name, from the pictures' `matches`, (n_rows, n_words).

    A word without examples has nothing but its name, so that name is trusted fully.
    """
    sums = matches.sum("name-sums", _sums, examples)
    has_examples, evidence, share = sums.n_present > 0, _evidence(sums, constants), 0.5
    # Expectation-maximisation finds the vocabulary's share of informative names.
    for _ in range(30):
        trusts = expit(evidence + logit(share))
        share = (trusts[has_examples].sum() + 1) / (has_examples.sum() + 2)
    return np.where(has_examples, trusts, 1)


def _evidence(sums: _Sums, constants: LanguageConstants) -> Float64s:
    """Return each word's log likelihood ratio in favour of its name being informative."""
    n = np.maximum(sums.n_present, 1)
    gap = sums.present / n - (sums.absent + constants.usual_match) / (sums.n_absent + 1)
    # A name that matches its examples worse than other pictures is merely uninformative.
    gap = np.maximum(gap, constants.uninformative_gap.mean)

    def log_likelihood(mean: float, deviation: float) -> Float64s:
        variance = deviation**2 + constants.example_deviation**2 / n
        return -((gap - mean) ** 2 / variance + np.log(variance)) / 2

    return log_likelihood(*constants.informative_gap) - log_likelihood(*constants.uninformative_gap)


def _sums(matches: Float32s, examples: Examples) -> _Sums:
    present, known = examples.labels.dense()
    sides = ((matches * side, side) for side in (present, known & ~present))
    return _Sums(*(values.sum(axis=0, dtype=float) for side in sides for values in side))
