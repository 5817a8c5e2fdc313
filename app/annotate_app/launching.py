"""Running a flow from the command line."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from annotate_app.prefect_server import OwnServer, own_server
from annotate_dask.errors import InputError

if TYPE_CHECKING:
    from annotate_storage.schema import Run

_PREFECT_DEFAULTS = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # The command reports progress and errors itself. Prefect's server still gets the logs.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


def check_cluster_options(workers: int | None, scheduler: str | None) -> None:
    if workers and scheduler:
        raise InputError("give --workers or --scheduler, not both")


def configure_prefect() -> None:
    """Before Prefect is imported. What the user has set stays."""
    for name, value in _PREFECT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def start_prefect(*, lasting: bool = False) -> OwnServer | None:
    """Set a server going unless the user has one."""
    configure_prefect()
    from prefect.settings import get_current_settings

    return None if get_current_settings().api.url else own_server(lasting=lasting)


@contextmanager
def reporting_to(server: OwnServer | None) -> Iterator[None]:
    """That server once it answers, or else the user's."""
    from annotate_flows.server import require_server

    require_server()
    with server.in_use() if server else nullcontext():
        yield


def launch(flow: str, workers: int | None, scheduler: str | None, **parameters: Any) -> Any:
    """Prefect's server, the local workers and this process all get ready side by side."""
    check_cluster_options(workers, scheduler)
    server = start_prefect()
    from annotate_dask.cluster.connection import local_scheduler, reach
    from annotate_dask.cluster.memory import many_small_objects

    with ExitStack() as stack:
        stack.enter_context(many_small_objects())
        if scheduler is None:
            scheduler, workers = stack.enter_context(local_scheduler(workers))
        else:
            reach(scheduler).close()
        import annotate_flows

        stack.enter_context(reporting_to(server))
        return getattr(annotate_flows, flow)(**parameters, workers=workers, scheduler=scheduler)


def learn(command: str, workers: int | None, scheduler: str | None, **parameters: Any) -> Run:
    """Launch `run` or `train`, once its input has been checked and its store locked."""
    check_cluster_options(workers, scheduler)
    with unless_light(command, scheduler, **parameters) as done:
        return done or launch(command, workers, scheduler, **parameters)


@contextmanager
def unless_light(command: str, scheduler: str | None, **parameters: Any) -> Iterator[Run | None]:
    """The finished run if it needed no engines. Otherwise, its flow is to be launched within."""
    from annotate_dask.cluster.memory import many_small_objects
    from annotate_dask.pipeline.idling import finish_if_idle
    from annotate_dask.pipeline.request import Asked
    from annotate_dask.pipeline.work import begin

    with many_small_objects(), begin(Asked(command, **parameters)) as (work, request):
        yield work.run if not scheduler and finish_if_idle(work, request) else None


def amend(
    flow: str, command: str, store: str, workers: int | None, scheduler: str | None, **change: str
) -> None:
    """The flow would lock the store too, but only after its slow start."""
    from annotate_storage import Store
    from annotate_storage.lock import writing

    with writing(Store.open(store), command):
        launch(flow, workers, scheduler, store=store, **change)
