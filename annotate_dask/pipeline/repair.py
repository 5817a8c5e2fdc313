"""Finding damaged records in a store, and rebuilding them or whatever depends on them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from annotate_dask.annotators.papers import references
from annotate_dask.features import similarity, vector_index
from annotate_dask.pipeline.describe import add_descriptors, describe_new
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import index, model_versions, scores, shards
from annotate_storage.feature_list import FeatureList
from annotate_storage.index import Index
from annotate_storage.records import Record, complete_records, records_in
from annotate_storage.store import Damaged

RECORDS_PER_TASK = 16


def verify(work: Work, snapshot: Snapshot) -> None:
    """Read every record that the models in service depend on, and raise `Damaged` for a bad one."""
    store, manifest, features = work.store, snapshot.manifest, snapshot.manifest.features.names
    records = [record for backbone in snapshot.backbones for record in backbone.records]
    for shard in (shards.Shard(store, name) for name in sorted(snapshot.catalogue.shard_names)):
        records += [shard.base, *map(shard.descriptors, features)]
    if manifest.likeness:
        records.append(similarity.SimilaritySpace(store, manifest.likeness).axes)
    if vectors := snapshot.vector_index:
        records += vectors.parts.values()
    for model in map(snapshot.model, manifest.models):
        record = model_versions.model_record(store, model.version)
        records += [record, *(r for r in records_in(store, record.path) if "/start-" in r.path)]
        records += records_in(store, f"{scores.FOLDER}/{model.version}")
        for name in model.card.references.values():
            records += complete_records(store, f"{references.FOLDER}/{name}")
    everything: list[Record | Index] = [
        Record(store, p) for p in dict.fromkeys(r.path for r in records)
    ]
    everything += [Index(store, manifest.index)] if manifest.index else []
    parts = [everything[rows] for rows in work.cluster.cut(len(everything), RECORDS_PER_TASK)]
    with work.cluster.progress.stage("verify"):
        work.cluster.each("verify", _verify, parts)
    for name in manifest.models:
        scores.Scores.of(store, snapshot.model(name).card)


def damaged_record(damage: Damaged) -> str:
    """Return the path, within the store, of the record that holds a damaged file."""
    folder, *_ = parts = damage.path.split("/")
    return "/".join(parts[: 3 if folder in (shards.DESCRIPTORS, scores.FOLDER) else 2])


def repair(
    work: Work, request: Request, snapshot: Snapshot, scan: Scan, damage: Damaged
) -> Snapshot:
    """Rebuild or remove a damaged record, and return the snapshot from which to start again.

    A record that is only removed is rebuilt by a later stage. Raises `damage` if this command
    cannot repair that kind of record.
    """
    record, learns = Record(work.store, damaged_record(damage)), request.policy.learns
    match record.path.split("/"):
        case [shards.FOLDER, name]:
            snapshot = _describe_again(work, snapshot, scan, name, learns)
        case [shards.DESCRIPTORS, features, name]:
            record.remove()
            files = scan.with_other_files(snapshot.catalogue)
            add_descriptors(work, FeatureList((features,)), [name], files)
        case [scores.FOLDER, _, _] if learns:
            record.remove()
        case [similarity.FOLDER, _] if learns:
            snapshot = snapshot.replace(likeness=None)
            record.remove()
        case [vector_index.FOLDER | index.FOLDER as folder, _] if learns:
            # All parts go, since the next index would reuse the others without checking them.
            snapshot = snapshot.replace(**{"index" if folder == index.FOLDER else "vectors": None})
            for part in records_in(work.store, folder):
                part.remove()
        case [model_versions.FOLDER | scores.FOLDER, version] if learns:
            snapshot = _without_models(snapshot, [version])
            model_versions.model_record(work.store, version).remove()
        case [folder, name] if learns and folder == references.FOLDER:
            snapshot = _without_models(snapshot, _versions_on(snapshot, {name}))
            record.remove()
        case _:
            raise damage
    work.note(
        f"{work.store.url(damage.path)} was damaged ({damage.cause}), and has been made again."
    )
    return snapshot


def _describe_again(
    work: Work, snapshot: Snapshot, scan: Scan, name: str, learns: bool
) -> Snapshot:
    """Describe the pictures of a damaged shard again, and return the snapshot to go on with.

    If all its pictures can still be read, the shard comes back under its old name. Otherwise it
    leaves the catalogue, together with the models that refer to it.
    """
    base, pictures = shards.Shard(work.store, name).base, snapshot.catalogue.pictures
    own = pictures[pictures.shard == name].sort_values("row")[["picture"]]
    files = own.merge(scan.with_other_files(snapshot.catalogue).drop_duplicates("picture"))
    base.remove()
    with work.cluster.progress.stage("mend"):
        prefix = name[: name.rfind("-") + 1]
        describe_new(work, snapshot.manifest.features, files, prefix=prefix)
    if base.is_complete():
        return snapshot
    snapshot = snapshot.replace(
        snapshot.catalogue.replace(pictures=pictures[pictures.shard != name])
    )
    cards = (snapshot.model(model).card for model in snapshot.manifest.models)
    reference_sets = (
        {one for card in cards for one in card.references.values()} if learns else set()
    )
    spoiled = {
        r
        for r in reference_sets
        if name in references.load_references(work.store, r).shards(work.store)
    }
    return _without_models(snapshot, _versions_on(snapshot, spoiled))


def _versions_on(snapshot: Snapshot, reference_sets: set[str]) -> list[str]:
    cards = (snapshot.model(name).card for name in snapshot.manifest.models)
    return [card.version for card in cards if reference_sets.intersection(card.references.values())]


def _without_models(snapshot: Snapshot, spoiled: Collection[str]) -> Snapshot:
    """Return the snapshot without the models of the `spoiled` versions, to be trained anew."""
    models, newest = snapshot.manifest.models, snapshot.manifest.newest
    names = {name for name, version in (*models.items(), *newest.items()) if version in spoiled}
    return snapshot.replace(
        models={name: version for name, version in models.items() if name not in names},
        newest={name: version for name, version in newest.items() if name not in names},
        index=None if names else snapshot.manifest.index,
    )


def _verify(records: Sequence[Record | Index]) -> None:
    for record in records:
        record.verify()
