"""Reading the manifest of an older store, and preparing the store for one of today's format."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from annotate_storage.decisions import DECISIONS
from annotate_storage.migrations import catalogues, stored_passwords
from annotate_storage.permissions import set_up_folder
from annotate_storage.schema import Manifest
from annotate_storage.store import Store


def read_manifest(store: Store, stored: dict[str, Any]) -> Manifest:
    """Convert an older manifest's JSON to today's fields, keeping its number in `format`."""
    fields = _from_format_1(store, stored) if stored["format"] == 1 else stored
    return stored_passwords.manifest_without_passwords(Manifest.model_validate(fields))


def prepare_upgrade(store: Store) -> None:
    """Upgrade what no manifest names: the decisions, the runs and the folder's permissions.

    Doing so twice, or only in part, is harmless.
    """
    DECISIONS.merge(store)  # Those of format 1 have no checksum until they are written again.
    stored_passwords.erase_passwords_from_runs(store)
    if store.is_local:  # Older stores were open to every user, whether or not their photos were.
        set_up_folder(Path(store.fs._strip_protocol(store.location)))


def hints_on_filters(manifest: Manifest) -> list[str]:
    """Return notices for a user who filters a search by metadata that the store still lacks."""
    if manifest.format == 1:
        return ["This store gets dates, ratings and captions at its next run."]
    return []


def _from_format_1(store: Store, stored: dict[str, Any]) -> dict[str, Any]:
    """Add the ids that a manifest of format 1 lacks, and the sources that were only tagged.

    Sidecars knew such a store by the name of its features, and tables knew a source by its
    location, so those become the ids.
    """
    sources = {
        location: {"location": location, "settings": settings, "learned": True}
        for location, settings in stored.get("source_settings", {}).items()
    }
    if version := stored.get("catalogue"):
        for location in _sources_with_files(store, version):
            sources.setdefault(location, {"location": location})
    features = stored.get("features")
    return stored | {"id": features, "features": features or "", "sources": sources}


# A server reads the manifest for every request, and a catalogue never changes.
@lru_cache(maxsize=8)
def _sources_with_files(store: Store, version: str) -> tuple[str, ...]:
    return tuple(sorted(catalogues.read_whole_table(store, version, "files").source.unique()))
