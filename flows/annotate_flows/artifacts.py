"""What Prefect shows of a run: its events in the log, its links, and its closing summary."""

from __future__ import annotations

import logging
import re
from collections.abc import Sequence
from contextvars import copy_context

from prefect import get_run_logger
from prefect.artifacts import create_link_artifact, create_markdown_artifact
from prefect.logging.handlers import APILogHandler
from prefect.settings import get_current_settings

from annotate_dask.access import without_token
from annotate_dask.cluster.display import LogLines
from annotate_dask.cluster.events import Event, Link
from annotate_dask.evaluation.results import as_text
from annotate_dask.pipeline.summary import printable, summary_lines
from annotate_dask.pipeline.work import Work
from annotate_storage.model_versions import read_card

MOST_SKIPPED = 50
DASHBOARD = "Dask dashboard"


class PrefectListener:
    """A listener that renders events in the current flow run, as log lines and link artifacts."""

    def __init__(self) -> None:
        # A run's logger would print each line too, which the terminal has shown already.
        logger = logging.Logger("annotate")
        logger.addHandler(APILogHandler())
        # Events may come from another thread, to which Prefect's current run is unknown.
        context = copy_context()
        self._lines = LogLines(
            lambda line: context.copy().run(logger.info, "%s", printable(line.strip()))
        )

    def __call__(self, event: Event) -> None:
        if not isinstance(event, Link):
            self._lines(event)
        elif event.name == DASHBOARD:
            # Anyone could read the dashboard's token from a Prefect server without a password.
            has_password = get_current_settings().api.auth_string
            url = event.url if has_password else without_token(event.url)
            create_link_artifact(url, event.name, key="annotate-dashboard")


def report(work: Work) -> None:
    """Write a command's closing summary to the flow run's log, and attach it as an artifact."""
    if not work.listing:  # Only a command that takes in a source has anything to count.
        return
    for line in summary_lines(work.run, work.store):
        get_run_logger().info("%s", printable(line))
    create_markdown_artifact(
        summary(work),
        key=f"annotate-{work.run.command}",
        description=f"Summary of `annotate {work.run.command}`",
    )


def summary(work: Work) -> str:
    """Return the counts, models, figures, skipped files and times of a run as Markdown."""
    run = work.run
    counts = ("images", "labelled", "described", "removed", "tagged")
    cards = [read_card(work.store, version) for version in run.trained]
    tables: list[Sequence[Sequence[object]]] = [
        [[name.capitalize() for name in counts], [getattr(run, name) for name in counts]],
        [
            ["Trained", "Images", "Words", "mAP, out of fold"],
            *(
                [c.version, c.images, len(c.words), as_text(c.mean_average_precision)]
                for c in cards
            ),
        ],
        work.figures,
        [
            [f"Skipped ({len(run.skipped)})", "Reason"],
            *([skipped.image, skipped.reason] for skipped in run.skipped[:MOST_SKIPPED]),
        ],
        [
            ["Stage", "Seconds"],
            *([k, f"{v:.1f}"] for k, v in work.executor.progress.seconds.items()),
        ],
    ]
    parts = [f"# annotate {run.command}", _escape(run.source), *map(_escape, run.notes)]
    return "\n\n".join(parts + [_table(rows) for rows in tables if len(rows) > 1]) + "\n"


def _table(rows: Sequence[Sequence[object]]) -> str:
    lines = [[_escape(str(cell)) for cell in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape(text: str) -> str:
    """Escape text for Markdown, so that a user's file names cannot turn into markup."""
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", lambda m: f"&#{ord(m[0])};", " ".join(text.split()))
