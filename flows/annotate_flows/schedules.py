"""Serving the flow `run` as a Prefect deployment on a schedule."""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from typing import Any

from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import TerminationSignal
from prefect.runner import Runner
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError
from tzlocal import get_localzone_name

from annotate_dask.cluster.display import StandardError
from annotate_dask.cluster.events import Link, Notice
from annotate_dask.errors import InputError
from annotate_flows.flows import run
from annotate_flows.server import page_link
from annotate_storage.records import content_name

#: The processes that a schedule may use. One is for the run that works. In the other, each run that
#: comes due meanwhile finds the store locked and is cancelled, so none pile up.
PROCESSES_AT_ONCE = 2


def parse_cron(cron: str, timezone: str | None) -> CronSchedule:
    """Return the schedule for a cron expression, in `timezone` or else in this machine's zone."""
    try:
        return CronSchedule(cron=cron, timezone=timezone or get_localzone_name())
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("cron",):
            raise InputError(f"--cron {cron!r}: give five fields, such as '0 2 * * *'") from None
        raise InputError(f"--timezone {timezone!r}: give a name such as Europe/Paris") from None


def serve_run(when: CronSchedule, parameters: dict[str, Any], name: str | None = None) -> None:
    """Run the flow `run` with `parameters` on a schedule, until interrupted.

    An interruption pauses the schedule. The deployment's `name` is by default made from the store
    and the source.
    """
    # Two schedules of one name would replace each other.
    place = re.sub(r"\W+", "-", parameters["store"].rpartition("/")[2]).strip("-")
    name = name or f"{place}-{content_name(parameters['source'], parameters['store'])[:6]}"
    runner = Runner(name=name, pause_on_shutdown=True, limit=PROCESSES_AT_ONCE)
    deployment = runner.add_flow(
        run,
        name=name,
        schedules=[when],
        parameters=parameters,
        # This also removes a limit that the deployment already has, with any slot stuck in it.
        concurrency_limit=None,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    show = StandardError()
    times = f"'{when.cron}' ({when.timezone})"
    show(Notice(f"{run.name}/{name} is scheduled for {times}. Ctrl-C stops it."))
    if link := page_link(f"/deployments/deployment/{deployment}"):
        show(Link("Prefect", link))
    with suppress(KeyboardInterrupt, TerminationSignal):
        asyncio.run(runner.start())
