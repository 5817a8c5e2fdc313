"""Weighted nearest-neighbour voting: the model behind TagProp, SegProp and their combinations.

A row is an image or a segment. Its neighbours vote for each word, weighted by a softmax over their
base distances (Kuettel, Guillaumin and Ferrari, equations 1 to 6, 12, 14 and 17):

    π_ij = softmax_j(−w · d_ij)        x_il = Σ_j π_ij Y_jl

Here d_ij has one distance for each descriptor between row i and its neighbour j, and w has the
learned weights. Y_jl is the neighbour's vote for word l, and x_il is the word's share of the votes.

Neighbours may be of several kinds, such as images and segments, each with its own weights and an
offset. A neighbour whose label is unknown abstains, and the others share its weight.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_expit

from annotate_dask.models.calibration.sigmoids import Sigmoids
from annotate_dask.models.labels import Labels
from annotate_dask.models.papers import voting_kernels
from annotate_dask.neighbours.table import Neighbours
from annotate_dask.numerics.arrays import Float64s

#: A vote is 1 − ε for a present word and ε for an absent one, so that no probability is 0 or 1.
EPSILON = 1e-5
#: With several kinds of neighbour, distances are measured from the mean of this many nearest.
NEAR_NEIGHBOURS = 5
ROWS_AT_ONCE = 256


@dataclass(frozen=True)
class Neighbourhood:
    """The nearest training rows of some images or segments, with their distances and labels.

    Attributes
    ----------
    distances : one (n_rows, k, n_descriptors) array for each kind of neighbour
    voters : (n_rows, Σ k)
        Each neighbour's row of `votes`, or -1 for an empty place.
    votes : Labels
        The labels of the training rows that occur as neighbours.
    """

    distances: tuple[NDArray[np.float32], ...]
    voters: NDArray[np.int32]
    votes: Labels

    @classmethod
    def of(cls, tables: Sequence[Neighbours], labels: Sequence[Labels]) -> Neighbourhood:
        """Build a neighbourhood from a table of neighbours and the training labels of each kind.

        Only the labels that the tables refer to are kept.
        """
        voters, votes, first = [], [], 0
        for table, kind_labels in zip(tables, labels, strict=True):
            used, places = np.unique(table.rows.clip(0), return_inverse=True)
            voters.append(np.where(table.rows < 0, -1, first + places.reshape(table.rows.shape)))
            votes.append(kind_labels[used])
            first += len(used)
        distances = tuple(np.asarray(table.distances, np.float32) for table in tables)
        if len(tables) > 1:
            # The distance to the nearest neighbours varies by picture. Subtracting it changes
            # nothing within a kind, but lets one offset balance the kinds for all pictures.
            near = (table.nearest(NEAR_NEIGHBOURS).mean_distances() for table in tables)
            distances = tuple(own - base for own, base in zip(distances, near, strict=True))
        return cls(distances, np.hstack(voters).astype(np.int32), Labels.concatenate(votes))

    def __len__(self) -> int:
        return len(self.voters)

    @cached_property
    def settled(self) -> sparse.csr_array:
        """A sparse mask of the known labels of those neighbours that have no keyword list."""
        present, complete = self.votes.present, self.votes.complete
        return sparse.csr_array(present.multiply(~complete[:, None]) + self.votes.rejected)


@dataclass(frozen=True)
class Voting:
    """The learned parameters of a voting model.

    Attributes
    ----------
    weights : one (n_descriptors,) array for each kind of neighbour
        The non-negative weights of the base distances.
    offsets : (n_kinds,)
        A term that is added to the logits of each kind of neighbour.
    sigmoids : Sigmoids or None
        The mapping from each word's share of the votes to its probability. With None, the share
        itself is the probability.
    """

    weights: tuple[Float64s, ...]
    offsets: Float64s
    sigmoids: Sigmoids | None = None

    def shares(self, neighbourhood: Neighbourhood) -> Float64s:
        """Return each word's weighted share of the neighbours' votes, as (n_rows, n_words)."""
        out = np.empty((len(neighbourhood), neighbourhood.votes.n_words))
        for rows, ballot in _ballots(self, neighbourhood):
            out[rows] = ballot.x
        return out

    def log_probabilities(self, neighbourhood: Neighbourhood) -> Float64s:
        """Return the logarithm of each word's probability, as (n_rows, n_words)."""
        x = self.shares(neighbourhood)
        return np.log(x) if self.sigmoids is None else log_expit(self.sigmoids.log_odds(x))

    def flat(self) -> Float64s:
        """Return all weights and then the offsets as one vector, for the optimiser."""
        return np.concatenate([*self.weights, self.offsets])

    def with_flat(self, flat: Float64s) -> Voting:
        """Return a copy with the weights and offsets of a vector in the order of `flat`."""
        *weights, offsets = np.split(flat, np.cumsum([len(w) for w in self.weights]))
        return Voting(tuple(weights), offsets, self.sigmoids)


def negative_log_likelihood(
    neighbourhood: Neighbourhood, labels: Labels, voting: Voting, costs: tuple[float, float]
) -> tuple[float, Float64s]:
    """Return the weighted negative log-likelihood of the known labels, and its gradient.

    The likelihood is equation 3 of Kuettel, Guillaumin and Ferrari. `costs` has its weights c for a
    present and for an absent label. The gradient is in the order of `Voting.flat`.
    """
    loss, gradient = 0.0, np.zeros(len(voting.flat()))
    masks = labels.dense()
    for rows, ballot in _ballots(voting, neighbourhood):
        present, known = (mask[rows] for mask in masks)
        cost, sign = np.where(present, *costs) * known, np.where(present, 1.0, -1.0)
        # p is the probability of the true label, and `slope` is the magnitude of ∂ log p / ∂x.
        if voting.sigmoids is None:
            p = ~present + sign * ballot.x
            slope = 1 / p
        else:
            p = 1 / (1 + np.exp(np.minimum(-sign * voting.sigmoids.log_odds(ballot.x), 700)))
            slope = (1 - p) * voting.sigmoids.slopes
        loss -= np.vdot(cost, np.log(p))
        gradient += ballot.backpropagate(-cost * sign * slope)
    return float(loss), gradient


def _ballots(voting: Voting, neighbourhood: Neighbourhood) -> Iterator[tuple[slice, _Ballot]]:
    votes, settled = neighbourhood.votes, neighbourhood.settled
    for start in range(0, len(neighbourhood), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        distances = [kind[rows] for kind in neighbourhood.distances]
        yield rows, _Ballot(voting, distances, neighbourhood.voters[rows], votes, settled)


class _Ballot:
    """The forward pass of the neighbours' vote for a few rows, with what its gradient needs."""

    def __init__(
        self,
        voting: Voting,
        distances: list[NDArray[np.float32]],
        voters: NDArray[np.int32],
        votes: Labels,
        settled: sparse.csr_array,
    ) -> None:
        self.distances, self.voters, self.votes, self.settled = distances, voters, votes, settled
        terms = zip(distances, voting.weights, voting.offsets, strict=True)
        logits = np.hstack(
            [offset - voting_kernels.weigh(kind, weights) for kind, weights, offset in terms]
        )
        logits[voters < 0] = -1e300
        # `turnout` is the softmax's denominator. It differs by word if some neighbours abstain.
        self.pi = np.exp(logits - logits.max(axis=1, keepdims=True)) * (voters >= 0)
        self.turnout = (self.pi * votes.complete[voters]).sum(axis=1, keepdims=True) + 1e-100
        if settled.nnz:
            self.turnout = self.turnout + self._count(settled)
        self.share = np.minimum(self._count(votes.present) / self.turnout, 1)
        self.x = EPSILON + (1 - 2 * EPSILON) * self.share

    def backpropagate(self, by_share: Float64s) -> Float64s:
        """Turn ∂loss/∂x into the parameters' gradient, by ∂x_il/∂logit_ij = π_ij (Y_jl − x_il).

        x is each word's share of the votes, π a neighbour's weight, and Y its labels.
        """
        pull = (1 - 2 * EPSILON) * by_share / self.turnout
        drag = pull * self.share
        by_logit = self._lookup(self.votes.present, pull)
        by_logit -= self.votes.complete[self.voters] * drag.sum(axis=1, keepdims=True)
        if self.settled.nnz:
            by_logit -= self._lookup(self.settled, drag)
        by_logit *= self.pi
        kinds = np.split(by_logit, np.cumsum([d.shape[1] for d in self.distances])[:-1], axis=1)
        by_weight = [
            -voting_kernels.weighted_total(d, k) for k, d in zip(kinds, self.distances, strict=True)
        ]
        return np.concatenate([*by_weight, [kind.sum() for kind in kinds]])

    def _count(self, matrix: sparse.csr_array) -> Float64s:
        return voting_kernels.count_votes(
            self.pi, self.voters, matrix.indptr, matrix.indices, matrix.shape[1]
        )

    def _lookup(self, matrix: sparse.csr_array, values: Float64s) -> Float64s:
        return voting_kernels.sum_over_votes(values, self.voters, matrix.indptr, matrix.indices)
