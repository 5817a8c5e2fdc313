"""A cache of the records that a process has loaded, which lasts from one task to the next.

Stored records never change, so nothing in the cache can go stale.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached
from cachetools.keys import hashkey

F = TypeVar("F", bound=Callable[..., Any])

#: The size of the cache, in each process.
BUDGET_BYTES = 320 << 20
#: The size that is assumed for objects without `nbytes`, such as models and feature sets.
ASSUMED_BYTES = 32 << 20

_cache: LRUCache[Any, Any] = LRUCache(
    BUDGET_BYTES, getsizeof=lambda value: min(getattr(value, "nbytes", ASSUMED_BYTES), BUDGET_BYTES)
)
_lock = threading.Lock()


def cached_in_process(load: F) -> F:
    """Decorate a loader so that its latest results stay in the process's shared cache.

    The loader must take only positional arguments that can be hashed.
    """
    return cast(F, cached(_cache, key=lambda *args: hashkey(load, *args), lock=_lock)(load))


def clear_cache() -> None:
    """Drop all cached results of this process."""
    with _lock:
        _cache.clear()
