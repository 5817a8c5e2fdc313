"""Running a flow from the command line."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from annotate_dask.errors import InputError

_PREFECT_DEFAULTS = {
    "PREFECT_SERVER_ALLOW_EPHEMERAL_MODE": "true",
    # The temporary server can take longer than Prefect's 20 seconds to make its database.
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "DO_NOT_TRACK": "1",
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


def launch(flow: str, workers: int | None, scheduler: str | None, **parameters: Any) -> Any:
    """Local workers start first, so that they get ready while Prefect does."""
    from annotate_dask.cluster.connection import local_scheduler, reach

    check_cluster_options(workers, scheduler)
    configure_prefect()
    with ExitStack() as stack:
        if scheduler is None:
            scheduler, workers = stack.enter_context(local_scheduler(workers))
        else:
            reach(scheduler).close()
        import annotate_flows
        from annotate_flows.server import require_server

        require_server()
        return getattr(annotate_flows, flow)(**parameters, workers=workers, scheduler=scheduler)
