"""The training images or segments as something to search, and their stored neighbour tables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask import persistence
from annotate_dask.cluster.batch import Batch, Place
from annotate_dask.cluster.cache import kept
from annotate_dask.features.base import Level
from annotate_dask.neighbours.descriptors import Descriptors
from annotate_dask.neighbours.index import NeighbourIndex, fit_cells
from annotate_dask.neighbours.projection import Projection, fit_projection
from annotate_dask.neighbours.table import Neighbours, find_neighbours, measure
from annotate_dask.sharded import Sharded
from annotate_storage import Store
from annotate_storage.records import Record, content_name

FOLDER = "neighbours"


@dataclass(frozen=True)
class References:
    """Training rows, numbered through their batches in order. The rows stay in the store.

    `parts` names one record for each batch, with its places and embeddings.
    """

    name: str
    level: Level
    descriptor_names: tuple[str, ...]
    parts: tuple[str, ...]
    projection: Projection
    cells: NDArray[np.float32]

    def index(self, store: Store) -> NeighbourIndex:
        return _load_index(store, self.name)

    def embeddings(self, store: Store) -> Iterator[NDArray[np.float32]]:
        for part in self.parts:
            yield _record(store, self.name, part).read("embeddings")

    def descriptors(self, store: Store) -> Iterator[Descriptors]:
        for part in self.parts:
            places = _record(store, self.name, part).facts()["places"]
            yield Batch(store, tuple(map(Place._make, places))).descriptors(self.level)

    def measure(self, store: Store, queries: Descriptors, rows: NDArray[np.int32]) -> Neighbours:
        return measure(queries, rows, self.descriptors(store), self.projection.scales)

    def table(self, batch: Batch, k: int, groups: tuple[Any, Any] | None = None) -> Neighbours:
        """A shortlist from which `k` neighbours can be picked, for each row of `batch`."""
        return find_neighbours(
            batch.descriptors(self.level),
            self.projection,
            self.index(batch.store),
            self.descriptors(batch.store),
            k,
            groups,
        )

    def write_own_table(
        self, batch: Batch, k: int, groups: NDArray[np.int64], all_groups: NDArray[np.int64]
    ) -> None:
        """Store a training batch's leave-one-out table, unless an earlier model did."""
        record = self._own_table(batch, k)
        if not record.is_complete():
            own = np.repeat(groups, batch.n_rows(self.level))
            persistence.save(record, self.table(batch, k, (own, all_groups)))

    def read_own_table(self, batch: Batch, k: int) -> Neighbours:
        return persistence.load(self._own_table(batch, k), Neighbours)

    def _own_table(self, batch: Batch, k: int) -> Record:
        return _record(batch.store, self.name, f"table-{k}-{content_name(batch.pictures)}")


def build_references(store: Store, batches: Sharded[Batch], level: Level, seed: int) -> References:
    """Embed and index the batches' rows, or find that an earlier run has."""
    parts = tuple(batches.collect("index-name", _part_name))
    name = f"{level}-{content_name(parts, seed)}"
    record = _record(store, name, "references")
    if record.is_complete():
        return persistence.load(record, References)
    keys = batches.map("index-keys", Batch.keys, level)
    projection = fit_projection(batches.map("load", _Unread, level), keys, seed)
    embeddings = batches.map("embed", _embed, name, level, projection)
    names = tuple(d.name for d in batches.collect("load", Batch.layout, level)[0])
    cells = fit_cells(embeddings, keys, seed)
    references = References(name, level, names, parts, projection, cells)
    persistence.save(record, references)
    return references


@dataclass(frozen=True)
class _Unread:
    """A batch's descriptors, left in the store until some rows are asked for."""

    batch: Batch
    level: Level

    def __getitem__(self, rows: NDArray[Any]) -> Descriptors:
        return self.batch.descriptors(self.level)[rows]


def _record(store: Store, name: str, part: str) -> Record:
    return Record(store, f"{FOLDER}/{name}/{part}")


def _part_name(batch: Batch) -> str:
    return f"part-{content_name(batch.places)}"


def _embed(batch: Batch, name: str, level: Level, projection: Projection) -> NDArray[np.float32]:
    embeddings = projection.embed(batch.descriptors(level))
    record = _record(batch.store, name, _part_name(batch))
    record.write({"embeddings": embeddings}, {"places": batch.places})
    return embeddings


@kept
def _load_index(store: Store, name: str) -> NeighbourIndex:
    references = persistence.load(_record(store, name, "references"), References)
    return NeighbourIndex(references.cells, references.embeddings(store))
