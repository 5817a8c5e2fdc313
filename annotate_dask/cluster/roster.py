"""Keeping track of a Dask cluster's workers: which may get tasks, and how long to wait for any."""

from __future__ import annotations

import asyncio
import concurrent.futures
import pickle
import time
from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from queue import Empty
from typing import Any

from distributed import Client, Future, Worker, as_completed
from distributed.comm import CommClosedError
from toolz import groupby

from annotate_dask.cluster.base import TasksLost
from annotate_dask.cluster.checks import Checked, Needs, WithFailedReads, WorkerFault, build_check
from annotate_dask.cluster.events import Notice
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_storage.silence import GaveUp, Silence, Wait, server_waits, waits_in

#: The scheduler is asked for its workers at most this often, and has this long to answer.
SECONDS_BETWEEN_LOOKS, SECONDS_TO_ANSWER = 1.0, 5.0
#: A worker on another machine counts as gone when it has sent no heartbeat for this long.
SECONDS_UNHEARD = 30.0
#: This many faults are forgiven if their workers pass the check that follows.
MOST_PASSING_FAULTS = 20
#: The name of the metric by which a worker's heartbeats say which servers it is waiting for.
_WAITS = "annotate-dask-waits"


def report_waits(worker: Worker) -> None:
    """Have a worker's heartbeats say which servers it is waiting for."""
    worker.metrics[_WAITS] = lambda _: list(map(tuple, server_waits()))


class Roster:
    """The workers of a `client`'s cluster, as one command sees them.

    A worker that does not meet the command's `needs` is left out: it is named, and gets no more of
    this command's tasks. It is not stopped, since it may serve other programs well.

    All waiting goes through `ask` or calls `watch`, which raises `GaveUp` once the scheduler or the
    last worker has been away for too long.

    Attributes
    ----------
    left_out : what each worker that is left out lacks, by its address.
    """

    def __init__(self, client: Client, progress: Progress) -> None:
        self.client, self.progress, self.needs = client, progress, Needs()
        self.left_out: dict[str, str] = {}
        self._workers_waits: list[Wait] = []
        where = f"at {client.scheduler.address}"
        self._no_scheduler = Silence(f"the Dask scheduler {where}", has_answered=True)
        self._no_worker = Silence(f"a worker of the Dask scheduler {where}", has_answered=True)
        self._scheduler_id: str | None = None
        self._next_look = 0.0
        self._setups: list[Callable[[], object]] = []
        # Each worker's last heartbeat by the scheduler's clock, and when we learned of it by ours.
        self._heard: dict[str, tuple[float, float]] = {}
        self._checked: set[str] | None = None
        self._confinements: set[frozenset[str]] = set()
        self._note: Callable[[str], object] = id
        self._n_passing_faults = 0
        self._read_again: set[str] = set()

    def always(self, setup: Callable[[], object]) -> None:
        """Call `setup` now, and again whenever the scheduler has restarted and forgotten it."""
        setup()
        self._setups.append(setup)

    def require(self, needs: Needs, note: Callable[[str], object] = id) -> None:
        """Check all workers for these `needs`, and from now on each one that joins.

        `note` gets a sentence on any workers that are left out, for the command's summary.
        """
        self.needs, self._note = needs, note
        self._checked = set(self.threads())
        self._admit(self._checked)

    def threads(self) -> dict[str, int]:
        """Return the number of threads of each worker that may get tasks, by its address."""
        found = self.ask(self.client.nthreads)
        return {worker: n for worker, n in found.items() if worker not in self.left_out}

    def submit(
        self, key: str, call: Callable[..., Any], inputs: Sequence[Future], preferred: Sequence[str]
    ) -> Future:
        """Submit a task that checks its worker. It goes to a `preferred` one if it can."""
        self.watch()
        with _losing_tasks():
            placing = self._placing(preferred)
            return self.client.submit(Checked(self.needs, call), *inputs, key=key, **placing)

    def _placing(self, preferred: Sequence[str]) -> dict[str, Any]:
        if self.left_out.keys().isdisjoint(self._heard):
            return {"workers": list(preferred), "allow_other_workers": True} if preferred else {}
        # Dask cannot exclude a worker, so the task is confined to others.
        usable = self._usable()
        allowed = frozenset(usable.intersection(preferred) or usable)
        self._confinements.add(allowed)
        return {"workers": sorted(allowed) or ["none"]}

    def ask(self, method: Callable[..., Awaitable[Any]], *args: Any, **options: Any) -> Any:
        """Call one of the client's methods, and `watch` the cluster until it has answered."""

        async def call() -> Any:
            return await method(*args, **options)

        self.watch()
        loop: Any = self.client.loop
        pending = asyncio.run_coroutine_threadsafe(call(), loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([pending], SECONDS_BETWEEN_LOOKS).done:
                self.watch()
            with _losing_tasks():
                return pending.result()
        except WorkerFault as fault:
            self._examine(fault)
            raise TasksLost(f"{fault}") from None
        finally:
            pending.cancel()

    def as_they_end(self, futures: Sequence[Future]) -> Iterator[Future]:
        """Yield each of the `futures` once it has ended, and `watch` the cluster meanwhile."""
        ended, n_left = as_completed(futures, loop=self.client.loop).queue, len(futures)
        while n_left:
            try:
                future = ended.get(timeout=SECONDS_BETWEEN_LOOKS)
            except Empty:
                self.watch()
            else:
                n_left -= 1
                yield future

    def is_faulty(self, future: Future) -> bool:
        """Tell whether a task has failed by its worker's fault, and deal with that worker."""
        if future.status != "error":
            return False
        if is_faulty := isinstance(error := self.ask(future.exception), WorkerFault):
            self._examine(error)
        return is_faulty

    def doubts(self, outcome: WithFailedReads) -> bool:
        """Tell whether any of a task's failed reads works here, so that it should run again.

        The workers on which that read fails are left out. If there is none, the file may have been
        busy for a moment, and gets one more chance.
        """
        if outcome.reads and outcome.worker in self.left_out:
            return True
        for read in (read for read in outcome.reads if not read.problem()):
            needs = self.needs.with_read(read)
            if faults := self._problems(self.threads(), needs):
                self.needs = needs
                self._leave_out(faults)
                return True
            if read.url not in self._read_again:
                self._read_again.add(read.url)
                return True
        return False

    def waits(self) -> list[Wait]:
        """Return any wait for the scheduler or for a worker, and the workers' waits for servers."""
        is_fresh = time.monotonic() < self._next_look + SECONDS_UNHEARD
        return waits_in([self._no_scheduler, self._no_worker]) + self._workers_waits * is_fresh

    def watch(self) -> None:
        """Check the workers that have joined, and give up if there has long been none."""
        if self.client.status == "closed":
            raise GaveUp(f"the connection to {self._no_scheduler.what} was lost for good")
        if time.monotonic() < self._next_look:
            return
        facts = self._look()
        self._next_look = time.monotonic() + SECONDS_BETWEEN_LOOKS
        if facts is None:
            self._no_scheduler.goes_on()
            return
        self._no_scheduler.ends()
        self._note_heartbeats(facts["workers"])
        before, self._scheduler_id = self._scheduler_id, facts["id"]
        for setup in self._setups if before not in (None, facts["id"]) else ():
            setup()
        if self._checked is not None and (joined := self._usable() - self._checked):
            self._checked |= joined
            self._admit(joined)
        # An adaptive cluster may rightly have no worker while there is no task.
        if not (usable := self._usable()) and self._has_open_tasks():
            self._wait_for_a_worker()
            return
        self._no_worker.ends()
        if usable and any(map(usable.isdisjoint, self._confinements)):
            # Some tasks could never run, as their workers have left. Their stage starts again.
            self._confinements.clear()
            futures: list[Future] = [Future(key, self.client) for key in list(self.client.futures)]
            self.ask(self.client.cancel, futures)

    def _has_open_tasks(self) -> bool:
        return any(own.status in ("pending", "lost") for own in list(self.client.futures.values()))

    def _look(self) -> dict[str, Any] | None:
        """Return the scheduler's description of the cluster, or None if it does not answer."""
        if self.client.status != "running":
            return None
        try:
            identity = self.client.scheduler.identity
            return self.client.sync(identity, n_workers=-1, callback_timeout=SECONDS_TO_ANSWER)
        except OSError:
            return None

    def _note_heartbeats(self, workers: Mapping[str, Any]) -> None:
        now, before, self._heard = time.monotonic(), self._heard, {}
        for worker, facts in workers.items():
            beat, when = before.get(worker, (None, now))
            self._heard[worker] = facts["last_seen"], when if beat == facts["last_seen"] else now
        metrics = (workers[worker]["metrics"] for worker in self._usable())
        self._workers_waits = [Wait(*wait) for own in metrics for wait in own.get(_WAITS, ())]

    def _usable(self) -> set[str]:
        # The command's own workers cannot be cut off. If one is silent, it is only busy.
        earliest = time.monotonic() - SECONDS_UNHEARD if self.needs.build else -float("inf")
        return {w for w, (_, when) in self._heard.items() if when > earliest} - self.left_out.keys()

    def _wait_for_a_worker(self) -> None:
        try:
            self._no_worker.goes_on()
        except GaveUp as error:
            if not self.left_out:
                raise
            raise GaveUp(f"{error}, and {_first(self.left_out)}") from None

    def _admit(self, workers: Collection[str]) -> None:
        """Leave out those of the `workers` that fail a check twice, while this process passes."""
        if suspects := self._problems(workers, self.needs):
            self.needs = self.needs.require_here()
            self._leave_out(self._problems(suspects, self.needs))

    def _examine(self, fault: WorkerFault) -> None:
        """Check all workers after one has failed its own check."""
        if fault.address in self.left_out:
            return
        self.needs = self.needs.require_here()
        self._leave_out(self._problems(self.threads(), self.needs))
        self._n_passing_faults += fault.address not in self.left_out
        if self._n_passing_faults > MOST_PASSING_FAULTS:
            raise InputError(f"workers keep failing and recovering; the last time, {fault}")

    def _problems(self, workers: Collection[str], needs: Needs) -> dict[str, str]:
        """Return what each of the `workers` lacks, for those that lack anything."""
        code_problem, packed = (
            build_check(needs.build) if needs.build else None,
            pickle.dumps(needs),
        )

        # A worker with other code may be unable to unpickle the needs.
        async def problem() -> str | None:
            found = await asyncio.to_thread(code_problem) if code_problem else None
            return found or await asyncio.to_thread(lambda: pickle.loads(packed).problem())

        if not workers:
            return {}
        found = self.ask(self.client.run, problem, workers=list(workers), on_error="return")
        # An `OSError` comes from the scheduler, for a worker that has left meanwhile.
        return {
            worker: own if isinstance(own, str) else f"could not be checked: {own!r}"
            for worker, own in found.items()
            if own and not isinstance(own, OSError)
        }

    def _leave_out(self, faults: Mapping[str, str]) -> None:
        """Give some workers no more tasks. Raise `InputError` if they were the only ones."""
        if not (faults := {w: own for w, own in faults.items() if w not in self.left_out}):
            return
        self.left_out |= faults
        self._heard = dict.fromkeys(faults, (0.0, time.monotonic())) | self._heard
        if not self.threads():
            raise InputError(_first(faults))
        # Workers with the same fault get one sentence.
        for own in groupby(faults.get, faults).values():
            self._note(sentence := f"Left out: {_first({w: faults[w] for w in own})}.")
            self.progress.send(Notice(sentence))


@contextmanager
def _losing_tasks() -> Iterator[None]:
    try:
        yield
    except (concurrent.futures.CancelledError, CommClosedError) as error:
        raise TasksLost("the cluster has lost its tasks") from error


def _first(faults: Mapping[str, str]) -> str:
    worker, problem = min(faults.items())
    return f"worker {worker}{f' (and {len(faults) - 1} more)' * (len(faults) > 1)} {problem}"
