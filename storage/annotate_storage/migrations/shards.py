"""The shards of format 1, which hold one feature set's descriptors beside their previews."""

from __future__ import annotations

from annotate_storage.records import Record


def features_within(base: Record) -> str | None:
    """Name the feature set whose descriptors are in a shard's own record, if there is one."""
    name: str | None = base.facts.get("features")
    return name
