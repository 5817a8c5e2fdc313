"""The `evaluate` command, which measures models against known keywords and masks."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options as o
from annotate_app.cli import summaries
from annotate_app.cli.terminal import say, show_json, show_table
from annotate_app.launching import launch


def evaluate(
    source: o.Source,
    store: o.StoreLocation,
    models: o.Models = None,
    report: Annotated[
        str | None, Option(metavar="FILE.html", help="Also write a page with the details.")
    ] = None,
    as_json: o.Json = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Measure models against a table's keywords, and its masks if it has a `mask` column."""
    settings = o.read_settings(config, assignments)
    parameters: dict[str, Any] = {
        "source": source,
        "store": store,
        "models": models,
        "settings": settings,
    }
    evaluation = launch("evaluate", workers, scheduler, **parameters, report_file=report)
    if as_json:
        show_json(evaluation.to_json())
    else:
        table = evaluation.table()
        show_table(table, "<" + ">" * (len(table[0]) - 1))
    summaries.summarise(evaluation.run, store)
    if report:
        say(f"The report is in {report}")
