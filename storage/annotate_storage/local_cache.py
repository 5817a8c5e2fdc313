"""Copies of what is slow to fetch or to make, on this machine's disk, for their user alone.

A cache is never needed for a right result. Whatever goes wrong with it counts as a miss.
"""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
import sys
import threading
import time
import zlib
from contextlib import suppress
from pathlib import Path

import platformdirs

#: The environment variable that names the folder of all caches.
VARIABLE = "ANNOTATE_CACHE_DIR"
#: A cache takes at most this share of the disk space that would be free without it.
MOST_OF_FREE_SPACE = 0.25
#: Other processes fill a cache too, so each measures it again after adding this share of its size.
_MEASURED_EVERY = 1 / 32


def cache_folder(name: str) -> Path:
    """Return the folder of the cache `name`, which is made if need be and is closed to others.

    Raises `OSError` if there can be no such folder.
    """
    (folder := _location(name)).mkdir(mode=0o700, parents=True, exist_ok=True)
    if sys.platform != "win32":
        if (found := folder.lstat()).st_uid != os.geteuid():
            raise PermissionError(f"{folder} belongs to another user")
        if found.st_mode & 0o077:
            folder.chmod(0o700)
    return folder


class LocalCache:
    """A folder of checksummed copies, each under a text key, of at most `most_bytes` in all.

    A full cache drops the copies that were used longest ago, but none that was used within the last
    `seconds_held`. It takes no new copy if that makes too little room.
    """

    def __init__(self, name: str, most_bytes: int, seconds_held: float = 0) -> None:
        self._name, self._most_bytes, self._seconds_held = name, most_bytes, seconds_held
        self._lock, self._unmeasured_bytes, self._has_room = threading.Lock(), 0, False

    def get(self, key: str) -> bytes | None:
        """Return the copy under `key`, or None if there is none that is intact."""
        with suppress(OSError), (path := self._path(key)).open("rb", buffering=0) as file:
            checksum, data = file.read(4), file.readall()
            if checksum == _checksum(data):
                os.utime(path)
                return data
        return None

    def has(self, key: str) -> bool:
        """Tell whether there is a copy under `key`, without checking it or changing anything."""
        return os.path.exists(_location(self._name) / _file_name(key))

    def put(self, key: str, data: bytes) -> bool:
        """Keep `data` under `key` if there is room, and return whether there was."""
        self.remove(key)
        with suppress(OSError):
            if not self._make_room(len(data)):
                return False
            draft = (path := self._path(key)).with_suffix(f".{secrets.token_hex(4)}")
            try:
                with draft.open("xb") as file:
                    file.writelines((_checksum(data), data))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            return True
        return False

    def remove(self, key: str) -> None:
        """Delete the copy under `key`, if there is one."""
        with suppress(OSError):
            self._path(key).unlink()

    def clear(self, unused_for_seconds: float = 0) -> None:
        """Delete all copies, or those that have not been used for some time."""
        with suppress(OSError):
            for used, _, path in _copies(_location(self._name)):
                if not unused_for_seconds or time.time() - used > unused_for_seconds:
                    path.unlink(missing_ok=True)
        self._unmeasured_bytes = 0

    def _path(self, key: str) -> Path:
        return cache_folder(self._name) / _file_name(key)

    def _make_room(self, n_bytes: int) -> bool:
        with self._lock:
            self._unmeasured_bytes -= n_bytes
            if self._unmeasured_bytes >= 0:
                return self._has_room
            copies = _copies(folder := cache_folder(self._name))
            total = sum(size for _, size, _ in copies)
            free = shutil.disk_usage(folder).free + total
            most = min(self._most_bytes, int(MOST_OF_FREE_SPACE * free))
            ahead = int(most * _MEASURED_EVERY)
            if (allowed := most - ahead - n_bytes) < 0:
                return False
            for used, size, path in sorted(copies):
                if total <= allowed or time.time() - used < self._seconds_held:
                    break
                path.unlink(missing_ok=True)
                total -= size
            self._unmeasured_bytes, self._has_room = ahead, total <= allowed
            return self._has_room


def _file_name(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def _location(name: str) -> Path:
    root = os.environ.get(VARIABLE) or platformdirs.user_cache_dir("annotate-dask", appauthor=False)
    return Path(root) / name


def _copies(folder: Path) -> list[tuple[float, int, Path]]:
    """List the time of the last use, the size and the path of each file in a cache."""
    copies = []
    for path in folder.iterdir():
        with suppress(FileNotFoundError):
            copies.append(((found := path.stat()).st_mtime, found.st_size, path))
    return copies


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
