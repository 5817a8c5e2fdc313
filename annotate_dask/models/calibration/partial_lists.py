"""Calibrate scores from partial lists, where a missing word is either absent or just unlisted.

A picture shows a word with probability p = σ(slope × score + intercept). If it does, its list has
the word with probability c, the word's *listing rate*. A picture is thus an example with
probability c p, and among the highest scores the share of examples levels off at c. A word that is
hard to see never scores so high, and borrows the rate of the other words: the slope, intercept and
rate have Gaussian priors whose means all words share.

A label is called *open* here if it is unlisted or unknown.

Elkan and Noto, "Learning classifiers from only positive and unlabeled data", KDD 2008.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_expit, logit

from annotate_dask.models.calibration.probabilities import (
    THRESHOLDS,
    Calibration,
    Support,
    average_precisions,
    bins_for,
    chances,
    compressed_log_odds,
    precisions,
)
from annotate_dask.models.calibration.sigmoids import Sigmoids, Tally, tally_masks
from annotate_dask.models.partial_labels import ABSENT, PRESENT, UNKNOWN, USUAL_RATE, PartialLabels
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.hierarchical import fit_hierarchical
from annotate_dask.numerics.sharded import Sharded

#: The prior standard deviations of a word's log slope, intercept and logit of the listing rate,
#: about the means that all words share.
DEVIATIONS = np.array([0.25, 0.7, 0.6])
#: The prior standard deviations of those three means, and of how the first two change with the
#: logarithm of a word's frequency.
POOLED_DEVIATIONS = np.array([0.1, 0.7, 1.5, 0.05, 0.3])
#: A word that is hard to see can be mistaken for one that is seldom listed. So when precision is
#: estimated, the log-odds of open labels are lowered, the more so the harder the words are. The
#: first row has two values of the mAP, and the second the caution at those values and beyond.
CAUTION = (0.68, 1.0), (2.4, 0.0)
#: Where lists leave out most words, that caution alone would allow next to no suggestion. So the
#: precision over a threshold is taken to be at least the threshold, lowered by this in log-odds.
MOST_DOUBT = 0.6
#: The value of `Calibration.leeway`. It is larger than for complete lists, because an easy word's
#: listing rate is overestimated, which makes its probabilities too low.
LEEWAY = 6.0
_WORDS_AT_ONCE = 512


class _Counts(NamedTuple):
    """Histograms of a model's scores for each state of a label, each (n_words, n_bins).

    A present label counts as `sure` if its picture has a keyword list that is complete for the
    word, and as `listed` otherwise. `unlisted` counts the words that a partial list leaves out.
    """

    sure: Float64s
    absent: Float64s
    listed: Float64s
    unlisted: Float64s
    unknown: Float64s

    @property
    def examples(self) -> Float64s:
        return self.sure + self.listed

    @property
    def open(self) -> Float64s:
        return self.unlisted + self.unknown

    def filled_in(self, log_odds: Float64s) -> Tally:
        """Split the unlisted and unknown labels between present and absent, by their `log_odds`."""
        return Tally(
            self.examples + self.open * expit(log_odds), self.absent + self.open * expit(-log_odds)
        )

    def of_words(self, chosen: NDArray[np.bool_]) -> _Counts:
        """Return a copy in which the counts of all but the `chosen` words are zero."""
        return _Counts(*(side * chosen[:, None] for side in self))


def fit_partial_calibration(
    held_out: Sharded[Float64s],
    labels: Sharded[PartialLabels],
    excluded: NDArray[np.bool_] | None = None,
    n_series: NDArray[Any] | None = None,
) -> Calibration:
    """Fit a calibration and each word's listing rate to out-of-fold scores and partial lists.

    The arguments are as for `fit_calibration`. In the estimates of precision, an unlisted or
    unknown label counts as present with its estimated probability.
    """
    return held_out.total("calibrate", _count, labels).collect(
        "calibrate", _fit_to_counts, excluded, n_series
    )[0]


def _fit_to_counts(
    counts: _Counts, excluded: NDArray[np.bool_] | None, n_series: NDArray[Any] | None
) -> Calibration:
    counts = counts if excluded is None else counts.of_words(~excluded)
    is_learned = counts.examples.sum(axis=1) > 0
    counts = counts.of_words(is_learned)
    n_examples, bins = counts.examples.sum(axis=1), bins_for(len(is_learned))
    log_frequencies = np.log(np.maximum(n_examples, 2))
    log_frequencies -= log_frequencies[is_learned].mean()
    with_lists = counts.listed.sum() + counts.unlisted.sum() + 1
    usual_rate = USUAL_RATE * with_lists / (with_lists + counts.unknown.sum())
    as_given = Tally(counts.examples, counts.absent + counts.open)
    support = Support.of(as_given, n_series)
    fitted, rates = _fit(counts.of_words(support.is_tested), log_frequencies, usual_rate)
    # Many pictures without a list show a common word, which hides how well it is ranked. So it also
    # passes if it is ranked well among the pictures with lists.
    in_lists = Tally(counts.examples, counts.absent + counts.unlisted)
    guessed = support.guessed(as_given) & Support.of(in_lists, n_series).guessed(in_lists)
    # A word that is no better than chance is assumed to be only as common as it is listed.
    failed = guessed & support.can_fail
    n_present, n_absent = (side.sum(axis=1) + 1 for side in as_given)
    as_listed = np.log(n_present / n_absent) - fitted.slopes * (as_given.absent @ bins) / n_absent
    intercepts = np.where(failed, as_listed, fitted.intercepts)
    sigmoids = Sigmoids(np.where(is_learned, fitted.slopes, 1), intercepts * is_learned)

    hidden = (sigmoids.log_odds(bins[:, None]) + np.log1p(-rates)).T
    n_listed, n_missed = counts.listed.sum(axis=1), (counts.unlisted * expit(hidden)).sum(axis=1)
    filled_in = counts.filled_in(hidden)
    is_judged, qualities = support.can_be_judged & ~failed, average_precisions(filled_in)
    caution = np.interp(qualities[is_judged].sum() / max(is_judged.sum(), 1), *CAUTION)
    cautious = counts.of_words(~failed).filled_in(hidden - caution)
    least = expit(logit(THRESHOLDS) - MOST_DOUBT)
    return Calibration(
        sigmoids,
        np.maximum(precisions(cautious, sigmoids, support.independence), least),
        np.where(is_judged, qualities, np.nan),
        n_listed / (n_listed + n_missed + 1),
        failed,
        LEEWAY,
        chances(filled_in),
        guessed,
    )


def _count(log_scores: Float64s, labels: PartialLabels) -> _Counts:
    scores, states = compressed_log_odds(log_scores), labels.states()
    present, bins = states == PRESENT, bins_for(states.shape[1])
    is_sure = np.where(present, labels.silences[labels.kinds], states) >= ABSENT
    return _Counts(
        *tally_masks(scores, present, is_sure, bins),
        *tally_masks(scores, present, ~is_sure & (states != UNKNOWN), bins),
        tally_masks(scores, present, states == UNKNOWN, bins).absent,
    )


def _fit(
    counts: _Counts, log_frequencies: Float64s, usual_rate: float
) -> tuple[Sigmoids, Float64s]:
    """Fit each word's sigmoid and listing rate by Fisher scoring."""
    bins = bins_for(len(log_frequencies))
    # Centre the scores on those of the examples, so that a change of slope pivots where it matters.
    pivot = (counts.examples @ bins).sum() / max(counts.examples.sum(), 1)
    used = np.any([side.any(axis=0) for side in counts], axis=0)
    counts, scores = _Counts(*(side[:, used] for side in counts)), bins[used] - pivot
    design = np.tile(np.eye(3, 5), (len(log_frequencies), 1, 1))
    design[:, [0, 1], [3, 4]] = log_frequencies[:, None]
    centre = np.array([0, pivot, logit(usual_rate)])
    runs = [slice(at, at + _WORDS_AT_ONCE) for at in range(0, len(design), _WORDS_AT_ONCE)]

    def loss(theta: Float64s) -> tuple[float, Float64s, Float64s]:
        losses, gradients, curvatures = zip(
            *(
                _negative_log_likelihood(theta[w], _Counts(*(side[w] for side in counts)), scores)
                for w in runs
            ),
            strict=True,
        )
        return sum(losses), np.concatenate(gradients), np.concatenate(curvatures)

    _, fitted = fit_hierarchical(loss, centre, design, POOLED_DEVIATIONS, DEVIATIONS)
    log_slopes, intercepts, rates = fitted.T
    return Sigmoids(np.exp(log_slopes), intercepts - np.exp(log_slopes) * pivot), expit(rates)


def _negative_log_likelihood(
    theta: Float64s, counts: _Counts, scores: Float64s
) -> tuple[float, Float64s, Float64s]:
    """Return the total loss, and each word's gradient (3,) and Fisher information (3, 3).

    A row of `theta` has a word's log slope, intercept and logit of the listing rate.
    """
    log_slopes, intercepts, rate_logits = np.clip(theta, -20, 20).T[..., None]
    scaled, rates = np.exp(log_slopes) * scores, expit(rate_logits)
    log_p, log_not = log_expit(scaled + intercepts), log_expit(-scaled - intercepts)
    p, q = np.exp(log_p), np.exp(log_not)
    unseen = expit(-rate_logits) + rates * q
    loss = -np.sum(
        counts.examples * log_p
        + counts.absent * log_not
        + counts.listed * log_expit(rate_logits)
        + counts.open * np.log(unseen)
    )
    by_log_odds = np.stack([scaled, np.ones_like(p), np.zeros_like(p)], axis=1)
    by_log_chance = np.stack([scaled * q, q, np.broadcast_to(1 - rates, p.shape)], axis=1)
    odds = rates * p / unseen
    terms = (
        (by_log_odds, counts.absent * p - counts.sure * q, (counts.sure + counts.absent) * p * q),
        (by_log_chance, counts.open * odds - counts.listed, (counts.listed + counts.open) * odds),
    )
    gradients = np.sum([(by * slope[:, None]).sum(axis=2) for by, slope, _ in terms], axis=0)
    curvatures = np.sum([(by * bend[:, None]) @ by.swapaxes(1, 2) for by, _, bend in terms], axis=0)
    return float(loss), gradients, curvatures
