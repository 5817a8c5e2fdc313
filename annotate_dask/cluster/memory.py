"""Tuning when freed memory goes back to the system, and how often garbage is collected.

Only glibc's malloc can be tuned. With any other allocator, those settings are skipped.
"""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from annotate_storage.long_columns import page_out

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -2, -3, -8
#: `Tidier` returns freed memory whenever the process has grown by this much.
TIDY_AFTER_BYTES = 96 << 20


def keep_freed_memory() -> None:
    """Have malloc keep freed memory for reuse, instead of returning it to the system at once.

    Dask's default returns every freed array. Faulting those pages in again for each picture nearly
    doubles the time that computing descriptors takes.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        _GLIBC.mallopt(_M_TOP_PAD, 64 << 20)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


@contextmanager
def mmap_large_arrays() -> Iterator[None]:
    """Within this context, have malloc map each array of over 256 KiB separately.

    Such an array returns to the system when it is freed. On the heap it would leave a lasting hole.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 256 << 10)
    try:
        yield
    finally:
        if _GLIBC:
            _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def collect_garbage_seldom() -> None:
    """Run the garbage collector less often, so that it does not keep walking a source's rows."""
    gc.set_threshold(20_000)


@contextmanager
def many_small_objects() -> Iterator[None]:
    """Collect garbage less often within this context, and then restore the process's setting."""
    before = gc.get_threshold()
    collect_garbage_seldom()
    try:
        yield
    finally:
        gc.set_threshold(*before)


def return_freed_memory() -> None:
    """Return the memory that Arrow, malloc and large tables hold unused to the operating system."""
    page_out()
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)


class Tidier:
    """Keeps a long-lived process small, if it is called now and then. Most calls do nothing."""

    def __init__(self) -> None:
        import psutil

        self._process, self._tidy_size = psutil.Process(), 0
        if _GLIBC:
            # With one heap for all threads and for Arrow, a request reuses the last one's memory.
            keep_freed_memory()
            _GLIBC.mallopt(_M_ARENA_MAX, 1)
            pa.set_memory_pool(pa.system_memory_pool())

    def __call__(self) -> None:
        if self._size() > self._tidy_size + TIDY_AFTER_BYTES:
            return_freed_memory()
            self._tidy_size = self._size()

    def _size(self) -> int:
        """The memory in use, without pages of files, which the system can take back by itself."""
        used = self._process.memory_info()
        return int(used.rss - getattr(used, "shared", 0))
