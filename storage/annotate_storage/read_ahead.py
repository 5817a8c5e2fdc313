"""Reading many small records side by side, since on an object store each read is mostly waiting."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from toolz import partition_all

from annotate_storage.store import Store

T = TypeVar("T")
READS_AT_ONCE = 16


def read_each(store: Store, read: Callable[[str], T], names: Iterable[str]) -> Iterator[T]:
    """Yield ``read(name)`` for each of the `names`, in order."""
    if store.is_local:
        yield from map(read, names)
        return
    with ThreadPoolExecutor(READS_AT_ONCE) as threads:
        for some in partition_all(4 * READS_AT_ONCE, names):
            yield from threads.map(read, some)
