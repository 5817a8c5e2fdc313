"""What a worker keeps between tasks. Records never change, so nothing here can go stale."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast

from cachetools import LRUCache, cached
from cachetools.keys import hashkey

F = TypeVar("F", bound=Callable[..., Any])

BUDGET_BYTES = 320 << 20
# Charged for objects that do not know their size: models and feature sets.
ASSUMED_BYTES = 32 << 20

_cache: LRUCache[Any, Any] = LRUCache(
    BUDGET_BYTES, getsizeof=lambda value: min(getattr(value, "nbytes", ASSUMED_BYTES), BUDGET_BYTES)
)
_lock = threading.Lock()


def kept(load: F) -> F:
    """Remember a loader's latest results, within one budget for the whole process."""
    return cast(F, cached(_cache, key=lambda *args: hashkey(load, *args), lock=_lock)(load))


def clear_cache() -> None:
    with _lock:
        _cache.clear()
