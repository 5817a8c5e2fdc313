"""One Prefect task for each stage. A task drives Dask from the flow's own process."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec, TypeVar, cast

from prefect import task
from prefect.artifacts import create_link_artifact
from prefect.cache_policies import NO_CACHE

from annotate_dask.cluster.connection import connect
from annotate_dask.errors import InputError
from annotate_dask.pipeline import describing, indexing, scanning
from annotate_dask.pipeline.job import Job
from annotate_dask.progress import Progress
from annotate_storage import StoreError

P = ParamSpec("P")
T = TypeVar("T")

RETRY_DELAYS = [2.0, 10.0]


def stage(name: str, function: Callable[P, T]) -> Callable[P, T]:
    """The store remembers what is done, so Prefect caches nothing and a retry resumes."""
    as_task = task(
        name=name,
        retries=len(RETRY_DELAYS),
        retry_delay_seconds=RETRY_DELAYS,
        retry_condition_fn=_worth_retrying,
        cache_policy=NO_CACHE,
        persist_result=False,
    )
    return cast(Callable[P, T], as_task(function))


@contextmanager
def on_cluster(job: Job, workers: int | None, scheduler: str | None) -> Iterator[None]:
    progress = Progress()
    with connect(workers, scheduler, progress) as cluster:
        job.cluster = cluster
        if cluster.dashboard:
            progress.say(f"Dask dashboard: {cluster.dashboard}")
            create_link_artifact(cluster.dashboard, "Dask dashboard", key="annotate-dashboard")
        yield


def take_in(job: Job) -> None:
    stage("scan", scanning.scan)(job)
    if job.manifest.features is None:
        stage("prepare features", describing.prepare_features)(job)
    stage("describe", describing.describe)(job)


def update_index(job: Job) -> None:
    stage("score", indexing.score)(job)
    stage("index", indexing.build_index)(job)


def _worth_retrying(_task: Any, _task_run: Any, state: Any) -> bool:
    return not isinstance(state.result(raise_on_failure=False), InputError | StoreError)
