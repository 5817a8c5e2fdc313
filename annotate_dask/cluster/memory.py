"""When memory is freed, and goes back to the system. Of the mallocs, only glibc's can be told."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def keep_freed_memory() -> None:
    """Dask has malloc hand back every freed array.

    Faulting those pages in again, for each picture, nearly doubles the time of describing.
    """
    if _GLIBC:
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, 128 << 20)
        _GLIBC.mallopt(_M_TOP_PAD, 64 << 20)
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


@contextmanager
def mmap_large_arrays() -> Iterator[None]:
    """Each is then returned when it is freed. In the heap, they would leave holes that stay."""
    if _GLIBC:
        _GLIBC.mallopt(_M_MMAP_THRESHOLD, 256 << 10)
    try:
        yield
    finally:
        if _GLIBC:
            _GLIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)


def collect_garbage_seldom() -> None:
    """The collector would walk a source's many rows again and again."""
    gc.set_threshold(20_000)


@contextmanager
def many_small_objects() -> Iterator[None]:
    """`collect_garbage_seldom`, in a process that may be the user's."""
    before = gc.get_threshold()
    collect_garbage_seldom()
    try:
        yield
    finally:
        gc.set_threshold(*before)


def return_freed_memory() -> None:
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
