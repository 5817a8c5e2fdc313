"""The `schedule` command, which repeats `run` as a Prefect deployment."""

from __future__ import annotations

import os
from typing import Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.launching import (
    check_cluster_options,
    configure_prefect,
    reporting_to,
    start_prefect,
)


def schedule(
    source: options.Source,
    store: options.StoreLocation,
    cron: Annotated[
        str,
        Option(
            metavar="EXPR",
            help="When to run, as a cron expression: minute, hour, day of the month, month, "
            "and day of the week. For example, `0 2 * * *` runs at 02:00 every day.",
        ),
    ],
    timezone: Annotated[
        str | None,
        Option(
            metavar="ZONE",
            help="The time zone of the schedule, such as Europe/Paris. The default is this "
            "computer's time zone.",
        ),
    ] = None,
    name: Annotated[
        str | None,
        Option(
            help="The name under which Prefect lists this schedule. By default, it is named "
            "after the store."
        ),
    ] = None,
    models: options.Models = None,
    features: options.Features = None,
    words: options.Words = None,
    rebuild_codebooks: options.RebuildCodebooks = False,
    verify: options.Verify = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
) -> None:
    """Repeat `annotate run` on a schedule, such as every night, until you stop this command.

    The schedule appears in Prefect, the program that tracks the runs, as a deployment.
    """
    from annotate_dask.pipeline.request import CommandArguments, Request
    from annotate_dask.sources.listing import source_location

    settings = options.read_settings(config, assignments)
    if words:
        # Each run reads the file, since Prefect refuses to store a long list with the schedule.
        settings["words_file"] = source_location(words)
    check_cluster_options(workers, scheduler)
    asked = CommandArguments("run", source, store, models, features, settings, rebuild_codebooks)
    request = Request.check(asked)
    # Only Prefect's log reports the scheduled runs that start and end.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "error")
    configure_prefect()
    from annotate_flows import schedules

    when = schedules.parse_cron(cron, timezone)
    parameters = {
        **{"source": request.listing.location, "store": request.base.store.location},
        **{"settings": settings},
        **{"models": models, "features": features, "workers": workers, "scheduler": scheduler},
        **{"rebuild_codebooks": rebuild_codebooks, "verify": verify},
    }
    with reporting_to(start_prefect(lasting=True)):
        schedules.serve_run(when, parameters, name)
