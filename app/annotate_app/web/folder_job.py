"""The job behind `annotate open`, which takes in a folder's photos while a person watches."""

from __future__ import annotations

import sys
from typing import Any

from annotate_app.launching import launch
from annotate_app.web.jobs import PageListener, run_job, send_news
from annotate_app.web.training_job import report
from annotate_dask.cluster.events import Event, Link, StageAdvanced, StageChanged, StageFinished
from annotate_dask.cluster.progress import Progress


def take_in(location: str, listener: PageListener, folder: str, options: dict[str, Any]) -> None:
    """Do an eager `annotate run` on the folder. The `options` are those of `launch`."""
    has_work = False

    def listen(event: Event) -> None:
        nonlocal has_work
        if not has_work and _is_work(event):
            has_work = True
            send_news(quiet=False)
        if not isinstance(event, Link | StageFinished):  # Dashboards and timings are for operators.
            listener(event)

    listener(StageChanged("look for changes"))
    given: dict[str, Any] = {"source": folder, "store": location, "eager": True, "scheduler": None}
    report([launch("run", progress=Progress(listen), **given, **options)], location)


def _is_work(event: Event) -> bool:
    """Tell whether an event shows that there are new photos or keywords."""
    if isinstance(event, StageAdvanced):
        return event.stage == "describe"
    return isinstance(event, StageChanged) and str(event.stage).startswith("train")


if __name__ == "__main__":
    run_job(take_in, sys.argv[1])
