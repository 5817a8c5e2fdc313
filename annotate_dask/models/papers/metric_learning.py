"""The optimiser of every voting model: leave-one-out likelihood, by map-reduce."""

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

# A few dozen weights need no more rows than this; the sigmoids see them all.
ROWS_FOR_WEIGHTS = 20_000
# A Gaussian prior, which only a small collection feels: there a few images can be told apart
# perfectly, in many ways. The weights of one kind share their deviation.
WEIGHTS_DEVIATION = 40.0
OFFSET_DEVIATION = 3.0
# Stopped much sooner, a descent would end at a point that depends on rounding.
GRADIENT_TOLERANCE = 3e-6
ALTERNATIONS = 2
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
    """Pick neighbours with equal weights and fit; pick with the learned weights and fit again.

    Parameters
    ----------
    pick
        Gives the leave-one-out neighbourhoods under some parameters, or under equal weights.
    name
        Starts the names of the tasks.
    start
        Parameters to pick with and to start from. There is then only one round.
    resume
        The result for a like training set. Started from that, one alternation is enough.

    Returns
    -------
    voting, picked_with, neighbourhoods
        New rows must pick their neighbours with `picked_with`, as the training rows did.
    """
    fitter = _Fitter(examples, examples.sum(f"{name}-count", _count_labels), name, seed)
    picked_with = start or fitter.fit(pick(None), None, alternations=0)
    neighbourhoods = pick(picked_with)
    alternations = sigmoids * (1 if resume else ALTERNATIONS)
    voting = fitter.fit(neighbourhoods, resume or picked_with, alternations=alternations)
    return voting, picked_with, neighbourhoods


@dataclass(frozen=True)
class _Fitter:
    examples: Sharded[Examples]
    counts: tuple[int, float, float]
    name: str
    seed: int

    @property
    def costs(self) -> tuple[float, float]:
        """The paper's c, scaled so that a present label counts as one observation."""
        _, n_present, n_absent = self.counts
        return 1.0, n_present / max(n_absent, 1)

    def fit(
        self, neighbourhoods: Sharded[Neighbourhood], voting: Voting | None, *, alternations: int
    ) -> Voting:
        """Alternate between sigmoids and weights; with no `alternations` there are no sigmoids."""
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
        """Fit one kind's weights at a time, each with the offset between the kinds."""
        n_kinds = len(voting.weights)
        kinds = np.repeat(np.arange(n_kinds), [len(w) for w in voting.weights])
        for kind in reversed(range(n_kinds)):
            free = np.concatenate([kinds == kind, np.arange(n_kinds) > 0])
            voting = self._descend(sample, voting, free)
        return voting

    def _descend(
        self, sample: Sharded[tuple[Neighbourhood, Labels]], voting: Voting, free: NDArray[np.bool_]
    ) -> Voting:
        """Projected quasi-Newton steps with a line search, which keep the weights at 0 or more."""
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
