"""Leave-one-out neighbour tables of the training images or segments, stored for all models.

A table lists each row's candidate neighbours, without its own near-duplicates, and the distance to
each by every descriptor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from toolz import partition_all

from annotate_dask.annotators.papers.references import References, load_references, part_name
from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.features.batch import Batch
from annotate_dask.neighbours.descriptors import Descriptors
from annotate_dask.neighbours.index import READ_AT_LEAST, NeighbourIndex
from annotate_dask.neighbours.shortlists import (
    draw_shortlist,
    leave_out,
    shortlist_length,
    within_reach,
)
from annotate_dask.neighbours.table import Neighbours
from annotate_dask.numerics.arrays import Float32s
from annotate_storage import Store
from annotate_storage.records import Record

# A task may have to read all training batches, so it finds neighbours for as many as fit in memory.
PARTS_PER_TASK = {"image": 9, "segment": 1}


def read_own_table(references: References, batch: Batch, k: int) -> Neighbours:
    """Read the stored nearest training rows of each row in a batch of training pictures.

    A row is an image or a segment. It and its near-duplicates are not among its own neighbours.
    """
    return _read_table(_record(batch.store, references, part_name(batch), k))


def read_radii(batch: Batch, references: References, k: int) -> Float32s:
    """Read the mean distance from each training image or segment in `batch` to its nearest few.

    The result is (n_rows, n_descriptors).
    """
    return _record(batch.store, references, part_name(batch), k).read("radii")


def write_own_tables(
    store: Store,
    cluster: Cluster,
    references: References,
    k: int,
    groups: NDArray[np.int64],
    earlier: References | None,
) -> None:
    """Find and store the nearest other training rows of every training image or segment.

    `groups` has each row's group of near-duplicates, and rows of one group are never each other's
    neighbours. `earlier` is the search index of an earlier training. If all its neighbour tables
    are stored, those are updated instead.
    """
    numbers, most = range(len(references.parts)), PARTS_PER_TASK[references.level]
    tasks: list[Sequence[int]] = [numbers[own] for own in cluster.cut(len(numbers), most)]
    writer = _Writer(store, references, k, groups)
    if earlier and all(_record(store, earlier, part, k).is_complete() for part in earlier.parts):
        writer = _Updater(store, references, k, groups, earlier)
        # Only new rows need a pass over all the others, so such parts share tasks and go first.
        n_new = np.add.reduceat(_numbers_in(store, earlier, references) < 0, references.edges[:-1])
        tasks = list(partition_all(most, np.argsort(-n_new, kind="stable").tolist()))
    cluster.each(f"{references.level}-neighbours", writer.write, tasks)


@dataclass(frozen=True)
class _Writer:
    """Finds and stores, from scratch, the nearest neighbours of training images or segments."""

    store: Store
    references: References
    k: int
    groups: NDArray[np.int64]

    def write(self, parts: Sequence[int]) -> None:
        store, references = self.store, self.references
        records = [_record(store, references, references.parts[part], self.k) for part in parts]
        if all(record.is_complete() for record in records):
            return
        batches = [references.batch(store, part) for part in parts]
        spans = [np.arange(*references.edges[part : part + 2]) for part in parts]
        table, reach = self.find(
            np.concatenate(spans),
            np.concatenate([references.own_embeddings(batch) for batch in batches]),
            Descriptors.concatenate([batch.descriptors(references.level) for batch in batches]),
        )
        stops = np.cumsum([len(span) for span in spans])
        for record, span, stop in zip(records, spans, stops, strict=True):
            rows = slice(stop - len(span), stop)
            own = table[rows]
            arrays = {"rows": own.rows, "distances": own.distances, "radii": own.radii()}
            record.write(arrays | {"reach": reach[rows]}, {}, quick=True)

    def find(
        self, own: NDArray[np.int64], embeddings: Float32s, queries: Descriptors
    ) -> tuple[Neighbours, Float32s]:
        """Find the neighbours of the training images or segments with the row numbers `own`.

        The second result is each row's reach: the squared distance between embeddings up to which
        the search went.
        """
        index = self.references.index(self.store)
        rows, reach = draw_shortlist(embeddings, index, self.k, (self.groups[own], self.groups))
        return self.references.measure(self.store, queries, rows), reach


@dataclass(frozen=True)
class _Updater(_Writer):
    """Updates an earlier training's neighbour tables, by measuring only pairs with a new row.

    A row is a training image or segment. New neighbours push the farthest ones out of an old row's
    table.
    """

    earlier: References

    def find(
        self, own: NDArray[np.int64], embeddings: Float32s, queries: Descriptors
    ) -> tuple[Neighbours, Float32s]:
        was = _numbers_in(self.store, self.earlier, self.references)
        old, new = np.flatnonzero(was[own] >= 0), np.flatnonzero(was[own] < 0)
        if not len(old):
            return super().find(own, embeddings, queries)
        table, reach = self._carry_over(was[own])
        offered = np.empty((len(own), 0), np.int32)
        if (was < 0).any():
            index = _index_new_rows(self.store, self.references.name, self.earlier.name)
            offered = within_reach(embeddings, reach, index, self.k)
            offered = np.append(np.flatnonzero(was < 0), -1).astype(np.int32)[offered]
        table = table.beside(self.references.measure(self.store, queries, offered))
        # A new row may also have joined two groups into one.
        table.rows[...] = leave_out(table.rows, (self.groups[own], self.groups))
        table = table.nearest(self._length)
        if len(new):
            found, reach[new] = super().find(own[new], embeddings[new], queries[new])
            table.rows[new], table.distances[new] = found.rows, found.distances
        return table, reach

    @property
    def _length(self) -> int:
        return min(shortlist_length(self.k), len(self.groups))

    def _carry_over(self, was: NDArray[np.intp]) -> tuple[Neighbours, Float32s]:
        """Read some rows' neighbours from the earlier training, with the current row numbers.

        `was` has each row's number in the earlier training, or -1 for a new row, which gets no
        neighbours. The second result is the squared distance up to which each row's search went.
        """
        store, earlier = self.store, self.earlier
        now = np.append(_numbers_in(store, self.references, earlier), -1).astype(np.int32)
        rows = np.full((len(was), self._length), -1, np.int32)
        distances = np.zeros((*rows.shape, len(earlier.descriptor_names)), np.float16)
        reach = np.full(len(was), -np.inf, np.float32)
        for part, chosen, within in earlier.by_part(was):
            record = _record(store, earlier, part, self.k)
            found = _read_table(record)[within]
            found = Neighbours(now[found.rows], found.distances)
            if found.rows.shape[1] > self._length:
                found = found.nearest(self._length)
            places = chosen, slice(found.rows.shape[1])
            rows[places], distances[places] = found.rows, found.distances
            reach[chosen] = record.read("reach")[within]
        return Neighbours(rows, distances), reach


def _record(store: Store, references: References, part: str, k: int) -> Record:
    return references.record(store, f"table-{k}-{part}")


def _read_table(record: Record) -> Neighbours:
    return Neighbours(record.read("rows"), record.read("distances"))


def _numbers_in(store: Store, these: References, of: References) -> NDArray[np.intp]:
    """Return the row number in the index `these` of each image or segment in the index `of`.

    The number is -1 for one that `these` lacks.
    """
    return these.keys(store).get_indexer(of.keys(store))


@cached_in_process
def _index_new_rows(store: Store, name: str, earlier_name: str) -> NeighbourIndex:
    references, earlier = load_references(store, name), load_references(store, earlier_name)
    new = np.flatnonzero(_numbers_in(store, earlier, references) < 0)
    parts = references.by_part(new)
    embeddings = (references.record(store, p).read("embeddings")[rows] for p, _, rows in parts)
    # Where every row is read anyway, cells only cost time.
    cells = references.cells if len(new) > READ_AT_LEAST else references.cells[:1]
    return NeighbourIndex(cells, embeddings)
