"""Comparing pictures in a store of format 1, which has no similarity axes and no vector index.

Until the store's next run writes both, all is worked out from the descriptors, which is slow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from annotate_dask.features.similarity import SAMPLE_SIZE, SimilaritySpace, fit_axes
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.neighbours.projection import Projection
from annotate_dask.numerics.sharded import Sharded
from annotate_storage import persistence
from annotate_storage.keys import sample_of
from annotate_storage.model_versions import model_record

if TYPE_CHECKING:
    from annotate_dask.snapshot.model_version import ModelVersion
    from annotate_dask.snapshot.snapshot import Snapshot


def unstored_space(
    snapshot: Snapshot, model: ModelVersion | None, pictures: pd.Series
) -> SimilaritySpace:
    """Make the projection by which pictures are compared, for a store that has not saved one.

    The axes come from the `model` if it has any, and are otherwise fitted to the `pictures`.
    """
    if model:
        record = model_record(snapshot.store, model.version)
        if axes := record.facts["tree"]["fields"].get("projection"):
            return SimilaritySpace(
                snapshot.store, unstored=persistence.load(record, Projection, axes)
            )
    sample = snapshot.batch(sample_of(pictures, SAMPLE_SIZE))
    return SimilaritySpace(snapshot.store, unstored=fit_axes(Sharded([sample]), 0))


def unindexed_directions(
    snapshot: Snapshot, space: SimilaritySpace, pictures: pd.Series
) -> CodedVectors:
    """Compute the unit vectors that a vector index would hold, in the order of the `pictures`."""
    if pictures.empty:
        return CodedVectors.of(np.empty((0, 1), np.float32))
    batch = snapshot.batch(pictures)
    rows = pd.Index(batch.pictures).get_indexer(pictures)
    return CodedVectors.of(space.directions(batch)[rows])
