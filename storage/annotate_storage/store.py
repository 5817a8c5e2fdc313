"""Reading and writing a store's files and its manifest, on a local disk or in an object store."""

from __future__ import annotations

import json
import os
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from annotate_storage import changes, checksums
from annotate_storage.disk import rename, retry_while_in_use, sync_file
from annotate_storage.filesystems import filesystem_of, is_on_a_server
from annotate_storage.passwords import hide_passwords
from annotate_storage.permissions import Permissions
from annotate_storage.schema import FORMAT, MANIFEST, Manifest, Publication

#: How many earlier manifests keep their records. A search or a request that is under way thus
#: survives this many new manifests without a reader's lock.
EARLIER_PUBLICATIONS = 2
_DISK = LocalFileSystem()
#: The folders whose records `annotate run --verify` can compute again.
_REBUILDABLE = (
    *("shards", "descriptors", "likeness", "vectors"),
    *("neighbours", "models", "scores", "indexes"),
)


class StoreError(ValueError):
    """The store cannot be used. The message names it and the cause."""


class Damaged(StoreError):
    """Something that the store should have is missing, or fails its checksum."""

    def __init__(self, store: Store, path: str, cause: str) -> None:
        super().__init__(store, path, cause)
        self.store, self.path, self.cause = store, path, cause

    def __str__(self) -> str:
        advice = "; `annotate run --verify` makes it again" * self.path.startswith(_REBUILDABLE)
        return f"the store is damaged: {self.store.url(self.path)}: {self.cause}{advice}"


def new_id() -> str:
    """Make a unique name that starts with the UTC time, so that names sort by age."""
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(3)}"


def to_parquet(table: pa.Table) -> bytes:
    """Serialise a table as a compressed Parquet file that contains its own checksum."""
    buffer = pa.BufferOutputStream()
    table = table.replace_schema_metadata({"checksum": checksums.BLANK})
    pq.write_table(table, buffer, compression="zstd")
    return checksums.with_checksum(buffer.getvalue().to_pybytes())


def from_parquet(data: bytes) -> pa.Table:
    """Parse the bytes of a Parquet file, without verifying its checksum."""
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False).replace_schema_metadata()


@dataclass(frozen=True)
class Store:
    """A handle on a store, with the methods that read and write its files.

    It holds only the location, so it is cheap to pass to every task. The methods take paths
    relative to that location. Those that read a file raise `Damaged` if it is missing or corrupt.
    """

    location: str

    @classmethod
    def at(cls, location: str | os.PathLike[str]) -> Store:
        """Return the store at a path or URL. It need not exist, but nothing else may be there."""
        text = os.fspath(location)
        if is_on_a_server(text):
            raise StoreError(
                f"{hide_passwords(text)}: a store needs a disk or an object store: mount the share"
            )
        if "://" in text:
            store = cls(text.rstrip("/"))
        else:
            store = cls(os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/"))
        try:
            if store.exists(MANIFEST):
                store.manifest()
            elif store.fs.isfile(store.location) or store.children(""):
                raise StoreError(f"{text} is not a store, and not an empty folder either")
        except Exception as error:  # Each object store's client has errors of its own.
            if isinstance(error, StoreError):
                raise
            raise StoreError(f"the store {text} cannot be reached: {error}") from error
        return store

    @classmethod
    def open(cls, location: str | os.PathLike[str]) -> Store:
        """Return the store at a path or URL, or raise `StoreError` if there is none."""
        store = cls.at(location)
        if not store.exists(MANIFEST):
            raise StoreError(
                f"there is no store at {os.fspath(location)}; `annotate run` makes one"
            )
        return store

    @property
    def fs(self) -> fsspec.AbstractFileSystem:
        """The fsspec file system that the store is on."""
        return filesystem_of(self.location) if "://" in self.location else _DISK

    @property
    def is_local(self) -> bool:
        """Whether the store is on a disk of this machine, or on one that is mounted here."""
        return isinstance(self.fs, LocalFileSystem)

    def url(self, path: str) -> str:
        """Return the full path or URL of a file in the store."""
        return f"{self.location}/{path}"

    def exists(self, path: str) -> bool:
        """Tell whether a file or folder exists. Unlike fsspec's method, this raises disk errors."""
        try:
            self.fs.info(self.url(path))
        except (FileNotFoundError, NotADirectoryError):
            return False
        return True

    def children(self, folder: str) -> list[str]:
        """List a folder's names in order, without hidden ones. A missing folder is empty."""
        try:
            paths = self.fs.ls(self.url(folder), detail=False)
        except FileNotFoundError:
            return []
        # Some tools mark a folder in a bucket by an object with the folder's name and a slash.
        names = (path.rpartition("/")[2] for path in paths)
        return sorted(name for name in names if name and not name.startswith("."))

    def tags(self, folder: str) -> dict[str, str | None]:
        """List a folder, with the tag by which an object store tells each file's versions apart."""
        try:
            listing = self.fs.ls(self.url(folder), detail=True)
        except FileNotFoundError:
            return {}
        return {own["name"].rpartition("/")[2]: own.get("ETag", own.get("etag")) for own in listing}

    def remove(self, path: str) -> None:
        """Remove a file or a folder, if it is there."""
        with suppress(FileNotFoundError, NotADirectoryError):
            if self.is_local:
                retry_while_in_use(self.fs.rm, self.url(path), recursive=True)
            elif found := self.fs.find(self.url(path)):
                self.fs.rm(found)

    def read_checked(self, path: str) -> bytes:
        """Read a file's bytes, and verify the checksum in them."""
        try:
            data = bytes(retry_while_in_use(self.fs.cat_file, self.url(path)))
        except FileNotFoundError:
            raise Damaged(self, path, "it is missing") from None
        except OSError as error:
            error.filename = error.filename or (self.url(path) if error.errno else None)
            raise
        if not checksums.is_intact(data):
            raise Damaged(self, path, "it fails its checksum")
        return data

    def write_bytes(self, path: str, data: bytes) -> None:
        """Write a file that readers see whole or not at all."""
        if not self.is_local:
            self.fs.pipe_file(self.url(path), data)
            return
        target = Path(self.fs._strip_protocol(self.url(path)))
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
        permissions = Permissions.of_store(Path(self.fs._strip_protocol(self.url(MANIFEST))))
        permissions.make_folder(target.parent)
        try:
            permissions.write_file(draft, data)
            sync_file(draft)
            rename(draft, target)
        except OSError as error:
            draft.unlink(missing_ok=True)
            raise OSError(error.errno, error.strerror, str(target)) from None

    def read_json(self, path: str) -> Any:
        """Read a JSON file, and verify its checksum."""
        data = self.read_checked(path)
        try:
            return json.loads(data)
        except ValueError as error:
            raise Damaged(self, path, str(error)) from None

    def write_json(
        self, path: str, value: Mapping[str, Any], *, within: str = "", indent: int | None = None
    ) -> None:
        """Write a JSON object atomically, with an added field `checksum`.

        If `within` names a nested object, the field goes into that one.
        """
        rest = {name: item for name, item in value.items() if name != within}
        blank = {"checksum": checksums.BLANK}
        whole = rest | ({within: value[within] | blank} if within else blank)
        text = json.dumps(whole, ensure_ascii=False, indent=indent)
        self.write_bytes(path, checksums.with_checksum(text.encode()))

    def read_table(self, path: str) -> pa.Table:
        """Read a Parquet file, and verify its checksum."""
        data = self.read_checked(path)
        try:
            return from_parquet(data)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise Damaged(self, path, str(error)) from None

    def write_table(self, path: str, table: pa.Table) -> None:
        """Write a table atomically, as a Parquet file with a checksum."""
        self.write_bytes(path, to_parquet(table))

    def manifest(self) -> Manifest:
        """Read the current manifest. A store that does not exist yet has an empty one."""
        return changes.unless_changed(self, MANIFEST, MANIFEST, self._read_manifest)

    def _read_manifest(self) -> Manifest:
        if not self.exists(MANIFEST) and not self.children(""):
            return Manifest()
        stored = self.read_json(MANIFEST)
        found = stored.get("format") if isinstance(stored, dict) else None
        if not isinstance(found, int):
            raise Damaged(self, MANIFEST, "it names no format")
        if found > FORMAT:
            raise StoreError(
                f"the store {self.location} has format {found}, but this annotate-dask reads "
                f"formats up to {FORMAT}: upgrade annotate-dask"
            )
        if found < FORMAT:
            from annotate_storage.migrations.manifests import read_manifest

            return read_manifest(self, stored)
        return Manifest.model_validate(stored)

    def publish(self, manifest: Manifest) -> Manifest:
        """Make `manifest` the current one, and return it as it was stored, in today's format.

        All the records that it names must be complete.
        """
        if manifest.is_outdated:
            from annotate_storage.migrations.manifests import prepare_upgrade

            prepare_upgrade(self)
        replaced = (
            [Publication(**dict(old := self.manifest())), *old.earlier]
            if self.exists(MANIFEST)
            else []
        )
        earlier = replaced[:EARLIER_PUBLICATIONS]
        manifest = manifest.model_copy(
            update={"format": FORMAT, "id": manifest.id or new_id(), "earlier": earlier}
        )
        self.write_json(MANIFEST, manifest.model_dump(mode="json"), indent=2)
        return manifest
