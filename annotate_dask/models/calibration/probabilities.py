"""Turn any model's scores into probabilities, by a mapping fitted to its out-of-fold scores.

This module also picks the probability threshold that reaches a wanted precision. It fits to
complete keyword lists, and `partial_lists` fits to partial ones.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.models.calibration.sigmoids import (
    Sigmoids,
    Tally,
    fit_each_word,
    fit_pooled,
    tally,
)
from annotate_dask.models.labels import Examples
from annotate_dask.models.partial_labels import DENIED, UNLISTED, PartialLabels
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded

#: Bounds on the size of the score histograms. They have a count for each word and bin, so a large
#: vocabulary gets wider bins.
MOST_BINS, FEWEST_BINS, MOST_COUNTS = 641, 65, 5 << 19
#: The prior mean of the fit that all words share, which leaves the scores unchanged, and its
#: standard deviations. The rows are for the slope and the intercept. The columns are the value for
#: a word of typical frequency, and its change with the logarithm of frequency.
FACE_VALUE = np.array([[1.0, 0.0], [0.0, 0.0]])
POOLED_DEVIATIONS = np.array([[0.1, 0.05], [0.7, 0.3]])
#: How far one word's slope and intercept may stray from those of equally common words.
RELATIVE_SLOPE_DEVIATION = 0.25
INTERCEPT_DEVIATION = 0.7
#: The probabilities among which a threshold is chosen.
THRESHOLDS = np.linspace(0.005, 0.995, 199)
#: The ratio between the odds of being right for all words over a threshold together, and the odds
#: of the threshold itself. It is a rule of thumb.
LEEWAY = 4.0
#: A measured precision is lowered by this many standard errors, so that a threshold which rests on
#: few suggestions is more likely to keep its promise than not.
STANDARD_ERRORS = 0.7
#: A word with at least `FEWEST_TO_FAIL` examples counts as no better than chance, unless they
#: outrank the other pictures by `LEAST_Z_SCORE` standard deviations.
FEWEST_TO_FAIL, LEAST_Z_SCORE = 8, 2.3
#: The log-odds of a word that is known not to be in a picture.
RULED_OUT = -50.0


@dataclass(frozen=True)
class Calibration:
    """The mapping from a model's scores to probabilities, and the model's out-of-fold quality.

    Attributes
    ----------
    sigmoids : Sigmoids
        One for each word. They increase, so each word ranks the images just as the model does.
    precisions : (len(THRESHOLDS),)
        A cautious estimate of the share of right answers at or over each threshold.
    average_precisions : (n_words,)
        Each word's out-of-fold average precision, or NaN if it cannot be judged, as when all its
        examples are of one series.
    listing_rates : (n_words,), or None if all lists were complete
        Among the pictures that show a word and have a partial list, the share that list the word.
    failed : (n_words,) bool, or None if the words were not tested
        Marks the words that are `guessed`, and have enough absences for that to be the model's
        fault. They are not suggested.
    leeway : float
        The factor by which a threshold's odds may be lower than the odds of the wanted precision.
        The default of 1 allows no difference.
    chances : (n_words,), or None
        The average precision of guessing, which is the share of the pictures that show the word.
    guessed : (n_words,) bool, or None
        Marks the words whose examples scored no better than chance out of fold.
    """

    sigmoids: Sigmoids
    precisions: Float64s
    average_precisions: Float64s
    listing_rates: Float64s | None = None
    failed: NDArray[np.bool_] | None = None
    leeway: float = 1.0
    chances: Float64s | None = None
    guessed: NDArray[np.bool_] | None = None

    @classmethod
    def at_face_value(cls, n_words: int) -> Calibration:
        """Return a calibration that takes scores as probabilities, for a model without labels."""
        return cls(
            Sigmoids(np.ones(n_words), np.zeros(n_words)), THRESHOLDS, np.full(n_words, np.nan)
        )

    def log_odds(self, log_scores: NDArray[Any]) -> Float64s:
        """Turn a model's log scores, (n_rows, n_words), into calibrated log-odds."""
        return self.sigmoids.log_odds(compressed_log_odds(log_scores))

    def adjust_for_unlisted(self, log_odds: Float64s, labels: PartialLabels) -> Float64s:
        """Lower the log-odds of the words that a picture's keyword list leaves out.

        For a partial list, the odds are multiplied by one minus the word's listing rate. If leaving
        a word out denies it, as in a table of 0 and 1, the log-odds become `RULED_OUT`.
        """
        silences = np.where(labels.present.toarray(), 0, labels.silences[labels.kinds])
        if self.listing_rates is not None:
            log_odds = log_odds + (silences == UNLISTED) * np.log1p(-self.listing_rates)
        return np.where(silences == DENIED, RULED_OUT, log_odds)

    def floor(self, precision: float) -> float:
        """Return the lowest probability threshold that is allowed for a wanted precision.

        It is at most 0.5. A less likely word is not worth suggesting, even if near-certain
        suggestions would keep the overall precision high enough.
        """
        return min(unproven_threshold(precision, self.leeway), 0.5)

    def threshold(self, precision: float) -> float:
        """Return the lowest probability to accept, so that the accepted words reach `precision`."""
        enough = (self.precisions >= precision) & (self.floor(precision) - 1e-9 <= THRESHOLDS)
        return (
            float(THRESHOLDS[enough.argmax()]) if enough.any() else max(precision, THRESHOLDS[-1])
        )


class Support(NamedTuple):
    """The amount of independent data behind each word's out-of-fold scores, as (n_words,) arrays.

    Attributes
    ----------
    n_independent : the word's effective sample size, given that examples of one series are alike.
        It is the geometric mean of the number of examples and the number of their series.
    independence : the effective sample size of all words together, as a share of their examples.
    is_tested : whether the word has several series. A single series is scored by a model that never
        saw the word, which says nothing about the model that did.
    n_absent : the number of pictures that are known to lack the word.
    """

    n_independent: Float64s
    independence: float
    is_tested: NDArray[np.bool_]
    n_absent: Float64s

    @classmethod
    def of(cls, counts: Tally, n_series: NDArray[Any] | None) -> Support:
        """Work out the support of the words whose scores are in `counts`."""
        n, n_absent = (side.sum(axis=1).round() for side in counts)
        series = n if n_series is None else np.minimum(n_series, n)
        worth = np.sqrt(n * series)
        return cls(worth, (worth.sum() + 1) / (n.sum() + 1), series > 1, n_absent)

    @property
    def can_be_judged(self) -> NDArray[np.bool_]:
        """A mask of the words that are tested, and known to be absent from some picture."""
        return self.is_tested & (self.n_absent > 0)

    def guessed(self, counts: Tally) -> NDArray[np.bool_]:
        """Mark the words whose examples do not outrank other pictures, by the Mann–Whitney test.

        A word with too few examples for the test is not marked.
        """
        present, absent = (side / np.maximum(side.sum(axis=1), 1e-9)[:, None] for side in counts)
        outranked = np.vecdot(present, absent.cumsum(axis=1) - absent / 2)
        n, m = self.n_independent, self.n_absent
        deviation = np.sqrt((n + m + 1) / np.maximum(12 * n * m, 1))
        is_by_chance = outranked - 0.5 < LEAST_Z_SCORE * deviation
        return is_by_chance & self.is_tested & (n >= FEWEST_TO_FAIL)

    @property
    def can_fail(self) -> NDArray[np.bool_]:
        """A mask of the words that enough pictures lack for a guess to be often wrong."""
        return self.n_absent >= FEWEST_TO_FAIL


def bins_for(n_words: int) -> Float64s:
    """Return the bin centres for histograms of `compressed_log_odds`, fewer for many words."""
    return np.linspace(-32, 32, np.clip(MOST_COUNTS // max(n_words, 1), FEWEST_BINS, MOST_BINS))


def unproven_threshold(precision: float, leeway: float = LEEWAY) -> float:
    """Return a threshold for a wanted precision, where no labels exist to measure it.

    The threshold's odds are those of `precision`, divided by `leeway`.
    """
    return precision / (precision + leeway * (1 - precision))


def fit_calibration(
    held_out: Sharded[Float64s],
    examples: Sharded[Examples],
    excluded: NDArray[np.bool_] | None = None,
    n_series: NDArray[Any] | None = None,
) -> Calibration:
    """Fit a calibration to a model's out-of-fold scores, taking the keyword lists as complete.

    Each part of `held_out` has the logarithms of scores in [0, 1], of shape (n_rows, n_words). The
    labels of the words that `excluded` marks are ignored, so their scores stay uncalibrated.
    `n_series` counts the series among each word's examples. By default, each example is one.
    """
    return held_out.total("calibrate", _tally, examples).collect(
        "calibrate", _fit_to_counts, excluded, n_series
    )[0]


def _fit_to_counts(
    counts: Tally, excluded: NDArray[np.bool_] | None, n_series: NDArray[Any] | None
) -> Calibration:
    if excluded is not None:
        counts = Tally(*(side * ~excluded[:, None] for side in counts))
    n_examples, bins = counts.present.sum(axis=1), bins_for(len(counts.present))
    # The lists say nothing about a word that none of them has, so its scores stay as they are.
    is_learned = n_examples > 0
    counts = Tally(counts.present, counts.absent * is_learned[:, None])
    support = Support.of(counts, n_series)
    usable = Tally(*(side * support.is_tested[:, None] for side in counts))

    log_frequencies = np.log(np.maximum(n_examples, 2))
    usual = log_frequencies[is_learned].mean() if is_learned.any() else 0
    covariates = np.column_stack([np.ones(len(log_frequencies)), log_frequencies - usual])
    pooled = fit_pooled(usable, bins, covariates, FACE_VALUE, POOLED_DEVIATIONS)
    prior = Sigmoids(np.maximum(pooled.slopes, 0.05), pooled.intercepts)
    # Centre the scores on those of the examples, so that a change of slope pivots where it matters.
    pivot = (usable.present @ bins).sum() / max(usable.present.sum(), 1)
    centred = fit_each_word(
        usable,
        bins - pivot,
        Sigmoids(prior.slopes, prior.intercepts + prior.slopes * pivot),
        deviations=(RELATIVE_SLOPE_DEVIATION * prior.slopes, INTERCEPT_DEVIATION),
    )
    intercepts = centred.intercepts - centred.slopes * pivot
    sigmoids = Sigmoids(np.where(is_learned, centred.slopes, 1), intercepts * is_learned)
    guessed = support.guessed(counts)
    return Calibration(
        sigmoids,
        precisions(counts, sigmoids, support.independence),
        np.where(support.can_be_judged, average_precisions(counts), np.nan),
        failed=guessed & support.can_fail,
        leeway=LEEWAY,
        chances=chances(counts),
        guessed=guessed,
    )


def as_log_odds(log_scores: NDArray[Any]) -> Float64s:
    """Turn the logarithms of scores in [0, 1] into finite log-odds."""
    log_scores = np.clip(np.asarray(log_scores, np.float64), -1e4, -1e-300)
    return log_scores - np.log(-np.expm1(log_scores))


def compressed_log_odds(log_scores: NDArray[Any]) -> Float64s:
    """Turn log scores into log-odds with compressed tails, so that no outlier dominates a fit."""
    return 8 * np.arcsinh(as_log_odds(log_scores) / 8)


def _tally(log_scores: Float64s, examples: Examples) -> Tally:
    return tally(
        compressed_log_odds(log_scores), examples.labels, bins_for(examples.labels.n_words)
    )


def precisions(counts: Tally, sigmoids: Sigmoids, independence: float) -> Float64s:
    """Estimate cautiously the precision of all words together at each of the `THRESHOLDS`.

    One picture counts as `independence` independent ones.
    """
    edges, bins = np.append(THRESHOLDS, 1), bins_for(len(counts.present))
    probabilities = expit(sigmoids.log_odds(bins[:, None]).T)
    right, wrong = (
        np.histogram(probabilities, edges, weights=side)[0][::-1].cumsum()[::-1] for side in counts
    )
    # Two pseudo-counts at the threshold's own probability steady the estimate for little data.
    shares = (right + 2 * THRESHOLDS) / (right + wrong + 2)
    errors = np.sqrt(shares * (1 - shares) / (independence * (right + wrong) + 2))
    return shares - STANDARD_ERRORS * errors


def chances(counts: Tally) -> Float64s:
    """Return each word's share of the pictures, which is the average precision of guessing."""
    present, absent = (side.sum(axis=1) for side in counts)
    return present / np.maximum(present + absent, 1e-9)


def average_precisions(counts: Tally) -> Float64s:
    """Return each word's average precision, computed from its histograms of scores."""
    right, wrong = (side[:, ::-1].cumsum(axis=1) for side in counts)
    precisions = right / np.maximum(right + wrong, 1e-12)
    return (counts.present[:, ::-1] * precisions).sum(axis=1) / np.maximum(right[:, -1], 1e-12)
