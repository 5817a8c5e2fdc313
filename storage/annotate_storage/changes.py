"""Finding out with a single request whether anything in an object store has changed.

Two small files at a store's root witness every change that readers care about: the manifest, and
`ANSWERED`, which is written anew after each change to people's answers. One listing of the root
shows the tags of both. While a tag stays the same, so does all that was read under it.
"""

from __future__ import annotations

import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from annotate_storage.store import Store

T = TypeVar("T")

ANSWERED = "answered.json"
#: A writer may be killed between its answers and their witness, so none is trusted for longer.
TRUSTED_SECONDS = 600


class _Found(NamedTuple):
    """A `value` whose reading began at `time`, when its witness had this `tag`."""

    time: float
    value: Any
    tag: str | None = None


#: Within `one_look`, the earliest time from which a listing will do.
_since: ContextVar[float | None] = ContextVar("since", default=None)
_found: dict[tuple[Store, str], _Found] = {}
#: When this process last changed each store's answers.
_answered_at: dict[Store, float] = {}


@contextmanager
def one_look(seconds_old: float = 0) -> Iterator[None]:
    """Within this block, look only once for others' changes, or not at all if that was just done.

    This process's own answers are always seen at once.
    """
    outer = _since.get()
    token = _since.set(time.perf_counter() - seconds_old if outer is None else outer)
    try:
        yield
    finally:
        _since.reset(token)


def unless_changed(store: Store, witness: str, name: str, read: Callable[[], T]) -> T:
    """Call `read`, or within `one_look` reuse its last result while `witness` is unchanged.

    `name` tells apart the things that are read.
    """
    if (since := _since.get()) is None or store.is_local:
        return read()
    since = max(since, _answered_at.get(store, -math.inf))
    tag = _reuse(store, "", since, lambda: store.tags("")).get(witness, "missing")
    if tag is None:
        return read()
    trusted = time.perf_counter() - TRUSTED_SECONDS
    if witness == ANSWERED:
        trusted = max(trusted, _answered_at.get(store, -math.inf))
    return _reuse(store, name, trusted, read, tag)


def note_answers(store: Store) -> None:
    """Let the readers of an object store know that people's answers have just changed."""
    if not store.is_local:
        with suppress(Exception):  # The answers are stored, and must not be reported as lost.
            store.write_json(ANSWERED, {"token": secrets.token_hex(8)})
        _answered_at[store] = time.perf_counter()


def _reuse(
    store: Store, name: str, since: float, read: Callable[[], T], tag: str | None = None
) -> T:
    found = _found.get((store, name))
    if found is None or found.time < since or found.tag != tag:
        found = _found[store, name] = _Found(time.perf_counter(), read(), tag)
    value: T = found.value
    return value
