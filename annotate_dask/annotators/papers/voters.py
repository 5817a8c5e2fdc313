"""Picking the nearest training images or segments, which vote on words in TagProp and SegProp."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.base import Inputs
from annotate_dask.annotators.papers.references import References
from annotate_dask.models.labels import Labels
from annotate_dask.neighbours.table import Neighbours
from annotate_dask.numerics.arrays import Float64s
from annotate_storage.persistence import Kinded


@dataclass(frozen=True)
class Voters(Kinded, kind="nearest"):
    """The `k` nearest training images of an image, or training segments of a segment.

    These neighbours vote on its words.

    A bland picture is a hub: it is near to everything, and would vote everywhere. So the distances
    to each training image or segment are reduced by its `discounts`, a share of its mean distance
    to its own nearest neighbours. This local scaling favours those in sparse regions.
    """

    references: References
    labels: Labels
    discounts: NDArray[np.float32]
    k: int

    def pick(self, inputs: Inputs, weights: Float64s | None) -> Neighbours:
        """Pick the training images or segments that vote for each image or segment of a batch.

        Nearness is the sum of the descriptors' distances, weighted by `weights` if given.
        """
        return inputs.table(self.references, self.k).nearest(self.k, weights, self.discounts)

    def by_descriptor(self, weights: Float64s) -> Float64s:
        """Return one weight for each descriptor, from the learned distance `weights`.

        Global SegProp learns a set for each of an image's largest segments, and those are summed.
        """
        return weights


@dataclass(frozen=True)
class VotersOfLargestSegments(Voters, kind="nearest-to-largest-segments"):
    """For an image, the `each` nearest training segments of each of its `n_largest` segments.

    A neighbour's distances are those to the segment that found it, less their mean over that
    segment's neighbours: a plain patch of sky has far closer matches than a tiger, and would
    otherwise take all the votes. An image with too few segments repeats them.
    """

    n_largest: int
    each: int

    def pick(self, inputs: Inputs, weights: Float64s | None) -> Neighbours:
        table = inputs.table(self.references, self.k)[self._largest(inputs)]
        nearest = table.nearest(self.each, weights, self.discounts)
        rows = nearest.rows.reshape(len(inputs.batch), -1)
        distances = nearest.distances - nearest.mean_distances()
        return Neighbours(rows, distances.reshape(*rows.shape, -1))

    def _largest(self, inputs: Inputs) -> NDArray[np.int64]:
        """Return the rows of each image's `n_largest` segments, with repeats if it has too few."""
        counts = inputs.batch.n_rows("segment")[:, None]
        return (counts.cumsum(axis=0) - counts + np.arange(self.n_largest) % counts).ravel()


@dataclass(frozen=True)
class GlobalVoters(VotersOfLargestSegments, kind="global"):
    """The training segments that vote on the words of a whole image in Global SegProp.

    They are the training segments nearest to any of the image's `n_largest` segments, each taken
    once. The distances of each are measured to all those segments of the image, the largest first.
    """

    def pick(self, inputs: Inputs, weights: Float64s | None) -> Neighbours:
        batch, largest = inputs.batch, self._largest(inputs)
        found = super().pick(inputs, None if weights is None else self.by_descriptor(weights))
        union = np.sort(found.rows, axis=1)
        union[:, 1:][union[:, 1:] == union[:, :-1]] = -1
        measured = self.references.measure(
            batch.store, batch.descriptors("segment")[largest], union.repeat(self.n_largest, axis=0)
        ).less(self.discounts)
        by_segment = measured.distances.reshape(len(batch), self.n_largest, union.shape[1], -1)
        return Neighbours(union, by_segment.transpose(0, 2, 1, 3).reshape(*union.shape, -1))

    def by_descriptor(self, weights: Float64s) -> Float64s:
        return weights.reshape(self.n_largest, -1).sum(axis=0)
