"""From any model's scores to probabilities, learned from its out-of-fold scores."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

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

#: A tally has a count for each word and bin, so a large vocabulary gets wider bins.
MOST_BINS, FEWEST_BINS, MOST_COUNTS = 641, 65, 5 << 19
# With a handful of examples, scores are taken nearly at face value. Rows: slope and intercept.
# Columns: for a word of usual frequency, and the change with the logarithm of frequency.
FACE_VALUE = np.array([[1.0, 0.0], [0.0, 0.0]])
POOLED_DEVIATIONS = np.array([[0.1, 0.05], [0.7, 0.3]])
# How far one word's slope and intercept may stray from those of equally common words.
RELATIVE_SLOPE_DEVIATION = 0.25
INTERCEPT_DEVIATION = 0.7
THRESHOLDS = np.linspace(0.005, 0.995, 199)
#: Words over a threshold are, all together, right at about this many times its odds.
LEEWAY = 4.0
#: A word with this many examples fails unless they outrank others by this many deviations.
FEWEST_TO_FAIL, LEAST_Z_SCORE = 8, 2.3
RULED_OUT = -50.0


@dataclass(frozen=True)
class Calibration:
    """
    Attributes
    ----------
    sigmoids : Sigmoids
        Increasing, so each word ranks the images just as the model does.
    precisions : (len(THRESHOLDS),)
        The share of right answers among the out-of-fold ones at or over each threshold.
    average_precisions : (n_words,)
        Out of fold; NaN for a word with under two examples.
    listing_rates : (n_words,), or None if all lists were complete
        The share of a word's pictures, among those with a partial list, whose list has it.
    failed : (n_words,) bool, or None
        Out of fold, its examples did no better than chance.
    leeway : float
        As `LEEWAY`. The default of 1 allows none.
    """

    sigmoids: Sigmoids
    precisions: Float64s
    average_precisions: Float64s
    listing_rates: Float64s | None = None
    failed: NDArray[np.bool_] | None = None
    leeway: float = 1.0

    @classmethod
    def at_face_value(cls, n_words: int) -> Calibration:
        """For a model that has had no labels."""
        return cls(
            Sigmoids(np.ones(n_words), np.zeros(n_words)), THRESHOLDS, np.full(n_words, np.nan)
        )

    def log_odds(self, log_scores: NDArray[Any]) -> Float64s:
        return self.sigmoids.log_odds(compressed_log_odds(log_scores))

    def adjust_for_unlisted(self, log_odds: Float64s, labels: PartialLabels) -> Float64s:
        """Less likely where a list leaves a word out, the more so the more it is listed."""
        silences = np.where(labels.present.toarray(), 0, labels.silences[labels.kinds])
        if self.listing_rates is not None:
            log_odds = log_odds + (silences == UNLISTED) * np.log1p(-self.listing_rates)
        return np.where(silences == DENIED, RULED_OUT, log_odds)

    def floor(self, precision: float) -> float:
        """However many sure words make up for it, one that is less likely is not worth giving."""
        return min(unproven_threshold(precision, self.leeway), 0.5)

    def threshold(self, precision: float) -> float:
        """The lowest probability to accept if this share of the accepted words should be right."""
        enough = (self.precisions >= precision) & (self.floor(precision) - 1e-9 <= THRESHOLDS)
        return (
            float(THRESHOLDS[enough.argmax()]) if enough.any() else max(precision, THRESHOLDS[-1])
        )


def bins_for(n_words: int) -> Float64s:
    return np.linspace(-32, 32, np.clip(MOST_COUNTS // max(n_words, 1), FEWEST_BINS, MOST_BINS))


def unproven_threshold(precision: float, leeway: float = LEEWAY) -> float:
    """For probabilities that no labels have put to the test."""
    return precision / (precision + leeway * (1 - precision))


def fit_calibration(
    held_out: Sharded[Float64s],
    examples: Sharded[Examples],
    excluded: NDArray[np.bool_] | None = None,
) -> Calibration:
    """`held_out` has the logarithms of scores in [0, 1], each (n_rows, n_words)."""
    return held_out.total("calibrate", _tally, examples).collect(
        "calibrate", _fit_to_counts, excluded
    )[0]


def _fit_to_counts(counts: Tally, excluded: NDArray[np.bool_] | None) -> Calibration:
    if excluded is not None:
        counts = Tally(*(side * ~excluded[:, None] for side in counts))
    n_examples, bins = counts.present.sum(axis=1), bins_for(len(counts.present))
    # No keyword list says anything of a word that none has. Its scores stand as they are.
    is_learned = n_examples > 0
    counts = Tally(counts.present, counts.absent * is_learned[:, None])
    # Out of fold, the only example of a word meets a model that has never seen that word.
    informative = n_examples > 1.5
    usable = Tally(counts.present * informative[:, None], counts.absent * informative[:, None])

    log_frequencies = np.log(np.maximum(n_examples, 2))
    usual = log_frequencies[is_learned].mean() if is_learned.any() else 0
    covariates = np.column_stack([np.ones(len(log_frequencies)), log_frequencies - usual])
    pooled = fit_pooled(usable, bins, covariates, FACE_VALUE, POOLED_DEVIATIONS)
    prior = Sigmoids(np.maximum(pooled.slopes, 0.05), pooled.intercepts)
    # Slopes turn about the scores that matter, those of the examples, not about zero.
    pivot = (usable.present @ bins).sum() / max(usable.present.sum(), 1)
    centred = fit_each_word(
        usable,
        bins - pivot,
        Sigmoids(prior.slopes, prior.intercepts + prior.slopes * pivot),
        deviations=(RELATIVE_SLOPE_DEVIATION * prior.slopes, INTERCEPT_DEVIATION),
    )
    intercepts = centred.intercepts - centred.slopes * pivot
    sigmoids = Sigmoids(np.where(is_learned, centred.slopes, 1), intercepts * is_learned)
    qualities = np.where(can_be_judged(counts), average_precisions(counts), np.nan)
    return Calibration(
        sigmoids,
        precisions(counts, sigmoids),
        qualities,
        None,
        no_better_than_chance(counts),
        LEEWAY,
    )


def compressed_log_odds(log_scores: NDArray[Any]) -> Float64s:
    """The scores' log-odds, with both tails drawn in so that no extreme score rules the fit."""
    log_scores = np.clip(np.asarray(log_scores, np.float64), -1e4, -1e-300)
    return 8 * np.arcsinh((log_scores - np.log(-np.expm1(log_scores))) / 8)


def _tally(log_scores: Float64s, examples: Examples) -> Tally:
    return tally(
        compressed_log_odds(log_scores), examples.labels, bins_for(examples.labels.n_words)
    )


def can_be_judged(counts: Tally) -> NDArray[np.bool_]:
    return (counts.present.sum(axis=1) > 1.5) & counts.absent.any(axis=1)


def precisions(counts: Tally, sigmoids: Sigmoids) -> Float64s:
    edges, bins = np.append(THRESHOLDS, 1), bins_for(len(counts.present))
    probabilities = expit(sigmoids.log_odds(bins[:, None]).T)
    right, wrong = (
        np.histogram(probabilities, edges, weights=side)[0][::-1].cumsum()[::-1] for side in counts
    )
    # Two more answers, as good as the threshold itself, steady the estimate where there are few.
    return (right + 2 * THRESHOLDS) / (right + wrong + 2)


def no_better_than_chance(counts: Tally) -> NDArray[np.bool_]:
    """The words whose examples do no better than chance, by Mann and Whitney's test."""
    n, m = (side.sum(axis=1) for side in counts)
    outranked = (counts.present * (counts.absent.cumsum(axis=1) - counts.absent / 2)).sum(axis=1)
    is_by_chance = outranked - n * m / 2 < LEAST_Z_SCORE * np.sqrt(n * m * (n + m + 1) / 12)
    return is_by_chance & (np.minimum(n, m) > FEWEST_TO_FAIL - 0.5)


def average_precisions(counts: Tally) -> Float64s:
    right, wrong = (side[:, ::-1].cumsum(axis=1) for side in counts)
    precisions = right / np.maximum(right + wrong, 1e-12)
    return (counts.present[:, ::-1] * precisions).sum(axis=1) / np.maximum(right[:, -1], 1e-12)
