"""Keeping new remote photos on this machine from the scan until they are described.

Both stages need a photo's bytes, which would otherwise be fetched twice. A copy is deleted when it
is used, or at the end of the command. Without a copy, the photo is simply fetched again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from annotate_dask.io import files
from annotate_dask.io.members import member_at
from annotate_storage.local_cache import LocalCache

MOST_BYTES = 32 * 10**9
#: What a killed run has left is deleted once it has not been used for this long.
LEFT_OVER_AFTER_SECONDS = 12 * 3600

_copies = LocalCache("photos", MOST_BYTES, LEFT_OVER_AFTER_SECONDS)
#: The urls of the copies that this process has made.
_made_here: set[str] = set()
_is_wanted = ContextVar("copies_are_wanted", default=True)


@contextmanager
def keeping_no_copies() -> Iterator[None]:
    """Within this context, a scan keeps no photos, because none are going to be described."""
    token = _is_wanted.set(False)
    try:
        yield
    finally:
        _is_wanted.reset(token)


def keep_copy(url: str, data: bytes) -> None:
    """Keep a photo's bytes, if they came from a server and there is room."""
    if _is_wanted.get() and _is_copied(url) and _copies.put(url, data):
        _made_here.add(url)


def copy_of(url: str, *, is_last_use: bool = False) -> bytes | None:
    """Return the bytes that a scan on this machine has read from `url`, if they were kept."""
    if not _is_copied(url):
        return None
    data = _copies.get(url)
    if is_last_use:
        _copies.remove(url)
    return data


def discard_copies() -> None:
    """Delete the copies that this process has made, and those that killed runs have left."""
    while _made_here:
        _copies.remove(_made_here.pop())
    _copies.clear(LEFT_OVER_AFTER_SECONDS)


def erase_copies() -> None:
    """Delete all of this user's copies on this machine."""
    _copies.clear()


def _is_copied(url: str) -> bool:
    return files.is_remote(files.to_path(url)) and not member_at(url)
