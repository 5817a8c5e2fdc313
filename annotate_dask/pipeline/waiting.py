"""Telling the user what a command is waiting for, and when it will give up."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from annotate_dask.cluster.events import Waiting
from annotate_dask.pipeline.executor import Executor
from annotate_storage.silence import Wait, server_waits

#: A shorter wait is not worth a word.
SECONDS_UNSAID = 5.0
SECONDS_BETWEEN_LOOKS = 1.0


@contextmanager
def reporting_waits(executor: Executor) -> Iterator[None]:
    """Within this context, send `Waiting` events for any server, scheduler or worker that is away.

    A thread sends them, because the command's own thread is the one that waits.
    """
    done = threading.Event()

    def report() -> None:
        said: str | None = None
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            waits = [*server_waits(), *executor.cluster.waits()]
            waits = [wait for wait in waits if min(SECONDS_UNSAID, wait.limit / 2) < wait.seconds]
            if said not in {wait.what for wait in waits} and (said or waits):
                first = min(waits, key=lambda wait: wait.limit - wait.seconds, default=None)
                executor.progress.send(Waiting(first and _sentence(first)))
                said = first and first.what

    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        done.set()
        reporter.join()


def _sentence(wait: Wait) -> str:
    end = datetime.now(UTC) + timedelta(seconds=wait.limit - wait.seconds)
    return (
        f"Waiting for {wait.what}. This command gives up after {wait.limit:g} seconds, "
        f"at {end:%H:%M:%S} UTC."
    )
