"""Making one of a store's model versions the one that it predicts with."""

from __future__ import annotations

from annotate_dask.errors import InputError
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.model_versions import all_cards


def restore_version(snapshot: Snapshot, version: str) -> Snapshot:
    """Return the snapshot with a stored model `version` in service.

    The version stays in service until the pictures, keywords or settings next change.
    """
    store, manifest = snapshot.store, snapshot.manifest
    card = next((card for card in all_cards(store) if card.version == version), None)
    if card is None:
        raise InputError(
            f"{store.location} has no version {version!r}: `annotate models` lists them"
        )
    if card.features != manifest.features:
        raise InputError(f"{version} was trained before the features or their codebooks changed")
    return snapshot.replace(
        models=manifest.models | {card.name: version},
        last_trained=manifest.last_trained or [card.name],
    )
