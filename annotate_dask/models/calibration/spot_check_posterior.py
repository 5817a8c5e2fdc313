"""Estimate the precision and recall of all suggestions from a person's answers to a sample.

A *pair* is a picture together with a word. The pair's *margin* is its log-odds minus the log-odds
of its threshold, so a suggestion has a margin of 0 or more. The true log-odds are modelled as the
model's log-odds plus a piecewise linear function of the margin, with a wide Gaussian prior. Only
the margin decides which pairs are asked about, so the answers give that function's posterior
without any weighting. Draws from the posterior fill in the unanswered pairs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, softmax

from annotate_dask.numerics.arrays import Float64s

#: The share of the questions that are about suggestions. The others are about near misses.
SUGGESTIONS_SHARE = 0.6
#: The probability that an estimate's interval holds the true value.
CONFIDENCE = 0.9
#: The prior standard deviations of the function's terms: a constant, a slope, and a triangular bump
#: at each of the `KNOTS`.
LEVEL, TILT, BUMP = 1.2, 0.25, 0.6
KNOTS = np.array([-8, -4, -2, 0, 2, 5])
#: The edges of the bins in which margins are counted.
EDGES = np.linspace(-14, 10, 193)
N_DRAWS = 2000


class Estimate(NamedTuple):
    """A posterior median, with an interval that holds the truth with probability `CONFIDENCE`."""

    value: float
    low: float
    high: float


class Outcome(NamedTuple):
    """The precision and recall of suggesting each (picture, word) pair that reaches `margin`.

    A pair's margin is its log-odds minus those of its threshold.

    `precision` is None if no pair would be suggested. `recall` is None if no pair seems to be true,
    or if `margin` is infinite.
    """

    margin: float
    precision: Estimate | None
    recall: Estimate | None


def draw_questions(margins: Float64s, n: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Draw up to `n` (picture, word) pairs to ask a person about, as indices in random order.

    The suggested pairs, those with `margins` of 0 or more, all have the same chance. Other pairs
    are drawn in proportion to their odds.
    """
    priorities = np.minimum(margins, 0) + rng.gumbel(size=len(margins))
    order = np.argsort(-priorities)
    suggested, missed = order[margins[order] >= 0], order[margins[order] < 0]
    suggested = suggested[: max(round(SUGGESTIONS_SHARE * n), n - len(missed))]
    return rng.permutation(np.append(suggested, missed[: n - len(suggested)]))


class Posterior:
    """The posterior distribution of precision and recall at every threshold, after a spot check.

    `margins` has each (picture, word) pair's log-odds minus those of its threshold, and `answers`
    has 1 for yes, -1 for no, or 0 if the pair is unanswered. `threshold` is the probability that a
    margin of 0 stands for.
    """

    def __init__(self, margins: Float64s, answers: NDArray[np.int8], threshold: float) -> None:
        rng, centres = np.random.default_rng(0), (EDGES[:-1] + EDGES[1:]) / 2
        margins = np.clip(margins, EDGES[0], EDGES[-1])
        no, unanswered, yes = (np.histogram(margins[answers == a], EDGES)[0] for a in (-1, 0, 1))
        basis = _basis(centres)
        curves = _draw_curves(basis, centres + logit(threshold), yes, no, rng)
        self._chances = expit(np.median(curves, axis=0))
        # Accumulate from the highest margin down, which is the order in which pairs are suggested.
        self._right = (yes + rng.binomial(unanswered, expit(curves)))[:, ::-1].cumsum(axis=1)[
            :, ::-1
        ]
        self._given = (no + unanswered + yes)[::-1].cumsum()[::-1]
        self._now = int(np.searchsorted(EDGES, -1e-9))

    @property
    def uncorrected(self) -> Outcome:
        """The precision and recall of the suggestions at the unchanged threshold."""
        return self._outcome(self._now)

    def corrected(self, precision: float, floor: float) -> Outcome:
        """Return the outcome of the lowest threshold whose expected precision reaches `precision`.

        Lowering the threshold never adds a suggestion whose probability is under `floor`, but the
        floor removes no current suggestion. The outcome's margin is infinite if no threshold is
        precise enough.
        """
        is_precise = self._right.mean(axis=0) >= precision * np.maximum(self._given, 1)
        is_worthwhile = (self._chances >= floor) | (np.arange(len(is_precise)) >= self._now)
        if not (enough := is_precise & is_worthwhile).any():
            return Outcome(np.inf, None, None)
        return self._outcome(int(enough.argmax()))

    def _outcome(self, start: int) -> Outcome:
        right, given, true = self._right[:, start], self._given[start], self._right[:, 0]
        return Outcome(
            float(EDGES[start]),
            _estimate(right / given) if given else None,
            _estimate(right[true > 0] / true[true > 0]) if true.any() else None,
        )


def _basis(margins: Float64s) -> Float64s:
    bumps = [BUMP * np.interp(margins, KNOTS, heights) for heights in np.eye(len(KNOTS))]
    return np.column_stack([np.full(len(margins), LEVEL), TILT * margins, *bumps])


def _draw_curves(
    basis: Float64s,
    prior: Float64s,
    yes: NDArray[np.intp],
    no: NDArray[np.intp],
    rng: np.random.Generator,
) -> Float64s:
    """Draw the true log-odds in each bin of scores from the posterior, as (N_DRAWS, n_bins).

    The draws come from Laplace's approximation, corrected by importance resampling.
    """

    def log_density(weights: Float64s) -> Float64s:
        log_odds = prior + weights @ basis.T
        return log_expit(log_odds) @ yes + log_expit(-log_odds) @ no - (weights**2).sum(axis=-1) / 2

    mode = minimize(lambda weights: -log_density(weights), np.zeros(basis.shape[1])).x
    chances = expit(prior + basis @ mode)
    curvature = (basis.T * (yes + no) * chances * (1 - chances)) @ basis + np.eye(len(mode))
    noise = rng.standard_normal((N_DRAWS, len(mode)))
    draws = mode + noise @ np.linalg.inv(np.linalg.cholesky(curvature))
    shares = softmax(log_density(draws) + (noise**2).sum(axis=1) / 2)
    return prior + rng.choice(draws, N_DRAWS, p=shares) @ basis.T


def _estimate(draws: Float64s) -> Estimate:
    return Estimate(*np.quantile(draws, [0.5, (1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist())
