"""Keeping the networks of a remote store on this machine, so that each is downloaded only once.

A copy is filed under its object's url and tag, so one that has been replaced is never used.
"""

from __future__ import annotations

import posixpath
import re
from typing import Any

from fsspec import AbstractFileSystem

from annotate_storage.local_cache import LocalCache
from annotate_storage.store import Store

MOST_BYTES = 4 * 10**9
#: The records of a feature set and of its text encoder. They hold no photos and no keywords.
_NETWORK = re.compile(r"features/[^/]+(/text)?")
_copies = LocalCache("networks", MOST_BYTES)


def is_kept(store: Store, record: str) -> bool:
    """Tell whether the arrays of the record at this path are kept on this machine."""
    return bool(_NETWORK.fullmatch(record)) and not store.is_local


class KeptFiles(AbstractFileSystem):
    """The files in one `folder` of a store, as a file system that fetches each only once."""

    cachable = False

    def __init__(self, store: Store, folder: str) -> None:
        super().__init__()
        self._store, self._folder, self.tags = store, folder, store.tags(folder)

    def cat_file(self, path: str, *_: Any, **__: Any) -> bytes:
        name = posixpath.basename(path)
        url, tag = self._url(name), self.tags.get(name)
        if not tag or (data := _copies.get(f"{url} {tag}")) is None:
            data = bytes(self._store.fs.cat_file(url))
            if tag:
                _copies.put(f"{url} {tag}", data)
        return data

    def forget(self) -> None:
        """Delete the copies of the folder's files."""
        for name, tag in self.tags.items():
            _copies.remove(f"{self._url(name)} {tag}")

    def _url(self, name: str) -> str:
        return self._store.url(f"{self._folder}/{name}")
