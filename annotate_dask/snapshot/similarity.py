"""The vectors by which a snapshot's pictures are compared with each other."""

from __future__ import annotations

import pandas as pd

from annotate_dask.features.batch import Batch
from annotate_dask.features.similarity import SimilaritySpace
from annotate_dask.migrations.similarity import unindexed_directions, unstored_space
from annotate_dask.neighbours.codes import CodedVectors
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.snapshot import Snapshot


def similarity_of(
    snapshot: Snapshot, model: ModelVersion | None, pictures: pd.Series
) -> SimilaritySpace:
    """Return the embedding space in which the store's pictures are compared.

    If the store has no projection into it, one is taken from the `model` or fitted to the
    `pictures`.
    """
    if snapshot.manifest.likeness:
        return SimilaritySpace(snapshot.store, snapshot.manifest.likeness)
    return unstored_space(snapshot, model, pictures)


def directions(
    snapshot: Snapshot, similarity: SimilaritySpace, pictures: pd.Series
) -> CodedVectors:
    """Return a unit vector for each picture. Their dot products are cosine similarities."""
    if snapshot.vector_index:
        return snapshot.vector_index.vectors("directions", pictures)
    return unindexed_directions(snapshot, similarity, pictures)


def embeddings(snapshot: Snapshot, batch: Batch) -> Float32s:
    """Return each picture's embedding, (n_pictures, n_axes + 1), as from `Projection.embed`.

    Unlike `directions`, this keeps no index in memory.
    """
    if snapshot.vector_index:
        return snapshot.vector_index.embeddings(batch.pictures)
    similarity = similarity_of(snapshot, snapshot.default_model, pd.Series(batch.pictures))
    return similarity.embeddings(batch)
