"""Starting a private local Dask cluster, or connecting to one that is already running."""

from __future__ import annotations

import logging
import os
import signal
import stat
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from multiprocessing import resource_tracker
from pathlib import Path
from typing import NamedTuple

import dask
import yaml
from dask.system import CPU_COUNT
from distributed import Client, Nanny, Security, SpecCluster, Worker, WorkerPlugin
from distributed.system import MEMORY_LIMIT

from annotate_dask.access import new_token, with_token
from annotate_dask.cluster import guarded
from annotate_dask.cluster.checks import Needs, build, build_check
from annotate_dask.cluster.memory import collect_garbage_seldom, keep_freed_memory
from annotate_dask.cluster.progress import Progress
from annotate_dask.cluster.roster import Roster, report_waits
from annotate_dask.cluster.workers import DaskCluster
from annotate_dask.errors import InputError
from annotate_storage.silence import patience

#: By default, no more local workers start than can each have this much memory.
BYTES_PER_WORKER = 2 << 30
#: A worker keeps up to this much of its results in memory, and spills the rest to disk.
BYTES_HELD = 400 << 20
DASHBOARD_PORT = 8787
SECONDS_TO_CONNECT, SECONDS_FOR_WORKERS = 10, 300
#: A log level above all of Dask's, which logs a task's event for a closed client as critical.
SILENT = logging.CRITICAL + 1


class _Secrets(NamedTuple):
    """The TLS credentials of a cluster that this process has started, and its dashboard's token."""

    security: Security
    token: str


# The secrets of our clusters, by scheduler address. They cannot be passed as a flow's parameters,
# since Prefect stores those.
_our_schedulers: dict[str, _Secrets] = {}


def usual_n_workers() -> int:
    """Return how many workers a local cluster gets: one for each core, as far as memory allows."""
    return max(1, min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER))


@contextmanager
def local_scheduler(workers: int | None) -> Iterator[tuple[str, int]]:
    """Start a cluster on loopback that only this process can use.

    The context gives the scheduler's address and the number of workers, which are still starting.
    If `workers` is None, there are `usual_n_workers`.
    """
    n_workers = workers or usual_n_workers()
    limit = max(MEMORY_LIMIT // n_workers, BYTES_PER_WORKER)
    # Dask then takes any free port, and every command prints the dashboard's address.
    warnings.filterwarnings("ignore", r"Port \d+ is already in use", module="distributed")
    security, token = Security.temporary(), new_token()
    common = {"host": "127.0.0.1", "protocol": "tls", "security": security}
    scheduler = {"port": 0, "dashboard_address": f"127.0.0.1:{DASHBOARD_PORT}", "token": token}
    worker = {
        "nthreads": 1,
        "memory_limit": limit,
        "silence_logs": SILENT,
        "preload": [*dask.config.get("distributed.worker.preload"), guarded.__name__],
    }
    with (
        _our_settings(),
        private_scratch_folder() as scratch,
        dask.config.set({"temporary-directory": scratch}),
        dask.config.set({"distributed.worker.memory.target": BYTES_HELD / limit}),
        SpecCluster(
            scheduler={"cls": guarded.GuardedScheduler, "options": common | scheduler},
            worker={"cls": Nanny, "options": common | worker},
            security=security,
            silence_logs=SILENT,
        ) as cluster,
    ):
        cluster.sync(_keep_ctrl_c_from_workers)
        cluster.scale(n_workers)
        _our_schedulers[cluster.scheduler_address] = _Secrets(security, token)
        try:
            yield cluster.scheduler_address, n_workers
        finally:
            del _our_schedulers[cluster.scheduler_address]


async def _keep_ctrl_c_from_workers() -> None:
    """Block Ctrl-C in the thread that starts the workers, so that they inherit that.

    Each would print a traceback. The command stops them itself, once it has tidied up.
    """
    if sys.platform != "win32":
        # The tracker frees a busy worker's semaphores, and would call each of them a leak.
        sys.warnoptions.append("ignore:resource_tracker")
        resource_tracker.ensure_running()  # Starting it later would lift the block.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


@contextmanager
def connect(
    workers: int | None = None, scheduler: str | None = None, progress: Progress | None = None
) -> Iterator[DaskCluster]:
    """Use the cluster at `scheduler` once it has `workers` workers, or start a local one.

    Without a number of `workers`, a cluster need not have any yet: some start theirs on demand.
    """
    with ExitStack() as stack:
        stack.enter_context(_our_settings())
        if scheduler is None:
            scheduler, workers = stack.enter_context(local_scheduler(workers))
        if not (ours := _our_schedulers.get(scheduler)):
            reach(scheduler).close()
        # A client closes for good when its scheduler has been away for as long as its timeout.
        client = reach(scheduler, 2 * patience() + SECONDS_TO_CONNECT)
        stack.callback(_close, client)
        try:
            if workers:
                client.wait_for_workers(workers, timeout=SECONDS_FOR_WORKERS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {scheduler} has too few workers") from None
        roster = Roster(client, progress or Progress())
        dashboard = client.dashboard_link
        if ours:
            dashboard = with_token(dashboard, ours.token)
        elif problem := client.run_on_scheduler(build_check(code := build())):
            raise InputError(f"the scheduler {problem}")
        else:
            roster.require(Needs(code))
        roster.always(partial(roster.ask, client.register_plugin, _Tuning()))
        yield DaskCluster(roster, dashboard, may_grow=not ours)


def _close(client: Client) -> None:
    with suppress(OSError):  # The scheduler may be what has failed.
        client.close(SECONDS_TO_CONNECT)


def reach(scheduler: str, seconds: float = SECONDS_TO_CONNECT) -> Client:
    """Connect to a Dask scheduler.

    For one that this process did not start, any TLS keys come from Dask's configuration.
    """
    security = ours.security if (ours := _our_schedulers.get(scheduler)) else None
    has_certificate = security or dask.config.get("distributed.comm.tls.client.cert")
    if scheduler.startswith("tls://") and not has_certificate:
        raise InputError(
            f"{scheduler} needs a certificate: set distributed.comm.tls in Dask's configuration"
        )
    try:
        return Client(scheduler, timeout=seconds, security=security, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None


@contextmanager
def private_scratch_folder() -> Iterator[str]:
    """Give a folder, closed to other users, to which local workers can spill their results.

    Dask's default folder is shared by all users. Whoever made it first could swap a worker's
    folder, from which the worker loads pickles and modules. Our folder lies within Dask's temporary
    directory and keeps its name from run to run, so that Dask finds and removes what a killed run
    has left.
    """
    parent = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
    if sys.platform == "win32":  # Each user has a temporary folder of their own there.
        yield str(parent)
        return
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"annotate-dask-{os.getuid()}"
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        yield str(folder)
    else:
        with tempfile.TemporaryDirectory(
            prefix="annotate-dask-", dir=parent, ignore_cleanup_errors=True
        ) as substitute:
            yield substitute


def _our_settings() -> dask.config.set:
    ours = yaml.safe_load(Path(__file__).with_name("dask.yaml").read_text())
    return dask.config.set(dask.config.merge(dask.config.config, ours))


class _Tuning(WorkerPlugin):
    """A plugin that sets up each worker's threads, allocator, garbage collector and heartbeats."""

    name = "annotate-dask-tuning"
    idempotent = True

    def setup(self, worker: Worker) -> None:
        import cv2
        import threadpoolctl

        # Dask fills the cores with tasks, so no library may start a thread per core as well.
        cv2.setNumThreads(1)
        threadpoolctl.threadpool_limits(1)
        keep_freed_memory()
        collect_garbage_seldom()
        report_waits(worker)
