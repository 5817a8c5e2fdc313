"""Putting the pictures into the vector index, and grouping the near-duplicates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.base import Cluster, Headed, LazyParts
from annotate_dask.features import vector_index
from annotate_dask.features.batch import Batch, places
from annotate_dask.features.similarity import SAMPLE_SIZE, SimilaritySpace, fit_axes
from annotate_dask.features.vector_index import VectorIndex
from annotate_dask.neighbours.duplicates import join_groups, near_duplicates, pairs_in
from annotate_dask.neighbours.index import READ_AT_LEAST, NeighbourIndex, fit_cells
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import persistence
from annotate_storage.catalogue import Catalogue
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import Keys, is_among, picture_keys, sample_of
from annotate_storage.parts import plan_parts
from annotate_storage.records import Record, content_name

PICTURES_PER_TASK = 1024
#: The principal axes are fitted again once the collection has grown by this factor.
OUTGROWN_AT = 1.25
#: The most new pictures that are grouped in one round, since every worker holds their embeddings.
NEW_AT_ONCE = 1 << 18


def compare_pictures(work: Work, snapshot: Snapshot) -> Snapshot:
    """Update the vector index, and give each new picture its group of near-duplicates.

    When the collection has outgrown the principal axes, all pictures are grouped again.
    """
    catalogue, manifest = snapshot.catalogue, snapshot.manifest
    pictures = catalogue.pictures
    shown = np.flatnonzero(is_among(catalogue.keys, picture_keys(catalogue.readable.picture)))
    space, earlier = SimilaritySpace(work.store, manifest.likeness), snapshot.vector_index
    with work.cluster.progress.stage("compare pictures"):
        if not space.name or len(shown) > OUTGROWN_AT * space.axes.facts["collection"]:
            work.executor.declare(len(shown), Effort.LIGHT)
            space, earlier = _fit(work, snapshot, len(shown)), None
            pictures = pictures.assign(group=pictures.picture.where(np.zeros(len(pictures), bool)))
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
    vector_index.write_part(part.head, batch, space)


class _Rows(NamedTuple):
    """Some `rows` of one `part` of the vector index, with their `numbers` in the catalogue."""

    part: Record
    rows: NDArray[np.intp]
    numbers: NDArray[np.intp]

    def embeddings(self) -> Float32s:
        return vector_index.read_embeddings(self.part, self.rows)

    def keys(self) -> Keys:
        return self.part.read("keys")[self.rows]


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
    old, new = shown[has_group[shown]], shown[~has_group[shown]]
    numbers = {name: catalogue.key_index.rows_of(own) for name, own in index.keys.items()}

    def in_parts(chosen: NDArray[np.intp]) -> list[_Rows]:
        is_chosen = np.zeros(len(pictures) + 1, bool)
        is_chosen[chosen] = True
        rows = {name: np.flatnonzero(is_chosen[own]) for name, own in numbers.items()}
        return [_Rows(index.parts[n], own, numbers[n][own]) for n, own in rows.items() if len(own)]

    earlier = pd.factorize(picture_keys(pictures.group.iloc[old]))[0]
    links = [np.column_stack([old, old[np.unique(earlier, return_index=True)[1]][earlier]])]
    for start in range(0, len(new), NEW_AT_ONCE):
        stop = start + NEW_AT_ONCE
        links += _links(
            cluster, in_parts(new[start:stop]), in_parts(np.append(old, new[:stop])), distance, seed
        )
    groups = join_groups(len(pictures), np.concatenate(links))
    by_id = np.argsort(catalogue.keys)
    firsts = by_id[np.unique(groups[by_id], return_index=True)[1]][groups]
    is_shown = np.bincount(shown, minlength=len(pictures)) > 0
    return pictures.picture.iloc[firsts].set_axis(pictures.index).where(is_shown, pictures.group)


def _links(
    cluster: Cluster, new: list[_Rows], asking: list[_Rows], distance: float, seed: int
) -> list[NDArray[np.intp]]:
    """Find the near-duplicates of the pictures `asking` among the `new` ones.

    Returns arrays of pairs of catalogue rows. Distance is symmetric, so only the few new pictures
    need to be indexed.
    """
    parts, numbers = cluster.spread(new), np.concatenate([own.numbers for own in new])
    embeddings, cells = parts.map("read-embeddings", _Rows.embeddings), None
    if len(numbers) > READ_AT_LEAST:  # Where every row is read anyway, cells only cost time.
        cells = fit_cells(embeddings, parts.map("index-keys", _Rows.keys), seed)
    ranks = cluster.spread(range(len(new)))
    index = embeddings.total("index-gather", _numbered, ranks).map("index-build", _index, cells)
    del embeddings
    pairs = cluster.spread(asking).collect("near-duplicates", _pairs, index, distance)
    return [np.column_stack([own[:, 0], numbers[own[:, 1]]]) for own in pairs]


def _numbered(embeddings: Float32s, rank: int) -> list[tuple[int, Float32s]]:
    return [(rank, embeddings)]


def _index(parts: list[tuple[int, Float32s]], cells: Float32s | None) -> NeighbourIndex:
    cells = parts[0][1][:1, :-1] if cells is None else cells
    return NeighbourIndex(cells, (part for _, part in sorted(parts, key=lambda pair: pair[0])))


def _pairs(asking: _Rows, index: NeighbourIndex, distance: float) -> NDArray[np.intp]:
    pairs = pairs_in(near_duplicates(asking.embeddings(), index, distance))
    return np.column_stack([asking.numbers[pairs[:, 0]], pairs[:, 1]])
