"""Records: zarr groups that have one writer and never change once complete.

Shards, neighbour tables, model versions, scores and indexes are all records. The group's own
metadata is written last and is the completion mark. Counting chunks would not do, because zarr
omits those that hold only the fill value.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.codecs import BloscCodec, Crc32cCodec

from annotate_storage.store import Store, StoreError

MARK = "zarr.json"
CHUNK_BYTES = 8 << 20


def content_name(*content: Any) -> str:
    """Name a record by what is in it and the settings that made it."""
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Record:
    store: Store
    path: str

    def is_complete(self) -> bool:
        return self.store.exists(f"{self.path}/{MARK}")

    def facts(self) -> dict[str, Any]:
        return dict(self.store.read_json(f"{self.path}/{MARK}")["attributes"])

    def read(self, name: str, selection: Any = ...) -> NDArray[Any]:
        """One array, or an orthogonal selection of it."""
        try:
            # Every chunk is written, so a missing one is damage and must not read as zeros.
            array = zarr.open_array(self._location(name), mode="r", zarr_format=3)
            if array.size and array.nchunks_initialized < array.nchunks:
                raise FileNotFoundError("a chunk is missing")
            return np.asarray(array[...] if selection is ... else array.oindex[selection])
        except (FileNotFoundError, RuntimeError, ValueError) as error:
            where = self.store.url(f"{self.path}/{name}")
            raise StoreError(f"the store is damaged: {where}: {error}") from error

    def write(self, arrays: Mapping[str, NDArray[Any]], facts: Mapping[str, Any]) -> None:
        """Write the arrays, then the mark. Doing so twice is harmless."""
        if self.is_complete():
            return
        for name, array in arrays.items():
            self.write_array(name, array)
        self.complete(facts)

    def write_array(self, name: str, array: NDArray[Any], *, by_row: bool = False) -> None:
        """Write one array. `by_row` makes each row readable alone, still within one file."""
        tail = tuple(max(1, side) for side in array.shape[1:])
        rows = max(1, min(len(array), CHUNK_BYTES // (array.itemsize * int(np.prod(tail)))))
        zarr.create_array(
            self._location(name),
            data=array,
            chunks=(1 if by_row else rows, *tail),
            shards=(rows, *tail) if by_row else None,
            compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
            overwrite=True,
        )

    def complete(self, facts: Mapping[str, Any]) -> None:
        group = {"zarr_format": 3, "node_type": "group", "attributes": dict(facts)}
        self.store.write_json(f"{self.path}/{MARK}", group)

    def _location(self, name: str) -> Path | str:
        url = self.store.url(f"{self.path}/{name}")
        # As a string, a local path with "::" in it would be taken for a chain of URLs.
        return url if "://" in self.store.location else Path(url)


def complete_records(store: Store, folder: str) -> list[Record]:
    records = (Record(store, f"{folder}/{name}") for name in store.children(folder))
    return [record for record in records if record.is_complete()]
