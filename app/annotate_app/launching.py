"""Running a command that computes, and starting Prefect and Dask if it turns out to need them."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from typing import TYPE_CHECKING, Any

from annotate_dask.errors import InputError

if TYPE_CHECKING:
    from annotate_app.prefect_server import OwnServer
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.pipeline.executor import Engines, Executor
    from annotate_dask.pipeline.work import Work

_PREFECT_DEFAULTS = {
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    # The command reports progress and errors itself. Prefect's server still gets the logs.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


def check_cluster_options(workers: int | None, scheduler: str | None) -> None:
    """Refuse a number of local workers together with the address of another cluster."""
    if workers and scheduler:
        raise InputError("give --workers or --scheduler, not both")


def configure_prefect() -> None:
    """Set the environment variables for Prefect that the user has not set to our defaults.

    Call this before `prefect` is imported.
    """
    for name, value in _PREFECT_DEFAULTS.items():
        os.environ.setdefault(name, value)


def start_prefect(*, lasting: bool = False) -> OwnServer | None:
    """Start a Prefect server without waiting for it. Return None if the user has a server.

    A `lasting` server has a web page and runs schedules, but takes longer to start.
    """
    configure_prefect()
    from prefect.settings import get_current_settings

    from annotate_app.prefect_server import own_server

    return None if get_current_settings().api.url else own_server(lasting=lasting)


@contextmanager
def reporting_to(server: OwnServer | None) -> Iterator[None]:
    """Within this context, flows report to `server`, or to the user's own if that is None."""
    from annotate_flows.server import require_server

    require_server()
    with server.in_use() if server else nullcontext():
        yield


def launch(
    flow: str,
    workers: int | None,
    scheduler: str | None,
    *,
    progress: Progress | None = None,
    with_page: bool = False,
    **parameters: Any,
) -> Any:
    """Run the command that `flow` names in `pipeline.commands`, and return its result.

    The function gets the `parameters`. `executor_for` describes the other arguments.
    """
    from annotate_dask.cluster.memory import many_small_objects
    from annotate_dask.pipeline import commands

    executor = executor_for(flow, workers, scheduler, parameters, progress, with_page=with_page)
    with many_small_objects():
        return getattr(commands, flow)(executor, **parameters)


def executor_for(
    flow: str,
    workers: int | None,
    scheduler: str | None,
    parameters: dict[str, Any],
    progress: Progress | None = None,
    *,
    with_page: bool = False,
) -> Executor:
    """Return an executor that imports neither Prefect nor Dask until a stage needs them.

    From then on, Prefect records the command as a run of `flow` with these `parameters`. Events go
    to `progress`, by default to standard error. If a Prefect server has to be started, it serves
    its web page only `with_page`, since that takes longer.
    """
    from annotate_dask.cluster.display import StandardError
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.pipeline.executor import MOST_IN_PROCESS, MOST_WHILE_WATCHED, Executor

    check_cluster_options(workers, scheduler)

    @contextmanager
    def start(work: Work) -> Iterator[Engines]:
        with ExitStack() as stack:
            # Prefect's server, the local workers and this process all get ready side by side.
            with work.executor.progress.untimed("start the workers"):
                server = start_prefect(lasting=with_page)
                address, n_workers = _reach_or_start_dask(stack, workers, scheduler)
                import annotate_flows
                from annotate_flows.artifacts import report
                from annotate_flows.decorator import flow_run
                from annotate_flows.engines import start_engines

                import_module("annotate_dask.pipeline.stages")
                stack.enter_context(reporting_to(server))
            recorded = parameters | {"workers": n_workers, "scheduler": address}
            recorded.pop("eager", None)  # Nobody watches a flow that is run again from Prefect.
            stack.enter_context(flow_run(getattr(annotate_flows, flow), recorded))
            with start_engines(work, n_workers, address) as engines:
                yield engines
            report(work)

    most = MOST_WHILE_WATCHED if parameters.get("eager") else MOST_IN_PROCESS
    progress = progress or Progress(StandardError())
    return Executor(progress, start, always=bool(scheduler), most_in_process=most)


def _reach_or_start_dask(
    stack: ExitStack, workers: int | None, scheduler: str | None
) -> tuple[str, int | None]:
    """Return a scheduler's address, and the number of workers to wait for."""
    from annotate_dask.cluster.connection import local_scheduler, reach

    if scheduler is None:
        return stack.enter_context(local_scheduler(workers))
    reach(scheduler).close()
    return scheduler, workers
