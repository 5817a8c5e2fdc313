"""Work on Prefect and Dask: a task for each stage, which drives Dask from the flow's process."""

from __future__ import annotations

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.artifacts import create_link_artifact
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.settings import get_current_settings

from annotate_dask.access import without_token
from annotate_dask.cluster.checks import require_sight
from annotate_dask.cluster.connection import connect
from annotate_dask.cluster.memory import large_arrays_apart
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.io.files import is_there
from annotate_dask.pipeline.lending import lending_logins
from annotate_dask.pipeline.work import Work
from annotate_dask.sources.base import Listing
from annotate_flows.server import page_link
from annotate_storage import StoreError
from annotate_storage.schema import MANIFEST

P = ParamSpec("P")
T = TypeVar("T")

RETRY_DELAYS = [2.0, 10.0, 30.0]
IMAGES_TO_TRY = 100
# Named this way round, since an object store or Dask may raise anything when it is away.
_FAULTS_OF_CODE = (
    *(ArithmeticError, AssertionError, AttributeError, ImportError, LookupError),
    *(NameError, NotImplementedError, TypeError, ValueError),
)


def as_task(name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
    """The store remembers what is done, so Prefect caches nothing and a retry resumes."""
    # Prefect would walk through all arguments and results, looking for its own futures. It also
    # keeps each task until the flow ends, so nothing may stay within the task's reach.
    calls, results = [partial(function, *args, **options)], []

    @task(
        name=name,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=lambda _, __, state: may_pass(state.result(raise_on_failure=False)),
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


def may_pass(error: Any) -> bool:
    """Whether waiting could help."""
    disk_full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return not disk_full and not isinstance(error, (InputError, StoreError, *_FAULTS_OF_CODE))


@contextmanager
def on_engines(
    work: Work, workers: int | None, scheduler: str | None, source: Listing | None = None
) -> Iterator[None]:
    progress = Progress()
    with (
        connect(workers, scheduler, progress) as cluster,
        lending_logins(cluster.client, work.store, source),
        large_arrays_apart(),
    ):
        # The lock tells this store from a copy of it.
        own = work.lock.path if work.lock else MANIFEST
        require_sight(cluster.client, "the store", work.store.url(own))
        urls = (entry.url for entry in (source.entries[:IMAGES_TO_TRY] if source else ()))
        for url in islice(filter(is_there, urls), 1):
            require_sight(cluster.client, "the source", url)
        work.cluster, work.stage = cluster, as_task
        if cluster.dashboard:
            progress.say(f"Dask dashboard: {cluster.dashboard}")
            # Anyone could read the dashboard's token from a Prefect server without a password.
            has_password = get_current_settings().api.auth_string
            link = cluster.dashboard if has_password else without_token(cluster.dashboard)
            create_link_artifact(link, "Dask dashboard", key="annotate-dashboard")
        if page := page_link(f"/runs/flow-run/{flow_run.id}"):
            progress.say(f"Prefect: {page}")
        yield
