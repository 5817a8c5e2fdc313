"""The similarity space: a short embedding of each picture, learned without any keyword.

Search by picture, near-duplicates and words taught in review all compare pictures in this space.
The store's folder and the manifest's field for it are called `likeness`.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.features.batch import Batch, UnreadDescriptors
from annotate_dask.neighbours.projection import Projection, fit_projection
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_storage import Store, persistence
from annotate_storage.records import Record

FOLDER = "likeness"
#: The number of pictures on which the axes are fitted. Ids are hashes, so the first are random.
SAMPLE_SIZE = 2048
PICTURES_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class SimilaritySpace:
    """The principal axes on which pictures' image descriptors are projected to compare them.

    The axes are read from the record called `name`, unless they are given as `unstored`.
    """

    store: Store
    name: str | None = None
    unstored: Projection | None = None

    @property
    def axes(self) -> Record:
        """The record in which the projection is stored."""
        return Record(self.store, f"{FOLDER}/{self.name}")

    @property
    def projection(self) -> Projection:
        """The projection from image descriptors to embeddings."""
        return self.unstored or _load_axes(self.axes)

    def embeddings(self, batch: Batch) -> Float32s:
        """Project a batch's pictures on the axes, to an array of shape (n_pictures, n_axes + 1).

        The last column is the length of the part that the axes leave out.
        """
        parts = batch.cut(Cluster(), PICTURES_AT_ONCE)
        return np.concatenate([self.projection.embed(part.descriptors("image")) for part in parts])

    def directions(self, batch: Batch) -> Float32s:
        """Return a unit vector for each picture. Their dot products are cosine similarities."""
        return unit_rows(self.embeddings(batch)[:, :-1])


def fit_axes(sample: Sharded[Batch], seed: int) -> Projection:
    """Fit the principal axes of a similarity space to the image descriptors of a sample."""
    keys = sample.map("likeness-keys", Batch.keys, "image")
    return fit_projection(sample.map("open-descriptors", UnreadDescriptors, "image"), keys, seed)


@cached_in_process
def _load_axes(record: Record) -> Projection:
    return persistence.load(record, Projection)
