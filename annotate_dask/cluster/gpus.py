"""Giving each GPU to one Dask worker, and letting the other workers' tasks compute on it.

A GPU's owner has the resource `GPU`. The other workers send it their inputs directly, a few dozen
at a time, and go on decoding while they wait. The owner joins all the requests that have arrived
into one call, so its batches grow with the load, and nothing piles up in between.
"""

from __future__ import annotations

import asyncio
import os
import random
import socket
import time
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from toolz import groupby

from annotate_dask.cluster.base import Cluster, TasksLost

if TYPE_CHECKING:
    from distributed import Worker

    from annotate_dask.cluster.roster import Roster

#: The Dask resource that marks a GPU's owner. Start a worker with ``--resources GPU=1`` to choose.
RESOURCE = "GPU"
#: The name under which an owner takes requests, beside Dask's own kinds of message.
_HANDLER = "annotate_dask_compute"

#: The workers that see the same GPUs. Without Dask, this process is the only one, as None.
Host = list[Any]


class Gpu(NamedTuple):
    """A GPU: its `name` in PyTorch, its maker's `title`, and the address of its `owner`.

    The owner is None if that is this process.
    """

    name: str
    title: str
    owner: str | None


def hosts_with_gpus(cluster: Cluster, seems_to_have: Callable[[], bool]) -> list[Host]:
    """Group the workers that may own a GPU by the GPUs that they see.

    These are the workers with the resource. If none has it, they are all those on which the quick
    test `seems_to_have` is true.
    """
    if not (roster := _roster_of(cluster)):
        return [[None]] if seems_to_have() else []
    seen = _run_on(roster, roster.threads(), _look_around, seems_to_have, on_error="ignore")
    chosen = [w for w, own in seen.items() if own.has_resource]
    chosen = chosen or [w for w, own in seen.items() if own.seems_to_have]
    return list(groupby(lambda worker: seen[worker].place, sorted(chosen)).values())


@contextmanager
def owning(
    cluster: Cluster, hosts: Sequence[Host], usable: Callable[[], dict[str, str]]
) -> Iterator[tuple[Gpu, ...]]:
    """Within this context, one worker owns each GPU of the `hosts`.

    `usable` runs on a worker of each host. It returns the GPUs' titles by their names, or raises
    an error, which is passed on if no host has a GPU. If there are enough other workers to decode,
    the owners get no other tasks.
    """
    if not (roster := _roster_of(cluster)):
        yield (Gpu(*next(iter(usable().items())), None),)
        return
    found = _run_on(roster, [host[0] for host in hosts], _in_thread, usable, on_error="return")
    gpus = tuple(
        Gpu(name, title, worker)
        for host in hosts
        if isinstance(own := found.get(host[0]), dict)
        for (name, title), worker in zip(own.items(), host, strict=False)
    )
    if not gpus:
        raise next(iter(found.values()), TasksLost("the workers with a GPU have left"))
    owners = [gpu.owner for gpu in gpus]
    if not cluster.may_grow:  # The command's own workers have a share of memory that CUDA exceeds.
        _run_on(roster, owners, _lift_memory_limit)
        _run_on(roster, owners, _lift_memory_limit, nanny=True)
    _run_on(roster, owners, _become_owner)
    others, holds = [worker for worker in roster.threads() if worker not in owners], []
    if len(others) >= len(owners):
        cluster.preferred_workers = others
        hold = partial(roster.client.submit, _hold, resources={RESOURCE: 1})
        holds = [hold(key=f"own-gpu-{uuid4().hex}", workers=[owner]) for owner in owners]
    try:
        yield gpus
    finally:
        cluster.preferred_workers = []
        for own in holds:
            own.release()


def check_each(
    cluster: Cluster, gpus: Sequence[Gpu], function: Callable[..., list[Any]], *args: Hashable
) -> None:
    """From the driver, call a function as `submit` would, on every GPU and without any items."""
    if roster := _roster_of(cluster):
        requests = {gpu.owner: _Request(function, gpu.name, args, []) for gpu in gpus}
        _run_on(roster, requests, _compute_own, requests)
    else:
        function([], gpus[0].name, *args)


def submit(
    gpus: Sequence[Gpu], function: Callable[..., list[Any]], items: list[Any], *args: Hashable
) -> Future[list[Any]]:
    """From a task, have one of the GPUs' owners call ``function(items, gpu.name, *args)``.

    The function returns a result for each item. It may get other tasks' items along with these.
    """
    if gpus[0].owner is None:
        done: Future[list[Any]] = Future()
        done.set_result(function(items, gpus[0].name, *args))
        return done
    from distributed import get_worker

    worker = get_worker()
    gpu = random.choice([own for own in gpus if own.owner == worker.address] or gpus)
    asking = _ask(worker, gpu.owner, _Request(function, gpu.name, args, items))
    return asyncio.run_coroutine_threadsafe(asking, worker.loop.asyncio_loop)  # type: ignore[attr-defined]


class _Surroundings(NamedTuple):
    has_resource: bool
    seems_to_have: bool
    place: tuple[str, str | None]


# Dask pickles these whole, and sends the arrays within them without a copy.
@dataclass(frozen=True, repr=False)
class _Request:
    function: Callable[..., list[Any]]
    gpu: str
    args: tuple[Hashable, ...]
    items: list[Any]

    @property
    def call(self) -> Hashable:
        return self.function, self.gpu, self.args


@dataclass(frozen=True, repr=False)
class _Reply:
    results: list[Any]


class _Owner:
    """A worker's extension that computes requests in one thread, and joins those that wait."""

    def __init__(self, has_added_resource: bool) -> None:
        self.has_added_resource = has_added_resource
        self._waiting: list[tuple[_Request, asyncio.Future[list[Any]]]] = []
        self._serving: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "gpu")

    async def compute(self, request: _Request) -> list[Any]:
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((request, answer))
        if not self._serving or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        return list(await answer)

    async def answer(self, request: _Request) -> dict[str, Any]:
        from distributed.protocol import to_serialize

        return {"reply": to_serialize(_Reply(await self.compute(request)))}

    async def _serve(self) -> None:
        """Compute the request that has waited longest, with all that are for the same call."""
        while self._waiting:
            first = self._waiting[0][0]
            alike = [own for own in self._waiting if own[0].call == first.call]
            self._waiting = [own for own in self._waiting if own[0].call != first.call]
            items = [item for request, _ in alike for item in request.items]
            computing = self._thread.submit(first.function, items, first.gpu, *first.args)
            try:
                results, error = await asyncio.wrap_future(computing), None
            except Exception as raised:
                results, error = [], raised
            remaining = iter(results)
            for request, answer in alike:
                own = list(islice(remaining, len(request.items)))
                if not answer.done():  # Its sender may have hung up.
                    answer.set_exception(error) if error else answer.set_result(own)


def _roster_of(cluster: Cluster) -> Roster | None:
    return getattr(cluster, "roster", None)


def _run_on(roster: Roster, workers: Collection[Any], *call: Any, **options: Any) -> dict[str, Any]:
    """Call a function on some workers, beside their tasks, and return its results by worker."""
    if not workers:
        return {}
    return dict(roster.ask(roster.client.run, *call, workers=list(workers), **options))


async def _in_thread(function: Callable[[], Any]) -> Any:
    return await asyncio.to_thread(function)


def _look_around(seems_to_have: Callable[[], bool], dask_worker: Worker) -> _Surroundings:
    # The resource that an earlier command has given a worker says nothing of the user's choice.
    is_declared = bool(dask_worker.state.total_resources.get(RESOURCE))
    is_ours = getattr(dask_worker.extensions.get(_HANDLER), "has_added_resource", False)
    place = socket.gethostname(), os.environ.get("CUDA_VISIBLE_DEVICES")
    return _Surroundings(is_declared and not is_ours, seems_to_have(), place)


async def _become_owner(dask_worker: Worker) -> None:
    if _HANDLER not in dask_worker.extensions:
        lacks_resource = not dask_worker.state.total_resources.get(RESOURCE)
        owner = dask_worker.extensions[_HANDLER] = _Owner(lacks_resource)
        dask_worker.handlers[_HANDLER] = owner.answer
        if lacks_resource:
            await dask_worker.set_resources(**{RESOURCE: 1})


def _lift_memory_limit(dask_worker: Any) -> None:
    from distributed.system import MEMORY_LIMIT

    dask_worker.memory_manager.memory_limit = MEMORY_LIMIT


def _hold() -> None:
    """Keep a worker's thread and resource, until the driver releases this task or is gone."""
    from distributed import Status, get_worker

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    while task.state == "executing" and worker.status in (Status.running, Status.paused):
        time.sleep(0.05)


async def _compute_own(requests: dict[str, _Request], dask_worker: Worker) -> None:
    await dask_worker.extensions[_HANDLER].compute(requests[dask_worker.address])


async def _ask(worker: Worker, owner: str | None, request: _Request) -> list[Any]:
    from distributed.protocol import to_serialize

    if owner == worker.address:
        return list(await worker.extensions[_HANDLER].compute(request))
    answer = await getattr(worker.rpc(owner), _HANDLER)(request=to_serialize(request))
    return list(answer["reply"].results)
