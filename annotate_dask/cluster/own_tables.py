"""The training rows' leave-one-out neighbour tables, which are stored for all models to share."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from annotate_dask import persistence
from annotate_dask.cluster.batch import Batch
from annotate_dask.cluster.references import References, part_name
from annotate_dask.neighbours.descriptors import Descriptors
from annotate_dask.neighbours.table import Neighbours, draw_shortlist
from annotate_storage import Store
from annotate_storage.records import Record


def read_own_table(references: References, batch: Batch, k: int) -> Neighbours:
    return persistence.load(_record(batch.store, references, part_name(batch), k), Neighbours)


def write_own_tables(
    parts: Sequence[int],
    store: Store,
    references: References,
    k: int,
    groups: NDArray[np.int64],
    earlier: References | None,
) -> None:
    """Store the tables of consecutive `parts`, which share one pass over the training rows.

    `groups` has every training row's. Distances in the tables of `earlier` are not measured again.
    """
    records = [_record(store, references, references.parts[part], k) for part in parts]
    if all(record.is_complete() for record in records):
        return
    batches = [references.batch(store, part) for part in parts]
    edges = references.edges[parts[0] : parts[-1] + 2]
    own = slice(edges[0], edges[-1])
    embeddings = np.concatenate([references.own_embeddings(batch) for batch in batches])
    rows = draw_shortlist(embeddings, references.index(store), k, (groups[own], groups))
    queries = Descriptors.concatenate([batch.descriptors(references.level) for batch in batches])
    if earlier and earlier.name != references.name:
        table = _extend(store, queries, rows, own, references, earlier, k)
    else:
        table = references.measure(store, queries, rows)
    for record, start, stop in zip(records, edges - edges[0], edges[1:] - edges[0], strict=False):
        persistence.save(record, table[start:stop])


def _extend(
    store: Store,
    queries: Descriptors,
    rows: NDArray[np.int32],
    own: slice,
    references: References,
    earlier: References,
    k: int,
) -> Neighbours:
    """Look up the pairs of two old rows, and measure those with a new one."""
    was = earlier.keys(store).get_indexer(references.keys(store))
    rows, wanted = rows.copy(), np.where(rows < 0, -1, was[rows])
    distances = np.zeros((*rows.shape, len(references.descriptor_names)), np.float16)
    unknown = rows >= 0
    for part, chosen, within in earlier.by_part(was[own]):
        if (record := _record(store, earlier, part, k)).is_complete():
            found = persistence.load(record, Neighbours)[within].look_up(wanted[chosen])
            distances[chosen], unknown[chosen] = (
                found.distances,
                unknown[chosen] & (wanted[chosen] < 0),
            )
            # An old row that has only now moved up into the end of a shortlist is not worth
            # reading its whole part for.
            rows[chosen] = np.where(found.rows == wanted[chosen], rows[chosen], -1)
    measured = references.measure(store, queries, np.where(unknown, rows, -1).astype(np.int32))
    distances[unknown] = measured.distances[unknown]
    order = np.arange(len(rows))[:, None], np.argsort(rows, axis=1)
    return Neighbours(rows[order], distances[order])


def _record(store: Store, references: References, part: str, k: int) -> Record:
    return references.record(store, f"table-{k}-{part}")
