"""Finding and removing the records of a store that nothing uses any more."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

from toolz import groupby

from annotate_dask.annotators.papers import references
from annotate_dask.features import registry, similarity, vector_index
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store, catalogue, index, model_versions, scanned, scores, shards
from annotate_storage.catalogue import Catalogue
from annotate_storage.lock import readers
from annotate_storage.parts import InParts
from annotate_storage.records import MARK, Record
from annotate_storage.runs import forget_old_runs
from annotate_storage.schema import ModelCard, Publication

#: The store's folders in which each subfolder holds several records.
_NESTED = references.FOLDER, scores.FOLDER, shards.DESCRIPTORS


def free_old_versions(snapshot: Snapshot) -> None:
    """Remove old model versions, and all records that only they or old snapshots use.

    The store's writer calls this after publishing `snapshot`. A long reader, such as an export,
    announces itself, and nothing is removed while there is one. Short readers need not, since all
    that the last few manifests named is kept.
    """
    store = snapshot.store
    if readers(store):
        return
    cards, earlier = model_versions.all_cards(store), snapshot.manifest.earlier
    kept = kept_versions(snapshot, cards, snapshot.settings.keep_versions, earlier)
    # Features that no version was trained on belong to an interrupted change of features, which the
    # next run can resume.
    unfinished = set(store.children(registry.FOLDER)) - _feature_sets(cards)
    for path in unused_records(snapshot, kept, earlier, unfinished):
        remove(store, path)
    forget_old_runs(store)


def kept_versions(
    snapshot: Snapshot, cards: Sequence[ModelCard], keep: int, earlier: Sequence[Publication] = ()
) -> list[ModelCard]:
    """Choose the model versions to keep, from those that the `cards` describe.

    These are each model's `keep` newest, and those in service now or in an `earlier` manifest.
    """
    manifest = snapshot.manifest
    by_name = groupby(lambda card: card.name, (c for c in cards if c.features == manifest.features))
    lately_served = {version for one in earlier for version in one.models.values()}
    # Reading these by name makes a missing one an error, and not a reason to remove its scores.
    named = {*manifest.models.values(), *manifest.newest.values()}
    return [
        *(card for own in by_name.values() for card in own[::-1][:keep]),
        *(card for card in cards if card.version in lately_served),
        *(snapshot.version(version).card for version in named),
    ]


def unused_records(
    snapshot: Snapshot,
    kept: Sequence[ModelCard],
    earlier: Sequence[Publication] = (),
    other_features: Collection[str] = (),
    *,
    keep_spare_shards: bool = True,
) -> list[str]:
    """List the paths unused by the snapshot, the `kept` model versions and `earlier` manifests."""
    store = snapshot.store
    in_use = [Publication(**dict(snapshot.manifest)), *earlier]
    present = store.children(catalogue.FOLDER)
    catalogues = [snapshot.catalogue]
    catalogues += [Catalogue(store, one.catalogue) for one in earlier if one.catalogue in present]
    features = _feature_sets(in_use).union(other_features)
    kept_names = {card.version for card in kept}
    neighbours = {name for card in kept for name in card.references.values()}
    used_shards = _used_shards(snapshot, catalogues[1:], neighbours, keep_spare_shards)
    indexes = (index.Index(store, one.index) for one in in_use if one.index)
    vectors = (vector_index.VectorIndex(store, one.vectors) for one in in_use if one.vectors)
    # Versions are removed after their features. Otherwise an interruption would leave features that
    # look unfinished, and are kept.
    used: dict[str, Collection[str | None]] = {
        shards.DESCRIPTORS: features,
        registry.FOLDER: features,
        model_versions.FOLDER: kept_names,
        scores.FOLDER: kept_names,
        index.FOLDER: _with_parts(indexes, snapshot.manifest.index),
        vector_index.FOLDER: _with_parts(vectors, snapshot.manifest.vectors),
        references.FOLDER: neighbours,
        similarity.FOLDER: {one.likeness for one in in_use},
        shards.FOLDER: used_shards,
        **{f"{shards.DESCRIPTORS}/{name}": used_shards for name in features},
        catalogue.FOLDER: {"parts", *(one.catalogue for one in in_use)},
        catalogue.PARTS: {part for one in catalogues for part in one.stored_parts},
        scanned.FOLDER: (),
    }
    return [
        f"{folder}/{name}"
        for folder, names in used.items()
        for name in store.children(folder)
        if name not in names
    ]


def remove(store: Store, path: str) -> None:
    """Remove a path of `unused_records`, so that a half-removed record never looks complete."""
    if path.startswith(_NESTED) and path.count("/") == 1:
        for name in store.children(path):
            store.remove(f"{path}/{name}/{MARK}")
    Record(store, path).remove()


def _feature_sets(users: Iterable[Publication | ModelCard]) -> set[str]:
    return {name for one in users for name in one.features.names}


def _used_shards(
    snapshot: Snapshot, earlier: Sequence[Catalogue], neighbours: Collection[str], keep_spare: bool
) -> set[str]:
    store = snapshot.store
    # Shards that an interrupted run has finished are kept, since the next run reuses them.
    used = snapshot.catalogue.with_finished_shards(snapshot.manifest.features).shard_names
    if not keep_spare:
        unlisted = (shards.Shard(store, name) for name in used - snapshot.catalogue.shard_names)
        # A change of features passes over the shards of which no file shows any picture.
        used -= {
            s.name for s in unlisted if s.is_spare() or s.lacks(snapshot.manifest.features).names
        }
    if not used.issuperset(store.children(shards.FOLDER)):  # The rest is slow to find out.
        used = used.union(
            *(one.shard_names for one in earlier),
            *(references.load_references(store, name).shards(store) for name in neighbours),
        )
    return used


def _with_parts(indexes: Iterable[InParts], in_service: str | None) -> set[str]:
    """Return the names of some indexes and of their parts.

    An index that is not in service is skipped if it has gone, as it may after `clean` or a repair.
    """
    present = (one for one in indexes if one.name == in_service or one.record.is_complete())
    return {name for one in present for name in (one.name, *one.parts)}
