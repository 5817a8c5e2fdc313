"""Map and reduce on Dask workers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, islice, starmap
from pickle import PickleBuffer
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Client, Future, as_completed
from toolz import groupby, partition_all

from annotate_dask.cluster.base import Cluster, Parts, n_items
from annotate_dask.cluster.cache import forget_all
from annotate_dask.cluster.memory import return_freed_memory
from annotate_dask.cluster.progress import Progress
from annotate_dask.numerics.sharded import Part, Sharded, add

T = TypeVar("T")
# A worker's address, and the number of one of its threads.
Slot = tuple[str, int]

FAN_IN = 8
SHARE_OVER_BYTES = 1 << 20
SHARE_AMONG_OVER = 2
TASKS_AHEAD_PER_SLOT = 3
#: A task's inputs must all be in memory, so one that adds up parts takes only so many.
PARTS_PER_SUM = 16


class DaskCluster(Cluster):
    def __init__(self, client: Client, progress: Progress | None = None) -> None:
        super().__init__(progress)
        self.client = client
        self.dashboard = client.dashboard_link

    @property
    def n_slots(self) -> int:
        return max(1, sum(self.client.nthreads().values()))

    def release_memory(self) -> None:
        super().release_memory()
        self.client.run(return_freed_memory, on_error="ignore")

    def empty_caches(self) -> None:
        super().empty_caches()
        self.client.run(forget_all, on_error="ignore")

    def spread(self, parts: Sequence[T]) -> Sharded[T]:
        # Made by tasks, not scattered: Dask can then make them again when a worker dies.
        homes = self.homes(len(parts))
        futures = [
            self.submit("hand-out", _Call(_itself, (part,)), home=home)
            for part, home in zip(parts, homes, strict=True)
        ]
        return _OnWorkers(futures, self, homes)

    def stream(
        self, name: str, function: Callable[..., T], parts: Parts, *args: Any
    ) -> Iterator[T]:
        # A few tasks at a time, so that finished results never pile up on the workers.
        waiting = iter(parts)
        sizes: dict[Future, int] = {}
        running = as_completed(loop=self.client.loop)
        started, done, total = time.monotonic(), 0, n_items(parts)

        def top_up() -> None:
            for part in islice(waiting, max(0, TASKS_AHEAD_PER_SLOT * self.n_slots - len(sizes))):
                future = self.submit(name, _Call(function, (part, *args)))
                sizes[future] = len(part)
                running.add(future)

        self.progress.update(name, 0, total, 0)
        top_up()
        for future in running:
            done += sizes.pop(future)
            top_up()
            self.progress.update(name, done, total, time.monotonic() - started)
            yield future.result()

    def homes(self, n_parts: int) -> list[Slot | None]:
        """A slot for each part. Left alone, Dask would draw them all to where the first is."""
        slots = sorted(
            (worker, i) for worker, n in self.client.nthreads().items() for i in range(n)
        )
        return [slots[i % len(slots)] if slots else None for i in range(n_parts)]

    def submit(self, name: str, call: _Call, *inputs: Future, home: Slot | None = None) -> Future:
        placing = {"workers": [home[0]], "allow_other_workers": True} if home else {}
        return self.client.submit(call, *inputs, key=f"{name}-{uuid4().hex}", **placing)

    def wait(self, name: str, futures: list[Future]) -> None:
        started = time.monotonic()
        for done, future in enumerate(as_completed(futures, loop=self.client.loop), start=1):
            if future.status == "error":
                future.result()
            self.progress.update(name, done, len(futures), time.monotonic() - started)


class _Input:
    """Stands in `_Call.args` for the next result of another task."""


# Dask takes the repr of each task's function, which would print all the arguments.
@dataclass(frozen=True, repr=False)
class _Call:
    """A function with its arguments, wrapped so that Dask does not search them for tasks."""

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __call__(self, *inputs: Any) -> Any:
        given = iter(inputs)
        return self.function(*(next(given) if arg is _Input else arg for arg in self.args))


def _itself(part: T) -> T:
    return part


def _pickled_bytes(call: _Call) -> int:
    buffers: list[PickleBuffer] = []
    rest = cloudpickle.dumps(call, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


def _add_up(call: _Call, n_sums: int, n_inputs: int, *inputs: Any) -> Any:
    """Some sums, plus that of `call` over several parts, whose inputs follow one another."""
    results = starmap(call, partition_all(n_inputs, inputs[n_sums:]))
    return reduce(add, chain(inputs[:n_sums], results))


def _with_all(function: Callable[..., T], variant: Any, *parts: Any) -> T:
    return function(parts, variant)


class _OnWorkers(Sharded[Part]):
    """The parts are futures."""

    def __init__(self, parts: list[Any], cluster: DaskCluster, homes: list[Slot | None]) -> None:
        super().__init__(parts)
        self._cluster, self._homes = cluster, homes

    def map(self, name: str, function: Callable[..., T], *args: Any) -> _OnWorkers[T]:
        mapped = self._submit(name, function, args, [[i] for i in range(len(self))])
        # Waiting makes errors and time count for the stage that caused them.
        self._cluster.wait(name, mapped)
        return _OnWorkers(mapped, self._cluster, self._homes)

    def total(self, name: str, function: Callable[..., T], *args: Any) -> _OnWorkers[T]:
        return _OnWorkers(self._tree(name, function, args, 1), self._cluster, self._homes[:1])

    def beside(self, name: str, function: Callable[..., T], *args: Any) -> _OnWorkers[T]:
        made = self._cluster.submit(name, _Call(function, args), home=self._homes[0])
        return _OnWorkers([made], self._cluster, self._homes[:1])

    def with_all(self, name: str, function: Callable[..., T], variants: Iterable[Any]) -> list[T]:
        calls = [_Call(_with_all, (function, v, *[_Input] * len(self))) for v in variants]
        homes = self._cluster.homes(len(calls))
        futures = [
            self._cluster.submit(name, call, *self._parts, home=home)
            for call, home in zip(calls, homes, strict=True)
        ]
        self._cluster.wait(name, futures)
        return list(self._cluster.client.gather(futures))

    def sum(self, name: str, function: Callable[..., T], *args: Any) -> T:
        return add(*self._cluster.client.gather(self._tree(name, function, args, FAN_IN)))

    def gather(self) -> list[Part]:
        return list(self._cluster.client.gather(self._parts))

    def _tree(
        self, name: str, function: Callable[..., Any], args: Sequence[Any], most: int
    ) -> list[Future]:
        """Up to `most` partial sums. A chain of tasks adds up all of a slot's parts."""
        by_slot = groupby(self._homes.__getitem__, range(len(self)))
        level = self._submit(name, function, args, list(by_slot.values()))
        if len(level) <= FAN_IN:
            self._cluster.wait(name, level)
        while len(level) > most:
            level = [
                self._cluster.submit(f"{name}-sum", _Call(add, (_Input,) * len(group)), *group)
                for group in partition_all(FAN_IN, level)
            ]
        return level

    def _submit(
        self, name: str, function: Callable[..., Any], args: Sequence[Any], groups: list[list[int]]
    ) -> list[Future]:
        """The last task for each group of parts."""
        inputs = [self, *(arg for arg in args if isinstance(arg, Sharded))]
        call = _Call(function, (_Input, *(_Input if isinstance(a, Sharded) else a for a in args)))
        shared, n_tasks = [], sum(-(-len(group) // PARTS_PER_SUM) for group in groups)
        if n_tasks > SHARE_AMONG_OVER and _pickled_bytes(call) > SHARE_OVER_BYTES:
            # Otherwise the scheduler would hold one copy of the arguments for every task.
            shared = [self._cluster.submit("parameters", _Call(_itself, (call,)))]
        futures = []
        for group in groups:
            so_far: list[Future] = []
            for some in partition_all(PARTS_PER_SUM, group):
                given = [*so_far, *(data._part(i) for i in some for data in inputs)]
                own = (_Input if shared else call, len(so_far), len(inputs), *[_Input] * len(given))
                task, home = _Call(_add_up, own), self._homes[group[0]]
                so_far = [self._cluster.submit(name, task, *shared, *given, home=home)]
            futures += so_far
        return futures
