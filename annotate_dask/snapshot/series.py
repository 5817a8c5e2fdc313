"""Which of a snapshot's pictures belong to one series, and so to one fold or one split."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.base import Cluster
from annotate_dask.features.similarity import SAMPLE_SIZE, SimilaritySpace
from annotate_dask.features.vector_index import PartRows
from annotate_dask.neighbours.compared import Compared
from annotate_dask.neighbours.duplicates import join_groups
from annotate_dask.neighbours.index import NeighbourIndex, index_of
from annotate_dask.neighbours.series import (
    Links,
    distinctive,
    join_series,
    lookalikes,
    taken_together,
)
from annotate_dask.numerics.arrays import Float32s
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.keys import KeyIndex, Keys, picture_keys, sample_of
from annotate_storage.tables import where

PICTURES_PER_TASK = 4096


def stated_series(snapshot: Snapshot, pictures: Iterable[str]) -> NDArray[np.intp]:
    """Number the distinct `pictures` alike if they are near-duplicates, or in a source's group."""
    keys, catalogue = picture_keys(pictures), snapshot.catalogue
    own = catalogue.pictures[["picture", "group"]].iloc[catalogue.key_index.rows_of(keys)]
    duplicates = own.group.fillna(own.picture)  # A picture has no group until it is compared.
    files = catalogue.readable[["picture", "source", "series"]].dropna()
    rows = KeyIndex(keys).rows_of(picture_keys(files.picture))
    named = files[rows >= 0].groupby(["source", "series"]).ngroup().to_numpy()
    # Each group is one more node of the graph, to which its pictures are linked.
    of_duplicates = pd.factorize(picture_keys(duplicates))[0]
    members = np.append(np.arange(len(keys)), rows[rows >= 0])
    nodes = len(keys) + np.append(of_duplicates, len(keys) + named)
    return join_groups(nodes.max(initial=0) + 1, np.column_stack([members, nodes]))[: len(keys)]


def series_of(
    snapshot: Snapshot, pictures: Iterable[str], cluster: Cluster | None = None
) -> NDArray[np.intp]:
    """Number the distinct `pictures` alike if they belong to one series.

    That is so within `stated_series`, and if they were taken shortly after each other or seem to
    show the same specimen.
    """
    # The order of the ids breaks ties, so the result does not depend on that of the shards.
    given = pd.Series(pictures, dtype=str)
    order = np.argsort(picture_keys(given))
    given, keys = given.iloc[order], picture_keys(given)[order]
    if len(keys) < 2:
        return np.zeros(len(keys), np.intp)
    files = snapshot.catalogue.readable[["picture", "captured"]]
    files = where(files, files.captured.notna())
    rows = KeyIndex(keys).rows_of(picture_keys(files.picture))
    links = [taken_together(rows[rows >= 0], files.captured.to_numpy()[rows >= 0])]
    if snapshot.vector_index:
        links += _by_looks(snapshot, keys, cluster or Cluster())
    return join_series(stated_series(snapshot, given), links)[np.argsort(order)]


def _by_looks(snapshot: Snapshot, keys: Keys, cluster: Cluster) -> list[Links]:
    """Link the pictures with these sorted `keys` that look like one specimen."""
    vectors = snapshot.vector_index
    assert vectors
    usual = vectors.embeddings(sample_of(snapshot.catalogue.readable.picture, SAMPLE_SIZE))
    parts = cluster.spread(vectors.rows_with(keys)).map("read-embeddings", PartRows.read)
    everyone = parts.total("series-index", lambda own: [own])
    indexed = everyone.map("series-index", _index, usual, snapshot.settings.seed)
    # In a varied collection, two photos of the same kind of animal also share what few others do.
    # So the pictures must be close on the network's own scale too.
    scales = SimilaritySpace(snapshot.store, snapshot.manifest.likeness).projection.scales
    limit = snapshot.backbones.constants.similarity.series_distance / np.mean(scales**2 / 2)
    rows = cluster.spread(cluster.cut(len(keys), PICTURES_PER_TASK))
    return rows.collect("series-links", _links, indexed, usual, float(limit))


def _index(parts: list[Compared], usual: Float32s, seed: int) -> tuple[Float32s, NeighbourIndex]:
    own = Compared.joined(parts)
    return own.embeddings, index_of(distinctive(own.embeddings, usual), own.keys, seed)


def _links(
    rows: slice, indexed: tuple[Float32s, NeighbourIndex], usual: Float32s, limit: float
) -> Links:
    embeddings, index = indexed
    vectors = distinctive(embeddings[rows], usual)
    links = lookalikes(np.arange(rows.start, rows.stop), vectors, index)
    first, second = embeddings[links.pairs.T]
    is_close = np.square(first - second).sum(axis=1) < limit
    return links._replace(pairs=links.pairs[is_close], gaps=links.gaps[is_close])
