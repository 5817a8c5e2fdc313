"""The interface by which a stage runs its tasks, and its implementation in this process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from annotate_dask.cluster.cache import clear_cache
from annotate_dask.cluster.memory import return_freed_memory
from annotate_dask.cluster.progress import Progress
from annotate_dask.numerics.sharded import Sharded

T = TypeVar("T")
S = TypeVar("S", bound=Sized)


@dataclass(frozen=True)
class Headed(Generic[T, S]):
    """A part for `Cluster.stream` that pairs some `rows` with a `head` that applies to them all.

    The head is typically the record to which the task will write the rows.
    """

    head: T
    rows: S

    def __len__(self) -> int:
        return len(self.rows)


class LazyParts(Generic[T]):
    """Parts for `Cluster.stream` that are made only when their task is due, to save memory.

    `make` turns one of the `plans` into its part, and `size` gives the number of its items.
    """

    def __init__(
        self, plans: Sequence[Any], make: Callable[[Any], T], size: Callable[[Any], int]
    ) -> None:
        self._plans, self._make, self.n_items = plans, make, sum(map(size, plans))

    @staticmethod
    def of_rows(
        plans: Sequence[tuple[T, Any]], take: Callable[[Any], S]
    ) -> LazyParts[Headed[T, S]]:
        """Make `Headed` parts from plans that each have a head and the row numbers to `take`."""
        return LazyParts(plans, lambda own: Headed(own[0], take(own[1])), lambda own: len(own[1]))

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._plans)


Parts = Sequence[Any] | LazyParts[Any]


def n_items(parts: Parts) -> int:
    """Return the number of items in all parts together."""
    return parts.n_items if isinstance(parts, LazyParts) else sum(map(len, parts))


class Cluster:
    """Runs a stage's tasks in this process, one after another.

    The subclass `DaskCluster` runs them on workers. A "part" is the input of one task, and a "slot"
    is a thread that can run one task at a time.
    """

    dashboard: str | None = None

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()

    @property
    def n_slots(self) -> int:
        """The number of tasks that can run at once."""
        return 1

    def catch_up(self) -> None:
        """Wait for all tasks that have been submitted, and raise their errors."""

    def release_memory(self) -> None:
        """Return freed memory to the system, so that it does not add to the next stage's peak."""
        return_freed_memory()

    def empty_caches(self) -> None:
        """Drop the records that were cached, before a step that needs the memory."""
        clear_cache()

    def spread(self, parts: Sequence[T]) -> Sharded[T]:
        """Hand small `parts` to the workers, which keep them and what is made from them."""
        return Sharded(parts)

    def stream(
        self, name: str, function: Callable[..., T], parts: Parts, *args: Any
    ) -> Iterator[T]:
        """Yield ``function(part, *args)`` for each of the sized `parts`, as its task finishes."""
        started, done, total = time.monotonic(), 0, n_items(parts)
        for part in parts:
            result = function(part, *args)
            done += len(part)
            self.progress.update(name, done, total, time.monotonic() - started)
            yield result

    def each(self, name: str, function: Callable[..., Any], parts: Parts, *args: Any) -> None:
        """Run ``function(part, *args)`` for each part, and discard the results."""
        for _ in self.stream(name, function, parts, *args):
            pass

    def cut(self, length: int, most: int) -> list[slice]:
        """Cut `length` items into even slices of at most `most`, enough to fill every slot."""
        slots = self.n_slots
        n = min(length, -(-length // (most * slots)) * slots)
        return [slice(i * length // n, (i + 1) * length // n) for i in range(n)]

    def parts(self, length: int, most: int, make: Callable[[slice], T]) -> LazyParts[T]:
        """Return parts for `stream`, which `make` builds from the slices of `cut`."""
        return LazyParts(self.cut(length, most), make, lambda rows: rows.stop - rows.start)
