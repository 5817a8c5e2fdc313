"""Rewriting shards, to merge the small ones that nightly runs leave or to drop erased photos."""

from __future__ import annotations

from collections.abc import Iterable

from annotate_dask.features.batch import Batch
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.schema import BASE_COLUMNS, DESCRIPTOR_COLUMNS, PICTURES
from annotate_storage.shards import Shard
from annotate_storage.tables import among, frame

#: Small shards are merged once there are this many.
FEWEST_TO_MERGE = 8


def merge_small_shards(work: Work, snapshot: Snapshot, most: int) -> Snapshot:
    """Merge the shards that have under half of `most` pictures, once there are enough of them."""
    sizes = snapshot.catalogue.pictures.shard.value_counts()
    if len(names := sizes.index[sizes < most / 2]) < FEWEST_TO_MERGE:
        return snapshot
    return rewrite_shards(work, snapshot, names, most)


def rewrite_shards(work: Work, snapshot: Snapshot, names: Iterable[str], most: int) -> Snapshot:
    """Copy the catalogued pictures of the named shards into new shards of up to `most` pictures.

    Returns the snapshot with the new shards. The old ones are freed once no model and no reader
    uses them.
    """
    pictures = snapshot.catalogue.pictures
    if (moving := pictures[among(pictures.shard, list(names))]).empty:
        return snapshot
    work.executor.declare(len(moving), Effort.LIGHT)
    everyone = snapshot.batch(moving.picture)
    batches = [everyone.of(everyone.places[i : i + most]) for i in range(0, len(everyone), most)]
    with work.cluster.progress.stage("merge shards"):
        merged = sorted(work.cluster.stream("merge-shards", _merge, batches))
    rows = (row for name in merged for row in Shard(work.store, name).catalogue_rows())
    moved = frame(PICTURES, rows)
    moved = moved.assign(group=moved.picture.map(moving.set_index("picture").group))
    others = pictures[~among(pictures.picture, moving.picture)]
    return snapshot.replace(snapshot.catalogue.with_pictures(others, moved))


def _merge(batch: Batch) -> str:
    ordered = sorted(batch.places)
    old = {place.shard: Shard(batch.store, place.shard) for place in ordered}
    shard = Shard.of(batch.store, [place.picture for place in ordered])
    for features in batch.features.names:
        records = {name: one.descriptors(features) for name, one in old.items()}
        rows = {name: record.read_rows(DESCRIPTOR_COLUMNS) for name, record in records.items()}
        shard.new_descriptors(features).write_rows(
            [rows[place.shard][place.row] for place in ordered],
            layouts=records[ordered[0].shard].facts["layouts"],
        )
    rows = {name: one.base.read_rows(BASE_COLUMNS) for name, one in old.items()}
    sized = [(place.picture, place.width, place.height, place.segments) for place in ordered]
    shard.base.write_rows([rows[place.shard][place.row] for place in ordered], pictures=sized)
    return shard.name
