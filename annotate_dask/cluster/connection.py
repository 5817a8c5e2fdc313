"""Starting a local cluster, or joining one that runs."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dask
import yaml
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Worker, WorkerPlugin
from distributed.system import MEMORY_LIMIT

from annotate_dask.cluster.checks import require_same_build
from annotate_dask.cluster.memory import collect_garbage_seldom, keep_freed_memory
from annotate_dask.cluster.progress import Progress
from annotate_dask.cluster.workers import DaskCluster
from annotate_dask.errors import InputError

BYTES_PER_WORKER = 2 << 30
#: Of a worker's results, more than this go to a temporary folder until they are needed again.
BYTES_HELD = 400 << 20
DASHBOARD_PORT = 8787
SECONDS_FOR_WORKERS = 300

_our_schedulers: set[str] = set()


@contextmanager
def local_scheduler(workers: int | None) -> Iterator[tuple[str, int]]:
    """A scheduler's address on loopback, and its number of workers, which are still starting."""
    n_workers = workers or max(1, min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER))
    limit = max(MEMORY_LIMIT // n_workers, BYTES_PER_WORKER)
    # Dask then takes any free port, and every command prints the dashboard's address.
    warnings.filterwarnings("ignore", r"Port \d+ is already in use", module="distributed")
    with (
        _our_settings(),
        dask.config.set({"distributed.worker.memory.target": BYTES_HELD / limit}),
        LocalCluster(
            n_workers=0,
            threads_per_worker=1,
            memory_limit=limit,
            host="127.0.0.1",
            dashboard_address=f"127.0.0.1:{DASHBOARD_PORT}",
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        cluster.scale(n_workers)
        _our_schedulers.add(cluster.scheduler_address)
        try:
            yield cluster.scheduler_address, n_workers
        finally:
            _our_schedulers.remove(cluster.scheduler_address)


@contextmanager
def connect(
    workers: int | None = None, scheduler: str | None = None, progress: Progress | None = None
) -> Iterator[DaskCluster]:
    """Use the cluster at `scheduler` once it has `workers` workers, or start a local one."""
    with ExitStack() as stack:
        stack.enter_context(_our_settings())
        if scheduler is None:
            scheduler, workers = stack.enter_context(local_scheduler(workers))
        client = stack.enter_context(reach(scheduler))
        try:
            client.wait_for_workers(workers or 1, timeout=SECONDS_FOR_WORKERS)
        except TimeoutError:
            raise InputError(f"the Dask scheduler at {scheduler} has too few workers") from None
        if scheduler not in _our_schedulers:
            require_same_build(client)
        client.register_plugin(_Tuning())
        yield DaskCluster(client, progress)


def reach(scheduler: str) -> Client:
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {scheduler}: {error}") from None


def _our_settings() -> dask.config.set:
    ours = yaml.safe_load(Path(__file__).with_name("dask.yaml").read_text())
    return dask.config.set(dask.config.merge(dask.config.config, ours))


class _Tuning(WorkerPlugin):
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
