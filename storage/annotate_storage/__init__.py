"""The store: a catalogue in Parquet, arrays in zarr, and one JSON manifest that points at both."""

from annotate_storage.store import Store, StoreError

__all__ = ["Store", "StoreError"]
