"""A run's counts and figures, in Prefect's log and as a Markdown artifact."""

from __future__ import annotations

import re
from collections.abc import Sequence

from prefect import get_run_logger
from prefect.artifacts import create_markdown_artifact

from annotate_dask.evaluation.results import Evaluation, as_text
from annotate_dask.pipeline.summary import printable, summary_lines
from annotate_dask.pipeline.work import Work
from annotate_storage.versions import read_card

MOST_SKIPPED = 50


def report(work: Work, evaluation: Evaluation | None = None) -> None:
    for line in summary_lines(work.run, work.store):
        get_run_logger().info("%s", printable(line))
    create_markdown_artifact(
        summary(work, evaluation),
        key=f"annotate-{work.run.command}",
        description=f"Summary of `annotate {work.run.command}`",
    )


def summary(work: Work, evaluation: Evaluation | None = None) -> str:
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
        evaluation.table() if evaluation else [],
        [
            [f"Skipped ({len(run.skipped)})", "Reason"],
            *([skipped.image, skipped.reason] for skipped in run.skipped[:MOST_SKIPPED]),
        ],
        [
            ["Stage", "Seconds"],
            *([k, f"{v:.1f}"] for k, v in work.cluster.progress.seconds.items()),
        ],
    ]
    parts = [f"# annotate {run.command}", _escape(run.source), *map(_escape, run.notes)]
    return "\n\n".join(parts + [_table(rows) for rows in tables if len(rows) > 1]) + "\n"


def _table(rows: Sequence[Sequence[object]]) -> str:
    lines = [[_escape(str(cell)) for cell in row] for row in rows]
    lines.insert(1, ["---"] * len(rows[0]))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _escape(text: str) -> str:
    """File names are the user's, and must not turn into markup."""
    return re.sub(r"[\\`*_\[\]<>|&#!~$]", lambda m: f"&#{ord(m[0])};", " ".join(text.split()))
