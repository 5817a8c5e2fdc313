"""Records: zarr groups that have one writer and never change once complete.

Shards, neighbour tables, model versions, scores and indexes are all records. The group's own
metadata is written last and is the completion mark. Counting chunks would not do, because zarr
omits those that hold only the fill value.

Zarr is imported only once an array is read or written, which `annotate status` and a search for a
known word never do.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from annotate_storage.kept_files import KeptFiles, is_kept
from annotate_storage.store import Damaged, Store

if TYPE_CHECKING:
    import zarr

#: The name of zarr's metadata file. That of a record's group marks the record as complete.
MARK = "zarr.json"
CHUNK_BYTES = 8 << 20
# Blosc's own, smaller blocks each spend bytes on their tables of codes.
_SMALL: dict[str, Any] = {"cname": "zstd", "clevel": 1, "shuffle": "shuffle", "blocksize": 1 << 20}
_QUICK: dict[str, Any] = {"cname": "lz4", "clevel": 5, "shuffle": "shuffle"}


def content_name(*content: Any) -> str:
    """Hash JSON values, such as a record's inputs and settings, into a name for the record."""
    return hashlib.blake2b(json.dumps(content, sort_keys=True).encode(), digest_size=10).hexdigest()


@dataclass(frozen=True)
class Record:
    """A handle on the zarr group at `path` in a store, with named arrays and JSON attributes.

    The record need not exist yet. Once it is complete, it never changes.
    """

    store: Store
    path: str

    def is_complete(self) -> bool:
        """Tell whether the record has been written in full."""
        return self.store.exists(f"{self.path}/{MARK}")

    @cached_property
    def facts(self) -> dict[str, Any]:
        """The record's JSON attributes. Reading them raises `Damaged` if it is incomplete."""
        return dict(self.store.read_json(f"{self.path}/{MARK}")["attributes"])

    def read(self, name: str, selection: Any = ...) -> NDArray[Any]:
        """Read an array, or an orthogonal `selection` of it. Raise `Damaged` if it is corrupt."""
        try:
            array = self._kept_arrays.get(name)
            array = self._open(name) if array is None else array
            return np.asarray(array[...] if selection is ... else array.oindex[selection])
        except Damaged:
            raise
        except (FileNotFoundError, RuntimeError, ValueError) as error:
            # Of all `RuntimeError`s, only a codec's means damage. Python raises one as it exits.
            if isinstance(error, RuntimeError) and "decompress" not in str(error):
                raise
            self._forget_copies(name)
            raise Damaged(self.store, f"{self.path}/{name}", str(error)) from error

    def read_vector(self, name: str) -> NDArray[Any]:
        """Read a whole array as `read` does, but without zarr if it is a vector in one chunk.

        Importing zarr would take a sixth of the time of a search from the command line.
        """
        from google_crc32c import value as crc32c
        from numcodecs.blosc import decompress

        metadata = self.store.read_json(f"{self.path}/{name}/{MARK}")
        shape, chunks = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
        codecs = [codec["name"] for codec in metadata["codecs"]]
        if len(shape) == 1 and chunks == shape and codecs == ["bytes", "blosc", "crc32c"]:
            with suppress(FileNotFoundError):  # For any damage, `read` has the message.
                data = bytes(self.store.fs.cat_file(self.store.url(f"{self.path}/{name}/c.0")))
                if len(data) > 4 and crc32c(data[:-4]) == int.from_bytes(data[-4:], "little"):
                    dtype = np.dtype(metadata["data_type"]).newbyteorder("<")
                    return np.frombuffer(decompress(data[:-4]), dtype).copy()
        return self.read(name)

    def plain_file(self, name: str) -> str | None:
        """Return the local file that starts with the bytes of a `plain` matrix, if there is one."""
        if not self.store.is_local or name not in self.facts.get("plain", ()):
            return None
        return str(self.store.fs._strip_protocol(self.store.url(f"{self.path}/{name}/c.0.0")))

    def verify(self) -> None:
        """Read every array, and raise `Damaged` if one is missing or corrupt."""
        for name in self.facts["arrays"]:
            self._forget_copies(name)
            self.read(name)

    def remove(self) -> None:
        """Delete the record, its completion mark first, so that no remnant passes for complete."""
        self.store.remove(f"{self.path}/{MARK}")
        self.store.remove(self.path)

    def write(
        self,
        arrays: Mapping[str, NDArray[Any]],
        facts: Mapping[str, Any],
        *,
        quick: bool = False,
        plain: Collection[str] = (),
    ) -> None:
        """Write arrays and JSON attributes, and complete the record, unless it is complete.

        The matrices named in `plain` are written so that `DiskArray` can read them in place.
        """
        if self.is_complete():
            return
        for name, array in arrays.items():
            self.write_array(name, array, quick=quick, plain=name in plain)
        self.complete({**facts, "arrays": list(arrays)} | ({"plain": list(plain)} if plain else {}))

    def chunk_bytes(self, name: str) -> int:
        """Return the size to aim at for an uncompressed chunk of the named array."""
        return CHUNK_BYTES

    def write_array(
        self, name: str, array: NDArray[Any], *, quick: bool = False, plain: bool = False
    ) -> None:
        """Write one array, in chunks along its first axis, without completing the record.

        `quick` compresses faster but less, which suits data that is rewritten often. `plain`
        writes a single chunk without compression.
        """
        import zarr
        from zarr.codecs import BloscCodec, Crc32cCodec
        from zarr.storage import MemoryStore

        compression = [] if plain else [BloscCodec(**_QUICK if quick else _SMALL)]
        tail = tuple(max(1, side) for side in array.shape[1:])
        row_bytes = array.itemsize * int(np.prod(tail))
        rows = max(1, len(array) if plain else min(len(array), self.chunk_bytes(name) // row_bytes))
        # Zarr would first delete what is there, which a task that runs twice must not do.
        files: dict[str, Any] = {}
        zarr.create_array(
            MemoryStore(files),
            data=array,
            chunks=(rows, *tail),
            compressors=[*compression, Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
        metadata = json.loads(files.pop(MARK).to_bytes())
        self.store.write_json(f"{self.path}/{name}/{MARK}", metadata, within="attributes")
        for key, content in files.items():
            self.store.write_bytes(f"{self.path}/{name}/{key}", content.to_bytes())

    def complete(self, facts: Mapping[str, Any]) -> None:
        """Write the record's JSON attributes, which marks it as complete."""
        group = {"zarr_format": 3, "node_type": "group", "attributes": dict(facts)}
        self.store.write_json(f"{self.path}/{MARK}", group, within="attributes")

    @cached_property
    def _kept_arrays(self) -> dict[str, zarr.Array[Any]]:
        """The opened arrays whose files this machine keeps. Reading them again asks for nothing."""
        return {}

    def _open(self, name: str) -> zarr.Array[Any]:
        import zarr
        from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
        from zarr.storage import FsspecStore, LocalStore, StorePath

        folder, fs = f"{self.path}/{name}", self.store.fs
        metadata = self.store.read_json(f"{folder}/{MARK}")
        path = fs._strip_protocol(self.store.url(folder))
        kept = KeptFiles(self.store, folder) if is_kept(self.store, self.path) else None
        # Given a URL, zarr would open connections of its own, and cache listings.
        files = (
            LocalStore(path, read_only=True)
            if self.store.is_local
            else FsspecStore(AsyncFileSystemWrapper(kept or fs, asynchronous=True), True, path)
        )
        array = zarr.Array.from_dict(StorePath(files), metadata)
        # Every chunk is written, so a missing one is damage and must not read as zeros.
        n_found = sum(
            f.startswith("c.") for f in (kept.tags if kept else self.store.children(folder))
        )
        if array.size and n_found * array.chunks[0] < array.shape[0]:
            raise FileNotFoundError("a chunk is missing")
        if kept:
            self._kept_arrays[name] = array
        return array

    def _forget_copies(self, name: str) -> None:
        if is_kept(self.store, self.path):
            self._kept_arrays.pop(name, None)
            KeptFiles(self.store, f"{self.path}/{name}").forget()


def records_in(store: Store, folder: str) -> list[Record]:
    """List the records in one of the store's folders, including incomplete ones."""
    return [Record(store, f"{folder}/{name}") for name in store.children(folder)]


def complete_records(store: Store, folder: str) -> list[Record]:
    """List the records in one of the store's folders that have been written in full."""
    return [record for record in records_in(store, folder) if record.is_complete()]
