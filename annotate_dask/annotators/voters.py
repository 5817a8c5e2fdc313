"""The kinds of neighbour that vote: how each is picked for a batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from annotate_dask.annotators.base import Floats, Query
from annotate_dask.cluster.references import References
from annotate_dask.models.labels import Labels
from annotate_dask.neighbours.table import Neighbours
from annotate_dask.persistence import Kinded


@dataclass(frozen=True)
class Voters(Kinded, kind="nearest"):
    """The `k` nearest training images of an image, or training segments of a segment."""

    references: References
    labels: Labels
    k: int

    def pick(self, query: Query, weights: Floats | None) -> Neighbours:
        return query.table(self.references, self.k).nearest(self.k, weights)

    def by_descriptor(self, weights: Floats) -> Floats:
        return weights


@dataclass(frozen=True)
class VotersOfLargestSegments(Voters, kind="nearest-to-largest-segments"):
    """For an image, the `each` nearest training segments of each of its `n_largest` segments.

    A neighbour's distances run to all of those segments, largest first. An image with fewer
    repeats its segments, so that its distances add up to as much as any other image's.
    """

    n_largest: int
    each: int

    def pick(self, query: Query, weights: Floats | None) -> Neighbours:
        batch = query.batch
        counts = batch.n_rows("segment")[:, None]
        largest = (counts.cumsum(axis=0) - counts + np.arange(self.n_largest) % counts).ravel()
        table = query.table(self.references, self.k)[largest]
        nearest = table.nearest(self.each, None if weights is None else self.by_descriptor(weights))

        union = np.sort(nearest.rows.reshape(len(batch), -1), axis=1)
        union[:, 1:][union[:, 1:] == union[:, :-1]] = -1
        measured = self.references.measure(
            batch.store, batch.descriptors("segment")[largest], union.repeat(self.n_largest, axis=0)
        )
        by_segment = measured.distances.reshape(len(batch), self.n_largest, union.shape[1], -1)
        return Neighbours(union, by_segment.transpose(0, 2, 1, 3).reshape(*union.shape, -1))

    def by_descriptor(self, weights: Floats) -> Floats:
        return weights.reshape(self.n_largest, -1).sum(axis=0)
