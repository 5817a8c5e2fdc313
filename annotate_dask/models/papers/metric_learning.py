"""Learn the distance weights and sigmoids of TagProp, SegProp and the other voting models.

Training maximises the leave-one-out likelihood (Kuettel, Guillaumin and Ferrari, equation 3). Each
evaluation of the loss and its gradient is one map-reduce over the shards.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from annotate_dask.models.calibration.sigmoids import (
    Sigmoids,
    Tally,
    fit_each_word,
    fit_pooled,
    tally,
)
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.papers.voting import Neighbourhood, Voting, negative_log_likelihood
from annotate_dask.numerics.sharded import Sharded, uniform

#: The number of rows that are sampled to fit the few dozen weights. The sigmoids use all rows.
ROWS_FOR_WEIGHTS = 20_000
#: The standard deviations of a Gaussian prior on the weights and offsets. The prior matters only in
#: a small collection, whose images many different weights separate perfectly. The weights'
#: deviation is divided by the number of weights for that kind of neighbour.
WEIGHTS_DEVIATION = 40.0
OFFSET_DEVIATION = 3.0
#: The gradient at which the optimiser stops. If it were much larger, the result would depend on
#: rounding.
GRADIENT_TOLERANCE = 3e-6
#: How many times the sigmoids and the weights are fitted in turn.
ALTERNATIONS = 2
#: The bin centres for histograms of a word's share of the votes. They are densest near 0.
SHARE_BINS = np.linspace(0, 1, 256) ** 2

Picker = Callable[[Voting | None], Sharded[Neighbourhood]]


def fit_voting(
    pick: Picker,
    examples: Sharded[Examples],
    *,
    name: str,
    sigmoids: bool,
    seed: int,
    start: Voting | None = None,
    resume: Voting | None = None,
) -> tuple[Voting, Voting, Sharded[Neighbourhood]]:
    """Train a voting model, by picking the neighbours and fitting the weights twice.

    The first round picks neighbours with equal weights, and the second with the learned weights.

    Parameters
    ----------
    pick
        A function that returns the training rows' leave-one-out neighbourhoods under the given
        parameters, or under equal weights if it is given None.
    name
        The prefix of the tasks' names.
    sigmoids
        Whether to fit a sigmoid for each word as well.
    start
        Parameters to pick the neighbours with and to start from. They replace the first round.
    resume
        The result for a similar training set. The fit starts from it, and alternates only once.

    Returns
    -------
    voting
        The fitted parameters.
    picked_with
        The parameters that picked the neighbours. New rows must pick theirs with the same.
    neighbourhoods
        The training rows' leave-one-out neighbourhoods.
    """
    fitter = _Fitter(examples, examples.sum(f"{name}-count", _count_labels), name, seed)
    picked_with = start or fitter.fit(pick(None), None, alternations=0)
    neighbourhoods = pick(picked_with)
    alternations = sigmoids * (1 if resume else ALTERNATIONS)
    voting = fitter.fit(neighbourhoods, resume or picked_with, alternations=alternations)
    return voting, picked_with, neighbourhoods


@dataclass(frozen=True)
class _Fitter:
    """Fits a nearest-neighbour voting model's distance weights and sigmoids to one training set.

    `counts` has the numbers of rows, of present labels and of absent labels.
    """

    examples: Sharded[Examples]
    counts: tuple[int, float, float]
    name: str
    seed: int

    @property
    def costs(self) -> tuple[float, float]:
        """The weights of a present and of an absent label in the likelihood.

        They are the paper's c, scaled so that a present label counts as one observation.
        """
        _, n_present, n_absent = self.counts
        return 1.0, n_present / max(n_absent, 1)

    def fit(
        self, neighbourhoods: Sharded[Neighbourhood], voting: Voting | None, *, alternations: int
    ) -> Voting:
        """Fit the words' sigmoids and the distance weights in turn, `alternations` times.

        With 0, only the weights are fitted.
        """
        share = ROWS_FOR_WEIGHTS / self.counts[0]
        sample = neighbourhoods.map(f"{self.name}-sample", _sample, self.examples, share, self.seed)
        if voting is None:
            widths = neighbourhoods.collect(f"{self.name}-count", _widths)[0]
            voting = Voting(tuple(np.full(n, 10 / n) for n in widths), np.zeros(len(widths)))
        if not alternations:
            return self._fit_weights(sample, voting)
        for _ in range(alternations):
            voting = self._fit_weights(sample, self._fit_sigmoids(neighbourhoods, voting))
        return self._fit_sigmoids(neighbourhoods, voting)

    def _fit_weights(self, sample: Sharded[tuple[Neighbourhood, Labels]], voting: Voting) -> Voting:
        """Fit the distance weights for one kind of neighbour, such as images, at a time.

        The offsets that balance the kinds against each other are refitted each time.
        """
        n_kinds = len(voting.weights)
        kinds = np.repeat(np.arange(n_kinds), [len(w) for w in voting.weights])
        for kind in reversed(range(n_kinds)):
            free = np.concatenate([kinds == kind, np.arange(n_kinds) > 0])
            voting = self._descend(sample, voting, free)
        return voting

    def _descend(
        self, sample: Sharded[tuple[Neighbourhood, Labels]], voting: Voting, free: NDArray[np.bool_]
    ) -> Voting:
        """Optimise the parameters that `free` marks by L-BFGS-B, keeping weights at 0 or more."""
        flat = voting.flat()
        is_weight = np.arange(len(flat)) < len(flat) - len(voting.offsets)
        deviations = [np.full(len(w), WEIGHTS_DEVIATION / len(w)) for w in voting.weights]
        variances = np.concatenate([*deviations, [OFFSET_DEVIATION] * len(voting.offsets)]) ** 2
        scale = max(self.counts[1] * min(1, ROWS_FOR_WEIGHTS / self.counts[0]), 1)

        def with_values(values: NDArray[np.float64]) -> Voting:
            updated = flat.copy()
            updated[free] = values
            return voting.with_flat(updated)

        def objective(values: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            loss, gradient = sample.sum(
                f"{self.name}-gradient", _evaluate, with_values(values), self.costs
            )
            prior = values / variances[free]
            return float(loss + 0.5 * prior @ values) / scale, (gradient[free] + prior) / scale

        result = minimize(
            objective,
            flat[free],
            jac=True,
            method="L-BFGS-B",
            bounds=[(0 if bounded else None, None) for bounded in is_weight[free]],
            options={"maxiter": 200, "maxcor": 30, "ftol": 0, "gtol": GRADIENT_TOLERANCE},
        )
        return with_values(result.x)

    def _fit_sigmoids(self, neighbourhoods: Sharded[Neighbourhood], voting: Voting) -> Voting:
        """Fit each word's sigmoid, under a prior centred on one sigmoid for all words."""
        counts = neighbourhoods.sum(f"{self.name}-sigmoids", _tally, self.examples, voting)
        counts = Tally(counts.present * self.costs[0], counts.absent * self.costs[1])
        same = np.ones((len(counts.present), 1))
        pooled = fit_pooled(counts, SHARE_BINS, same, start=np.array([[10.0], [-1.0]]))
        prior = Sigmoids(np.maximum(pooled.slopes, 1), pooled.intercepts)
        fitted = fit_each_word(counts, SHARE_BINS, prior, deviations=(2 * prior.slopes, 2.0))
        return replace(voting, sigmoids=fitted)


def _count_labels(examples: Examples) -> tuple[int, float, float]:
    present, absent = examples.labels.counts()
    return len(examples), float(present.sum()), float(absent.sum())


def _widths(neighbourhood: Neighbourhood) -> list[int]:
    return [kind.shape[2] for kind in neighbourhood.distances]


def _sample(
    neighbourhood: Neighbourhood, examples: Examples, share: float, seed: int
) -> tuple[Neighbourhood, Labels]:
    if share >= 1:
        return neighbourhood, examples.labels
    rows = np.flatnonzero(uniform(examples.keys, seed) < share)
    distances = tuple(kind[rows] for kind in neighbourhood.distances)
    kept = Neighbourhood(distances, neighbourhood.voters[rows], neighbourhood.votes)
    return kept, examples.labels[rows]


def _evaluate(
    sample: tuple[Neighbourhood, Labels], voting: Voting, costs: tuple[float, float]
) -> tuple[float, NDArray[Any]]:
    return negative_log_likelihood(*sample, voting, costs)


def _tally(neighbourhood: Neighbourhood, examples: Examples, voting: Voting) -> Tally:
    return tally(voting.shares(neighbourhood), examples.labels, SHARE_BINS)
