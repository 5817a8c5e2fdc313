"""How alike a snapshot's pictures are."""

from __future__ import annotations

import numpy as np
import pandas as pd

from annotate_dask.features.batch import Batch
from annotate_dask.features.similarity import SAMPLE_SIZE, Likeness, fit_axes
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.snapshot.model_version import Served
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.keys import sample_of


def likeness_of(snapshot: Snapshot, model: Served | None, pictures: pd.Series) -> Likeness:
    """Until its next run, a store of format 1 has its `model`'s axes, or else the `pictures`'."""
    if snapshot.manifest.likeness:
        return Likeness(snapshot.store, snapshot.manifest.likeness)
    if model and (projection := model.trained.projection):
        return Likeness(snapshot.store, unstored=projection)
    sample = snapshot.batch(sample_of(pictures, SAMPLE_SIZE))
    return Likeness(snapshot.store, unstored=fit_axes(Sharded([sample]), 0))


def directions(snapshot: Snapshot, likeness: Likeness, pictures: pd.Series) -> CodedVectors:
    """(len(pictures), n), in their order."""
    if snapshot.vector_index:
        return snapshot.vector_index.vectors("directions", pictures)
    if pictures.empty:
        return CodedVectors.of(np.empty((0, 1), np.float32))
    batch = snapshot.batch(pictures)
    rows = pd.Index(batch.pictures).get_indexer(pictures)
    return CodedVectors.of(likeness.directions(batch)[rows])


def embeddings(snapshot: Snapshot, batch: Batch) -> Float32s:
    """As from `Projection.embed`. Unlike `directions`, it keeps none of the index in memory."""
    if snapshot.vector_index:
        return snapshot.vector_index.embeddings(batch.pictures)
    return likeness_of(snapshot, snapshot.default_model, pd.Series(batch.pictures)).embeddings(
        batch
    )
