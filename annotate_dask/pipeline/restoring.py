"""A store's model versions, and putting one of them in service."""

from __future__ import annotations

from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.pipeline.change import Change
from annotate_storage import Store
from annotate_storage.schema import Manifest, ModelCard
from annotate_storage.versions import all_cards


def list_versions(store: Store) -> list[dict[str, Any]]:
    """Oldest first. `map` is out of fold, on the version's own training set."""
    manifest = store.manifest()
    return [
        {
            "version": card.version,
            "model": card.name,
            "created": card.created,
            "in_service": manifest.models.get(card.name) == card.version,
            "images": card.images,
            "words": len(card.words),
            "map": card.mean_average_precision,
            "objection": card.objection,
        }
        for card in all_cards(store)
    ]


def find_version(store: Store, manifest: Manifest, version: str) -> ModelCard:
    card = next((card for card in all_cards(store) if card.version == version), None)
    if card is None:
        raise InputError(
            f"{store.location} has no version {version!r}: `annotate models` lists them"
        )
    if card.features != manifest.features:
        raise InputError(f"{version} was trained before the codebooks were rebuilt")
    return card


def restore(change: Change, version: str) -> None:
    """It stays in service until the pictures, keywords or settings next change."""
    name = find_version(change.store, change.manifest, version).name
    change.amend(
        models=change.manifest.models | {name: version},
        last_trained=change.manifest.last_trained or [name],
    )
