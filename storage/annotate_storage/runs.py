"""The history of a store: one JSON file for each run of a command, including those that failed."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby

from pydantic import ValidationError

from annotate_storage.passwords import hide_passwords, in_json
from annotate_storage.schema import Run
from annotate_storage.store import Damaged, Store

FOLDER = "runs"
RUNS_KEPT = 1000


def write_run(store: Store, run: Run) -> None:
    """Save a run's record under the run's id."""
    store.write_json(f"{FOLDER}/{run.id}.json", run.model_dump())


def read_run(store: Store, run_id: str) -> Run:
    """Read a run's record, with any password in it hidden.

    A record that cannot be read comes back as a run whose `error` says so.
    """
    path = f"{FOLDER}/{run_id}.json"
    try:
        return Run.model_validate(in_json(store.read_json(path), hide_passwords))
    except (Damaged, ValidationError):
        return run_known_by_id(run_id, "unknown", f"its record, {store.url(path)}, is damaged")


def latest_runs(store: Store) -> Iterator[Run]:
    """Read the records of all runs, the latest first."""
    names = (name.removesuffix(".json") for name in reversed(store.children(FOLDER)))
    # Ids tell the time only to the second.
    for _, own in groupby(names, key=lambda name: name.rpartition("-")[0]):
        runs = (read_run(store, name) for name in own)
        yield from sorted(runs, key=lambda run: run.started, reverse=True)


def forget_old_runs(store: Store) -> None:
    """Remove the records of all but the latest `RUNS_KEPT` runs."""
    for name in store.children(FOLDER)[:-RUNS_KEPT]:
        store.remove(f"{FOLDER}/{name}")


def run_known_by_id(run_id: str, command: str, error: str) -> Run:
    """Make a stand-in for a run that has no readable record, with the start time in its id."""
    started = datetime.fromtimestamp(0, UTC)
    with suppress(ValueError):
        started = datetime.strptime(run_id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
    when = started.isoformat(timespec="milliseconds")
    return Run(id=run_id, command=command, source="", started=when, error=error)
