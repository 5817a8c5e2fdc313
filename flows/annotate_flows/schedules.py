"""`run` as a Prefect deployment on a schedule."""

from __future__ import annotations

import re
from typing import Any

from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.client.schemas.schedules import CronSchedule
from prefect.types.entrypoint import EntrypointType
from pydantic import ValidationError
from tzlocal import get_localzone_name

from annotate_dask.errors import InputError
from annotate_flows.flows import run
from annotate_storage.records import content_name

# A run that comes due while another works is cancelled: the next one takes in all that is new.
ONE_AT_A_TIME = ConcurrencyLimitConfig(
    limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW
)


def parse_cron(cron: str, timezone: str | None) -> CronSchedule:
    try:
        return CronSchedule(cron=cron, timezone=timezone or get_localzone_name())
    except ValidationError as error:
        if error.errors()[0]["loc"] == ("cron",):
            raise InputError(f"--cron {cron!r}: give five fields, such as '0 2 * * *'") from None
        raise InputError(f"--timezone {timezone!r}: give a name such as Europe/Paris") from None


def serve_run(when: CronSchedule, parameters: dict[str, Any], name: str | None = None) -> None:
    """Until interrupted, which pauses the schedule."""
    # Two schedules of one name would replace each other.
    place = re.sub(r"\W+", "-", parameters["store"].rpartition("/")[2]).strip("-")
    run.serve(
        name=name or f"{place}-{content_name(parameters['source'], parameters['store'])[:6]}",
        schedules=[when],
        parameters=parameters,
        global_limit=ONE_AT_A_TIME,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
