"""The store: the folder that holds everything that annotate-dask knows about a collection.

A store has a catalogue in Parquet, arrays in zarr, and one JSON manifest that names the current
versions of both. Start with `store` for its files and `schema` for their contents.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from annotate_storage.store import Store, StoreError

__all__ = ["Store", "StoreError"]


def __getattr__(name: str) -> Any:
    # A process that only decodes photos should not wait for Arrow.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.store:{name}")
