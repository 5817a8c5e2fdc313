"""References: the training images or segments, indexed in the store for neighbour search."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.features.base import Level
from annotate_dask.features.batch import Batch, Place, UnreadDescriptors
from annotate_dask.migrations.model_trees import todays_tree
from annotate_dask.neighbours.descriptors import Descriptors
from annotate_dask.neighbours.index import NeighbourIndex, fit_cells
from annotate_dask.neighbours.projection import Projection, fit_projection
from annotate_dask.neighbours.shortlists import draw_shortlist
from annotate_dask.neighbours.table import Neighbours, measure
from annotate_dask.numerics.sharded import Sharded
from annotate_storage import Store, persistence
from annotate_storage.feature_list import FeatureList
from annotate_storage.records import Record, content_name

FOLDER = "neighbours"


@dataclass(frozen=True)
class References:
    """An index of the training images or segments, among which neighbours are searched.

    Each image or segment is a row, and rows are numbered through the training batches in order.
    Their data stays in the store: a *part* is the record of one batch, with where its pictures are
    stored and its rows' keys and embeddings, and `parts` has their names. `edges` has the number of
    each part's first row, and then the number of rows. `cells` are the centres that partition the
    search index.
    """

    name: str
    level: Level
    descriptor_names: tuple[str, ...]
    parts: tuple[str, ...]
    edges: NDArray[np.int64]
    projection: Projection
    cells: NDArray[np.float32]
    features: str

    def record(self, store: Store, name: str) -> Record:
        """Return the record called `name` in the store's folder for this search index."""
        return Record(store, f"{FOLDER}/{self.name}/{name}")

    def batch(self, store: Store, part: int) -> Batch:
        """Rebuild the batch of training pictures that has the number `part`."""
        places = self.record(store, self.parts[part]).facts["places"]
        return Batch(store, FeatureList.parse(self.features), tuple(map(Place._make, places)))

    def shards(self, store: Store) -> set[str]:
        """Return the names of the shards that hold the training pictures."""
        batches = (self.batch(store, part) for part in range(len(self.parts)))
        return {place.shard for batch in batches for place in batch.places}

    def keys(self, store: Store) -> pd.Index:
        """Load the identifying hash of every training image or segment, in row order."""
        return _load_keys(store, self.name)

    def index(self, store: Store) -> NeighbourIndex:
        """Load the approximate search index over the training images' or segments' embeddings."""
        return _load_index(store, self.name)

    def embeddings(self, store: Store) -> Iterator[NDArray[np.float32]]:
        """Read the embeddings of the training images or segments, one batch at a time."""
        return (self.record(store, part).read("embeddings") for part in self.parts)

    def own_embeddings(self, batch: Batch) -> NDArray[np.float32]:
        """Read the stored embeddings of one of the training batches."""
        return self.record(batch.store, part_name(batch)).read("embeddings")

    def by_part(self, rows: NDArray[Any]) -> Iterator[tuple[str, NDArray[np.bool_], NDArray[Any]]]:
        """Group row numbers of training images or segments by the training batch that holds them.

        Each item has the name of that batch's stored record, a mask into `rows`, and those rows'
        numbers within the batch. A row number of -1 means "no row", and is skipped.
        """
        owners = self._owners(rows)
        for part in np.unique(owners[rows >= 0]):
            yield self.parts[part], owners == part, rows[owners == part] - self.edges[part]

    def measure(self, store: Store, queries: Descriptors, rows: NDArray[np.int32]) -> Neighbours:
        """Compute the exact distances from each query to some training images or segments.

        `rows` has their row numbers for each query. Only the training batches that hold some of
        them are read, each once.
        """
        owners = self._owners(rows)
        needed = np.bincount(owners[rows >= 0], minlength=len(self.parts)) > 0
        skipped = np.cumsum(np.diff(self.edges) * ~needed).astype(np.int32)
        parts_needed = np.flatnonzero(needed).tolist()
        parts = (self.batch(store, part).descriptors(self.level) for part in parts_needed)
        found = measure(queries, rows - skipped[owners], parts, self.projection.scales)
        return replace(found, rows=rows)

    def table(self, batch: Batch, k: int) -> Neighbours:
        """Find candidates for the `k` nearest training rows of each image or segment in `batch`.

        The result also has the exact distances to them.
        """
        queries = batch.descriptors(self.level)
        rows = draw_shortlist(self.projection.embed(queries), self.index(batch.store), k).rows
        return self.measure(batch.store, queries, rows)

    def _owners(self, rows: NDArray[Any]) -> NDArray[np.intp]:
        return np.searchsorted(self.edges, rows, side="right") - 1


def build_references(
    store: Store,
    features: FeatureList,
    batches: Sharded[Batch],
    level: Level,
    seed: int,
    earlier: References | None,
) -> References:
    """Build the search index of the training images or segments, unless the store has it.

    `earlier` is the index of an earlier training, or None. Its projection, k-means cells and
    embeddings are reused.
    """
    parts, sizes = zip(*batches.collect("index-name", _name_and_size, level), strict=True)
    if earlier and earlier.parts == parts:
        return earlier
    name = f"{level}-{content_name(str(features), parts, seed, earlier and earlier.name)}"
    if _record(store, name).is_complete():
        return load_references(store, name)
    edges = np.cumsum([0, *sizes])
    if earlier:
        references = replace(earlier, name=name, parts=parts, edges=edges, features=str(features))
        batches.map("embed", _embed, references, earlier).wait()
    else:
        keys = batches.map("index-keys", Batch.keys, level)
        projection = fit_projection(
            batches.map("open-descriptors", UnreadDescriptors, level), keys, seed
        )
        names = tuple(d.name for d in batches.collect("read-layout", Batch.layout, level)[0])
        draft = References(
            name, level, names, parts, edges, projection, np.empty(0, np.float32), str(features)
        )
        embeddings = batches.map("embed", _embed, draft, None)
        references = replace(draft, cells=fit_cells(embeddings, keys, seed))
    persistence.save(_record(store, name), references)
    return references


def load_references(store: Store, name: str) -> References:
    """Load the stored search index of training images or segments that is called `name`."""
    record = _record(store, name)
    return persistence.load(record, References, todays_tree(record))


def part_name(batch: Batch) -> str:
    """Name the record of a training batch, by a hash of its pictures and where they are stored."""
    return f"part-{content_name(batch.places)}"


def _record(store: Store, name: str) -> Record:
    return Record(store, f"{FOLDER}/{name}/references")


def _name_and_size(batch: Batch, level: Level) -> tuple[str, int]:
    return part_name(batch), int(batch.n_rows(level).sum())


def _embed(batch: Batch, references: References, earlier: References | None) -> NDArray[np.float32]:
    """Embed a training batch's images or segments, and store the embeddings as one record.

    Embeddings that the `earlier` index already has are copied from there.
    """
    store, projection, keys = batch.store, references.projection, batch.keys(references.level)
    embeddings = np.empty((len(keys), projection.axes.shape[1] + 1), np.float32)
    new = np.ones(len(keys), bool)
    if earlier:
        for part, chosen, rows in earlier.by_part(earlier.keys(store).get_indexer(keys)):
            embeddings[chosen] = earlier.record(store, part).read("embeddings")[rows]
            new[chosen] = False
    if new.any():
        embeddings[new] = projection.embed(batch.descriptors(references.level)[new])
    record = references.record(store, part_name(batch))
    record.write({"embeddings": embeddings, "keys": keys}, {"places": batch.places})
    return embeddings


@cached_in_process
def _load_keys(store: Store, name: str) -> pd.Index:
    references = load_references(store, name)
    parts = [references.record(store, part).read("keys") for part in references.parts]
    return pd.Index(np.concatenate(parts))


@cached_in_process
def _load_index(store: Store, name: str) -> NeighbourIndex:
    references = load_references(store, name)
    return NeighbourIndex(references.cells, references.embeddings(store))
