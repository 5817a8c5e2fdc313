"""Merging the small shards that nightly runs leave."""

from __future__ import annotations

from annotate_dask.features.batch import Batch
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.state import Snapshot
from annotate_storage.schema import BASE_COLUMNS, DESCRIPTOR_COLUMNS, PICTURES
from annotate_storage.shards import Shard
from annotate_storage.tables import among, frame

FEWEST_TO_MERGE = 8


def merge_small_shards(work: Work, snapshot: Snapshot, most: int) -> Snapshot:
    """The old shards stay for the models that name them, until `clean` frees those."""
    pictures = snapshot.catalogue.pictures
    sizes = pictures.shard.value_counts()
    if len(names := sizes.index[sizes < most / 2]) < FEWEST_TO_MERGE:
        return snapshot
    small = pictures[among(pictures.shard, names)]
    everyone = snapshot.batch(small.picture)
    batches = [everyone.of(everyone.places[i : i + most]) for i in range(0, len(everyone), most)]
    with work.cluster.progress.stage("merge shards"):
        merged = sorted(work.cluster.stream("merge-shards", _merge, batches))
    rows = (row for name in merged for row in Shard(work.store, name).catalogue_rows())
    others = pictures[~among(pictures.picture, small.picture)]
    return snapshot.replace(snapshot.catalogue.with_pictures(others, frame(PICTURES, rows)))


def _merge(batch: Batch) -> str:
    places = sorted(batch.places)
    old = {place.shard: Shard(batch.store, place.shard) for place in places}
    shard = Shard.of(batch.store, [place.picture for place in places])
    for features in batch.features.split("+"):
        records = {name: one.descriptors(features) for name, one in old.items()}
        rows = {name: record.read_rows(DESCRIPTOR_COLUMNS) for name, record in records.items()}
        shard.new_descriptors(features).write_rows(
            [rows[place.shard][place.row] for place in places],
            layouts=records[places[0].shard].facts["layouts"],
        )
    rows = {name: one.base.read_rows(BASE_COLUMNS) for name, one in old.items()}
    sized = [(place.picture, place.width, place.height, place.segments) for place in places]
    shard.base.write_rows([rows[place.shard][place.row] for place in places], pictures=sized)
    return shard.name
