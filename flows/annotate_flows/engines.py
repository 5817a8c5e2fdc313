"""Running a command's stages as Prefect tasks, which hand their work to Dask."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run

from annotate_dask.cluster.connection import connect
from annotate_dask.cluster.events import Link
from annotate_dask.cluster.memory import mmap_large_arrays
from annotate_dask.errors import InputError
from annotate_dask.pipeline.executor import Engines
from annotate_dask.pipeline.work import Work
from annotate_dask.pipeline.worker_logins import lending_logins
from annotate_dask.pipeline.worker_needs import require_access
from annotate_flows.artifacts import DASHBOARD, PrefectListener
from annotate_flows.server import page_link
from annotate_storage import StoreError
from annotate_storage.silence import GaveUp

P = ParamSpec("P")
T = TypeVar("T")

RETRY_DELAYS = [2.0, 10.0, 30.0]
#: The errors that point to a bug, and are not retried. An unreachable server may cause any other.
_FAULTS_OF_CODE = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, NotImplementedError, TypeError, ValueError),
)


def as_task(name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
    """Run a stage as a Prefect task, which is retried after a fault that may pass.

    The store remembers what is done, so Prefect caches nothing and a retry resumes.
    """
    # Prefect would walk through all arguments and results, looking for its own futures. It also
    # keeps each task until the flow ends, so nothing may stay within the task's reach.
    calls, results = [partial(function, *args, **options)], []

    @task(
        name=name,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=lambda _, __, state: is_retryable(state.result(raise_on_failure=False)),
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    def call() -> None:
        results.append(calls[0]())

    try:
        call()
    finally:
        calls.clear()
    return results.pop()


def is_retryable(error: Any) -> bool:
    """Tell whether an error may be temporary, so that a retry could succeed."""
    disk_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return not disk_full and not isinstance(
        error, (InputError, StoreError, GaveUp, *_FAULTS_OF_CODE)
    )


@contextmanager
def start_engines(work: Work, workers: int | None, scheduler: str | None) -> Iterator[Engines]:
    """Within a flow run, connect to Dask and check that its workers can do the `work`."""
    progress = work.executor.progress
    with (
        progress.also_to(PrefectListener()),
        connect(workers, scheduler, progress) as cluster,
        lending_logins(cluster.roster, work.store, work.listing),
        mmap_large_arrays(),
    ):
        require_access(cluster.roster, work)
        if cluster.dashboard:
            progress.send(Link(DASHBOARD, cluster.dashboard))
        if page := page_link(f"/runs/flow-run/{flow_run.id}"):
            progress.send(Link("Prefect", page))
        yield Engines(cluster, as_task)
