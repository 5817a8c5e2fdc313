"""A short vector for each picture, made from its descriptors without any keyword."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.cache import kept
from annotate_dask.features.batch import Batch, UnreadDescriptors
from annotate_dask.neighbours.projection import Projection, fit_projection
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_storage import Store, persistence
from annotate_storage.records import Record

FOLDER = "likeness"
#: Pictures are named by a hash, so the first in order of name are a random sample.
SAMPLE_SIZE = 2048
PICTURES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class SimilaritySpace:
    """The stored axes of this `name`, or some `unstored` ones."""

    store: Store
    name: str | None = None
    unstored: Projection | None = None

    @property
    def axes(self) -> Record:
        return Record(self.store, f"{FOLDER}/{self.name}")

    @property
    def projection(self) -> Projection:
        return self.unstored or _load_axes(self.axes)

    def embeddings(self, batch: Batch) -> Float32s:
        """As from `Projection.embed`."""
        parts = batch.cut(Cluster(), PICTURES_AT_ONCE)
        return np.concatenate([self.projection.embed(part.descriptors("image")) for part in parts])

    def directions(self, batch: Batch) -> Float32s:
        """Vectors of unit length, whose dot product says how alike two pictures are."""
        return unit_rows(self.embeddings(batch)[:, :-1])


def fit_axes(sample: Sharded[Batch], seed: int) -> Projection:
    keys = sample.map("likeness-keys", Batch.keys, "image")
    return fit_projection(sample.map("open-descriptors", UnreadDescriptors, "image"), keys, seed)


@kept
def _load_axes(record: Record) -> Projection:
    return persistence.load(record, Projection)
