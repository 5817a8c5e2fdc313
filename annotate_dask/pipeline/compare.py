"""Putting the pictures into the vector index, and grouping the near-duplicates."""

from __future__ import annotations

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.base import Cluster, Headed, LazyParts
from annotate_dask.features import vector_index
from annotate_dask.features.batch import Batch, places
from annotate_dask.features.registry import has_language
from annotate_dask.features.similarity import SAMPLE_SIZE, SimilaritySpace, fit_axes
from annotate_dask.features.vector_index import VectorIndex
from annotate_dask.neighbours.duplicate_pairs import duplicate_pairs
from annotate_dask.neighbours.duplicates import join_groups
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import persistence
from annotate_storage.catalogue import Catalogue
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import is_among, picture_keys, sample_of
from annotate_storage.parts import plan_parts
from annotate_storage.records import Record, content_name
from annotate_storage.tables import take

PICTURES_PER_TASK = 1024
#: The principal axes are fitted again once the collection has grown by the first factor, and by the
#: second if they were fitted to a collection of `SETTLED` pictures.
OUTGROWN_AT, SETTLED = (1.25, 2), 20_000


def compare_pictures(work: Work, snapshot: Snapshot) -> Snapshot:
    """Update the vector index, and give each new picture its group of near-duplicates.

    A small collection may change its nature as it grows, so all its pictures are grouped again
    whenever it has outgrown the principal axes. A large one keeps its groups.
    """
    catalogue, manifest = snapshot.catalogue, snapshot.manifest
    pictures = catalogue.pictures
    shown = np.flatnonzero(is_among(catalogue.keys, picture_keys(catalogue.readable.picture)))
    space, earlier = SimilaritySpace(work.store, manifest.likeness), snapshot.vector_index
    with work.cluster.progress.stage("compare pictures"):
        fitted_to = space.axes.facts["collection"] if space.name else 0
        if not space.name or len(shown) > OUTGROWN_AT[fitted_to >= SETTLED] * fitted_to:
            work.executor.declare(len(shown), Effort.LIGHT)
            space, earlier = _fit(work, snapshot, len(shown)), None
            if fitted_to < SETTLED:
                nothing = pictures.picture.where(np.zeros(len(pictures), bool))
                pictures = pictures.assign(group=nothing)
        index = _index_vectors(work, snapshot, space, earlier, shown)
        if pictures.group.isna().to_numpy()[shown].any():
            work.executor.declare(len(shown), Effort.LIGHT)
            seed = snapshot.settings.seed
            distance = snapshot.backbones.constants.similarity.duplicate_distance
            groups = _groups(work.cluster, index, pictures, catalogue, shown, distance, seed)
            catalogue = catalogue.replace(pictures=pictures.assign(group=groups))
    return snapshot.replace(catalogue, likeness=space.name, vectors=index.name)


def _fit(work: Work, snapshot: Snapshot, n_pictures: int) -> SimilaritySpace:
    sample = snapshot.batch(sample_of(snapshot.catalogue.readable.picture, SAMPLE_SIZE))
    seed = snapshot.settings.seed
    name = content_name(str(sample.features), sorted(sample.pictures), seed, n_pictures)
    space = SimilaritySpace(work.store, name)
    if not space.axes.is_complete():
        axes = fit_axes(work.cluster.spread(sample.cut(work.cluster, PICTURES_PER_TASK)), seed)
        persistence.save(space.axes, axes, collection=n_pictures)
    return space


def _index_vectors(
    work: Work,
    snapshot: Snapshot,
    space: SimilaritySpace,
    earlier: VectorIndex | None,
    shown: NDArray[np.intp],
) -> VectorIndex:
    # The catalogue lists pictures shard by shard, so a part reads each of its shards only once.
    catalogue, most = snapshot.catalogue, vector_index.PICTURES_PER_PART
    plan = plan_parts(earlier, catalogue.keys[shown], most, space.name)
    index = VectorIndex(work.store, content_name(plan.names))
    parts = LazyParts.of_rows(
        plan.unwritten(index), lambda own: catalogue.pictures.iloc[shown[own]]
    )
    work.executor.declare(parts.n_items, Effort.LIGHT)
    work.cluster.each("index-vectors", _write, parts, space, snapshot.manifest.features)
    index.record.write({}, {"parts": plan.names})
    return index


def _write(
    part: Headed[Record, pd.DataFrame], space: SimilaritySpace, features: FeatureList
) -> None:
    batch = Batch(space.store, features, places(part.rows))
    language = np.concatenate(batch.column("language_vector")) if has_language(features) else None
    vector_index.write_part(
        part.head, picture_keys(batch.pictures), space.embeddings(batch), language
    )


def _groups(
    cluster: Cluster,
    index: VectorIndex,
    pictures: pd.DataFrame,
    catalogue: Catalogue,
    shown: NDArray[np.intp],
    distance: float,
    seed: int,
) -> pd.Series:
    """Return each picture's group of near-duplicates, named by the member with the lowest id."""
    has_group = pictures.group.notna().to_numpy()
    parts = index.rows_with(catalogue.keys[shown], shown, ~has_group[shown])
    old = shown[has_group[shown]]
    earlier = pd.factorize(picture_keys(pictures.group.iloc[old]))[0]
    links = [np.column_stack([old, old[np.unique(earlier, return_index=True)[1]][earlier]])]
    links += duplicate_pairs(
        cluster.spread(parts), len(shown), len(shown) - len(old), distance, seed
    )
    groups = join_groups(len(pictures), np.concatenate(links))
    by_id = np.argsort(catalogue.keys)
    firsts = by_id[np.unique(groups[by_id], return_index=True)[1]][groups]
    # The others keep their group, if they have one.
    is_shown = np.bincount(shown, minlength=len(pictures)) > 0
    named = take(pictures.picture, firsts).set_axis(pictures.index)
    return named if is_shown.all() else named.where(is_shown, pictures.group)
