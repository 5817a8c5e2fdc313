"""The `Cluster` that runs a stage's tasks on Dask workers, with map and reduce over parts."""

from __future__ import annotations

import time
from bisect import bisect
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from itertools import chain, islice, starmap
from pickle import PickleBuffer
from queue import Empty, SimpleQueue
from typing import Any, TypeVar
from uuid import uuid4

import cloudpickle
from distributed import Future, get_worker
from toolz import groupby, partition_all

from annotate_dask.cluster.base import Cluster, Parts, TasksLost, n_items
from annotate_dask.cluster.checks import with_failed_reads
from annotate_dask.cluster.roster import Roster
from annotate_dask.cluster.ticks import counting
from annotate_dask.numerics.sharded import Part, Sharded, add
from annotate_storage.silence import Wait

T = TypeVar("T")
#: A place where one task can run: a worker's address, and the number of one of its threads.
Slot = tuple[str, int]
#: The preferred slot of some parts, and the numbers of those parts.
_Group = tuple[Slot | None, list[int]]

#: The number of partial sums that one task of a reduction adds up.
FAN_IN = 8
#: Arguments that are larger than this are sent once, and shared by a step's tasks.
SHARE_OVER_BYTES = 1 << 20
#: Arguments are shared only if a step has more tasks than this.
SHARE_AMONG_OVER = 2
#: `stream` keeps this many tasks submitted for each slot.
TASKS_AHEAD_PER_SLOT = 3
#: Dask's adaptive clusters ask for a worker for each 5 seconds of submitted work. So where workers
#: may join, `stream` submits three times as much, but at most this many tasks for each slot.
SECONDS_AHEAD, MOST_AHEAD_PER_SLOT = 15, 48
#: The most parts that one task adds up, since all of a task's inputs must be in memory.
PARTS_PER_SUM = 16
#: A running task reports its count at most this often, and `stream` passes it on as often.
SECONDS_BETWEEN_TICKS = 0.5
#: The topic of Dask's events under which tasks report their counts.
_TICKS = "annotate-dask-ticks"


class DaskCluster(Cluster):
    """Runs a stage's tasks on the Dask workers of a `roster`. `dashboard` is the page's URL."""

    def __init__(self, roster: Roster, dashboard: str, *, may_grow: bool = False) -> None:
        super().__init__(roster.progress)
        self.may_grow = may_grow
        self.roster, self.client = roster, roster.client
        self.dashboard = dashboard
        self._slots: list[Slot] = []
        self._behind: list[tuple[str, list[Future]]] = []
        # How many items each task of a `stream` has finished, by the task's key.
        self._ticks: dict[Hashable, int] = {}
        roster.always(
            partial(self.client.subscribe_topic, _TICKS, partial(_note_tick, self._ticks))
        )

    @property
    def n_slots(self) -> int:
        return max(1, sum(self.roster.threads().values()))

    def waits(self) -> list[Wait]:
        return self.roster.waits()

    def everywhere(self, function: Callable[[], Any]) -> None:
        function()
        # This may come between two stages. One that needs the lost tasks will find out itself.
        with suppress(TasksLost):
            self.catch_up()
            if workers := list(self.roster.threads()):
                self.roster.ask(self.client.run, function, workers=workers, on_error="ignore")

    def spread(self, parts: Sequence[T]) -> Sharded[T]:
        # The parts are made by tasks and not scattered, so that Dask can make them again when a
        # worker dies.
        futures = [
            self.submit("hand-out", _Call(_itself, (part,)), home=home)
            for part, home in zip(parts, self.homes(len(parts)), strict=True)
        ]
        return _OnWorkers(futures, self)

    def stream(
        self, name: str, function: Callable[..., T], parts: Parts, *args: Any
    ) -> Iterator[T]:
        # Only a few tasks are submitted at a time, so that results never pile up on the workers.
        self.catch_up()
        waiting = iter(parts)
        running: dict[Future, Any] = {}
        ended: SimpleQueue[Future] = SimpleQueue()
        started, done, total = time.monotonic(), 0, n_items(parts)
        end_times: list[float] = []

        def start(part: Any) -> None:
            future = self.submit(
                name, _Call(with_failed_reads, (_with_ticks, function, part, *args))
            )
            running[future], self._ticks[future.key] = part, 0
            future.add_done_callback(ended.put)

        def top_up() -> None:
            n_lately = len(end_times) - bisect(end_times, time.monotonic() - SECONDS_AHEAD)
            wanted = TASKS_AHEAD_PER_SLOT * (n_slots := self.n_slots)
            if self.may_grow:
                wanted = min(max(wanted, n_lately), MOST_AHEAD_PER_SLOT * n_slots)
            for part in islice(waiting, max(0, wanted - len(running))):
                start(part)

        def report() -> None:
            # A task's last item counts only once the task has ended.
            under_way = sum(min(self._ticks[f.key], max(len(p) - 1, 0)) for f, p in running.items())
            self.progress.update(name, done + under_way, total, time.monotonic() - started)

        self.progress.update(name, 0, total, 0)
        top_up()
        while running:
            try:
                future = ended.get(timeout=SECONDS_BETWEEN_TICKS)
            except Empty:
                top_up()  # A worker may have joined.
                report()
                continue
            part = running.pop(future)
            del self._ticks[future.key]
            outcome = None if self.roster.is_faulty(future) else self.roster.ask(future.result)
            if outcome is None or self.roster.doubts(outcome):
                start(part)
                continue
            done += len(part)
            end_times.append(time.monotonic())
            top_up()
            report()
            yield outcome.result

    def homes(self, n_parts: int) -> list[Slot | None]:
        """Assign worker threads ("slots") to `n_parts` task inputs in turn, as their "homes".

        Otherwise Dask would move all inputs to the worker that has the first one. A worker that
        joins takes the place of one that has left, or else gets its share of the inputs. Without
        workers, each home is None.
        """
        now = {(worker, i) for worker, n in self.roster.threads().items() for i in range(n)}
        joined = iter(sorted(now.difference(self._slots)))
        places = [slot if slot in now else next(joined, None) for slot in self._slots]
        slots = self._slots = [*filter(None, places), *joined]
        return [slots[i % len(slots)] if slots else None for i in range(n_parts)]

    def submit(self, name: str, call: _Call, *inputs: Future, home: Slot | None = None) -> Future:
        """Submit one task, preferably to the worker that has the thread `home`."""
        preferred = home[:1] if home else self.preferred_workers
        return self.roster.submit(f"{name}-{uuid4().hex}", call, inputs, preferred)

    def follow(self, name: str, futures: list[Future]) -> None:
        """Wait for the previous step, and note `futures` as the step that is now under way.

        The new step has been submitted already, so a worker that finishes early need not be idle.
        """
        self.catch_up()
        self._behind = [(name, futures)]

    def catch_up(self) -> None:
        """Wait for the step that is under way, report its progress, and raise its errors."""
        while self._behind:
            (name, futures), started = self._behind.pop(), time.monotonic()
            for done, future in enumerate(self.roster.as_they_end(futures), start=1):
                if future.status in ("error", "cancelled"):
                    self.roster.ask(future.result)
                self.progress.update(name, done, len(futures), time.monotonic() - started)


class _Input:
    """A placeholder in `_Call.args` for the result of another task."""


# Dask takes the repr of each task's function, which would print all the arguments.
@dataclass(frozen=True, repr=False)
class _Call:
    """A function with its arguments, wrapped so that Dask does not search them for tasks."""

    function: Callable[..., Any]
    args: tuple[Any, ...]

    def __call__(self, *inputs: Any) -> Any:
        given = iter(inputs)
        return self.function(*(next(given) if arg is _Input else arg for arg in self.args))


def _with_ticks(function: Callable[..., T], *args: Any) -> T:
    """On a worker, call `function`, and send what it counts with `ticks.counted` to the driver."""
    last = time.monotonic()

    def report(n_done: int) -> None:
        nonlocal last
        if (now := time.monotonic()) - last >= SECONDS_BETWEEN_TICKS:
            last, worker = now, get_worker()
            worker.log_event(_TICKS, [worker.get_current_task(), n_done])

    with counting(report):
        return function(*args)


def _note_tick(ticks: dict[Hashable, int], event: tuple[float, tuple[str, int]]) -> None:
    _, (key, n_done) = event
    if key in ticks:  # Other commands may share the cluster.
        ticks[key] = n_done


def _itself(part: T) -> T:
    return part


def _pickled_bytes(call: _Call) -> int:
    buffers: list[PickleBuffer] = []
    rest = cloudpickle.dumps(call, protocol=5, buffer_callback=buffers.append)
    return len(rest) + sum(buffer.raw().nbytes for buffer in buffers)


def _add_up(call: _Call, n_sums: int, n_inputs: int, *inputs: Any) -> Any:
    """Apply `call` to `inputs`, `n_inputs` at a time, and return the sum of the results.

    The first `n_sums` inputs are partial sums already, and are added as they are.
    """
    results = starmap(call, partition_all(n_inputs, inputs[n_sums:]))
    return reduce(add, chain(inputs[:n_sums], results))


def _with_all(function: Callable[..., T], variant: Any, *parts: Any) -> T:
    return function(parts, variant)


class _OnWorkers(Sharded[Part]):
    """A `Sharded` collection whose parts stay on the workers, and are held here as futures."""

    def __init__(self, parts: list[Any], cluster: DaskCluster) -> None:
        super().__init__(parts)
        self._cluster = cluster

    def map(self, name: str, function: Callable[..., T], *args: Any) -> _OnWorkers[T]:
        alone = [(home, [i]) for i, home in enumerate(self._cluster.homes(len(self)))]
        self._cluster.follow(name, mapped := self._submit(name, function, args, alone))
        return _OnWorkers(mapped, self._cluster)

    def total(self, name: str, function: Callable[..., T], *args: Any) -> _OnWorkers[T]:
        return self.totals(name, function, [args])

    def totals(
        self, name: str, function: Callable[..., T], variants: Iterable[Sequence[Any]]
    ) -> _OnWorkers[T]:
        variants, futures = list(variants), []
        homes = self._cluster.homes(len(self) if len(self) > 1 else len(variants))
        for number, args in enumerate(variants):
            # Several parts stay where they are, but a single one goes to each worker in turn.
            futures += self._tree(
                name, function, args, 1, homes if len(self) > 1 else [homes[number]]
            )
        self._cluster.follow(name, futures)
        return _OnWorkers(futures, self._cluster)

    def beside(self, name: str, function: Callable[..., T], *args: Any) -> _OnWorkers[T]:
        made = self._cluster.submit(name, _Call(function, args), home=self._cluster.homes(1)[0])
        return _OnWorkers([made], self._cluster)

    def with_all(self, name: str, function: Callable[..., T], variants: Iterable[Any]) -> list[T]:
        calls = [_Call(_with_all, (function, v, *[_Input] * len(self))) for v in variants]
        homes = self._cluster.homes(len(calls))
        futures = [
            self._cluster.submit(name, call, *self._parts, home=home)
            for call, home in zip(calls, homes, strict=True)
        ]
        self._cluster.follow(name, futures)
        return _OnWorkers[T](futures, self._cluster).gather()

    def sum(self, name: str, function: Callable[..., T], *args: Any) -> T:
        sums = self._tree(name, function, args, FAN_IN, self._cluster.homes(len(self)))
        self._cluster.follow(name, sums)
        return add(*_OnWorkers(sums, self._cluster).gather())

    def wait(self) -> None:
        self._cluster.catch_up()

    def gather(self) -> list[Part]:
        self.wait()
        return list(self._cluster.roster.ask(self._cluster.client.gather, self._parts))

    def _tree(
        self,
        name: str,
        function: Callable[..., Any],
        args: Sequence[Any],
        most: int,
        homes: Sequence[Slot | None],
    ) -> list[Future]:
        """Submit a tree reduction of `function` over the parts, down to `most` partial sums."""
        by_slot = groupby(homes.__getitem__, range(len(self)))
        level = self._submit(name, function, args, list(by_slot.items()))
        while len(level) > most:
            level = [
                self._cluster.submit(f"{name}-sum", _Call(add, (_Input,) * len(group)), *group)
                for group in partition_all(FAN_IN, level)
            ]
        return level

    def _submit(
        self, name: str, function: Callable[..., Any], args: Sequence[Any], groups: list[_Group]
    ) -> list[Future]:
        """Submit a chain of tasks that sums over each group of parts. Return each chain's end."""
        inputs = [self, *(arg for arg in args if isinstance(arg, Sharded))]
        call = _Call(function, (_Input, *(_Input if isinstance(a, Sharded) else a for a in args)))
        shared, n_tasks = [], sum(-(-len(group) // PARTS_PER_SUM) for _, group in groups)
        if n_tasks > SHARE_AMONG_OVER and _pickled_bytes(call) > SHARE_OVER_BYTES:
            # Otherwise the scheduler would hold one copy of the arguments for every task.
            shared = [self._cluster.submit("parameters", _Call(_itself, (call,)))]
        futures = []
        for home, group in groups:
            so_far: list[Future] = []
            for some in partition_all(PARTS_PER_SUM, group):
                given = [*so_far, *(data._part(i) for i in some for data in inputs)]
                own = (_Input if shared else call, len(so_far), len(inputs), *[_Input] * len(given))
                so_far = [
                    self._cluster.submit(name, _Call(_add_up, own), *shared, *given, home=home)
                ]
            futures += so_far
        return futures
