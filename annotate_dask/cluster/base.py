"""The interface by which a stage runs its tasks, and its implementation in this process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from annotate_dask.cluster.cache import clear_cache
from annotate_dask.cluster.memory import return_freed_memory
from annotate_dask.cluster.progress import Progress
from annotate_dask.cluster.ticks import counting
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.silence import GaveUp, Wait

T = TypeVar("T")
S = TypeVar("S", bound=Sized)

#: For a cluster that may grow, work is cut for at least this many slots, as long as that makes a
#: task at most `FINEST_CUT` times smaller than usual.
SLOTS_TO_EXPECT, FINEST_CUT = 32, 4


class TasksLost(GaveUp):
    """A change in the cluster has cost a stage its tasks. The stage may succeed if repeated."""


@dataclass(frozen=True)
class Headed(Generic[T, S]):
    """The input of one task of `Cluster.stream`: some `rows`, and a `head` that they all share.

    The head is typically the store record to which the task will write the rows.
    """

    head: T
    rows: S

    def __len__(self) -> int:
        return len(self.rows)


class LazyParts(Generic[T]):
    """Task inputs for `Cluster.stream`, each made only when its task is due, to save memory.

    `make` turns one of the `plans` into a task's input, and `size` counts that input's items.
    """

    def __init__(
        self, plans: Sequence[Any], make: Callable[[Any], T], size: Callable[[Any], int]
    ) -> None:
        self._plans, self._make, self.n_items = plans, make, sum(map(size, plans))

    @staticmethod
    def of_rows(
        plans: Sequence[tuple[T, Any]], take: Callable[[Any], S]
    ) -> LazyParts[Headed[T, S]]:
        """Make task inputs from `plans`, which pair a head with the row numbers to `take`."""
        return LazyParts(plans, lambda own: Headed(own[0], take(own[1])), lambda own: len(own[1]))

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._plans)


Parts = Sequence[Any] | LazyParts[Any]


def n_items(parts: Parts) -> int:
    """Return the total number of items in `parts`, each of which is one task's input."""
    return parts.n_items if isinstance(parts, LazyParts) else sum(map(len, parts))


class Cluster:
    """Runs a stage's tasks in this process, one after another.

    The subclass `DaskCluster` runs them on workers. A "part" is the input of one task, and a "slot"
    is a thread that can run one task at a time.
    """

    dashboard: str | None = None
    #: Whether workers may join later, as on a cluster that the command has not started itself.
    may_grow = False

    def __init__(self, progress: Progress | None = None) -> None:
        self.progress = progress or Progress()
        #: The workers that should get the tasks without a home, if not all workers are alike.
        self.preferred_workers: Sequence[str] = ()

    @property
    def n_slots(self) -> int:
        """The number of tasks that can run at once."""
        return 1

    def waits(self) -> list[Wait]:
        """Return what the tasks are waiting for. Another thread may call this."""
        return []

    def catch_up(self) -> None:
        """Wait for all tasks that have been submitted, and raise their errors."""

    def everywhere(self, function: Callable[[], Any]) -> None:
        """Call a function in this process, and once on each worker, when all tasks have ended."""
        function()

    def release_memory(self) -> None:
        """Return freed memory to the system, so that it does not add to the next stage's peak."""
        self.everywhere(return_freed_memory)

    def empty_caches(self) -> None:
        """Drop the store records that tasks have cached, before a step that needs the memory."""
        self.everywhere(clear_cache)

    def spread(self, parts: Sequence[T]) -> Sharded[T]:
        """Turn small task inputs into a collection to map over, which any workers will hold."""
        return Sharded(parts)

    def stream(
        self, name: str, function: Callable[..., T], parts: Parts, *args: Any
    ) -> Iterator[T]:
        """Yield ``function(part, *args)`` for each of the sized `parts`, as its task finishes.

        A slow `function` passes its results through `ticks.counted`, to report each as it comes.
        """
        started, done, total = time.monotonic(), 0, n_items(parts)

        def report(n_more: int) -> None:
            # The last item counts only once its task has ended.
            n = min(done + n_more, total - 1) if n_more else done
            self.progress.update(name, n, total, time.monotonic() - started)

        for part in parts:
            with counting(report):
                result = function(part, *args)
            done += len(part)
            report(0)
            yield result

    def each(self, name: str, function: Callable[..., Any], parts: Parts, *args: Any) -> None:
        """Run ``function(part, *args)`` for each part, and discard the results."""
        for _ in self.stream(name, function, parts, *args):
            pass

    def cut(self, length: int, most: int) -> list[slice]:
        """Cut `length` items into even slices of at most `most`, enough for every thread.

        If workers may yet join, there are enough for them too, unless the slices would be tiny.
        """
        slots = self.n_slots
        if self.may_grow:
            slots = max(slots, min(SLOTS_TO_EXPECT, length // max(most // FINEST_CUT, 1)))
        n = min(length, -(-length // (most * slots)) * slots)
        return [slice(i * length // n, (i + 1) * length // n) for i in range(n)]

    def parts(self, length: int, most: int, make: Callable[[slice], T]) -> LazyParts[T]:
        """Split `length` items into task inputs, which `make` builds from the slices of `cut`."""
        return LazyParts(self.cut(length, most), make, lambda rows: rows.stop - rows.start)
