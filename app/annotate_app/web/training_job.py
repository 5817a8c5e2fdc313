"""The job behind the page's Train button, which does `annotate run` on the training sources."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from annotate_app.cli import summaries
from annotate_app.launching import launch
from annotate_app.web.jobs import PageListener, run_job, send_news
from annotate_app.web.messages import for_the_page
from annotate_dask.cluster.events import StageChanged
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.io.files import login_problem
from annotate_dask.pipeline.summary import count, learning_lines
from annotate_dask.sources.listing import is_within_reach
from annotate_storage import Store
from annotate_storage.lock import writing
from annotate_storage.schema import Run


def train(
    location: str, listener: PageListener, workers: int | None, scheduler: str | None
) -> None:
    """Do `annotate run` on each source that the store learns from, and report unreachable ones."""
    store = Store.open(location)
    learned = [facts.location for facts in store.manifest().sources.values() if facts.learned]
    if not learned:
        raise InputError(f"{location} has no source yet: start with `annotate run SOURCE`")
    if not (sources := list(filter(is_within_reach, learned))):
        away = f"{learned[0]} is out of reach: was it moved, or its disk unplugged?"
        raise InputError(login_problem(learned[0]) or away)
    listener(StageChanged("look for changes"))
    notes = [
        f"{own} was left as it was: {login_problem(own) or 'it is out of reach'}."
        for own in {*learned} - {*sources}
    ]
    runs = []
    with writing(store, "run"):
        for source in sources:
            run = launch(
                "run",
                workers,
                scheduler,
                progress=Progress(listener),
                with_page=True,
                source=source,
                store=location,
            )
            runs.append(run)
    report(runs, location, notes)


def report(runs: Sequence[Run], location: str, notes: Sequence[str] = ()) -> None:
    """Log the summaries of a job's runs, and tell the page what they have gained and skipped."""
    from annotate_dask.pipeline.train import NO_KEYWORDS

    # Where there are no keywords, the page has advice of its own.
    said = (note for run in runs for note in run.notes if note != NO_KEYWORDS)
    gained = []
    for run in runs:
        suggested = summaries.summarise(run, location)
        if run.described:
            gained.append(f"Found {count(min(run.described, run.images), 'new photo')}.")
        gained += filter(None, [*learning_lines(run, Store.open(location)), suggested])
    send_news(
        gained=gained,
        notes=[*notes, *(for_the_page(note, location) for note in said)],
        skipped=sum(len(run.skipped) for run in runs),
        runs=[run.id for run in runs],
    )


if __name__ == "__main__":
    run_job(train, sys.argv[1])
