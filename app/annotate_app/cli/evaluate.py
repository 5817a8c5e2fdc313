"""The `evaluate` command, which measures models against known keywords and masks."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import say, show_json, show_table
from annotate_app.launching import launch


def evaluate(
    source: options.Source,
    store: options.StoreLocation,
    models: options.Models = None,
    report: Annotated[
        str | None,
        Option(
            metavar="FILE.html", help="Also write the detailed results to this file, as a web page."
        ),
    ] = None,
    as_json: options.Json = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
) -> None:
    """Measure a model's accuracy on images whose true keywords you already know.

    If the images are listed in a table with a `mask` column, the command also measures how well the
    model finds where each word is in a picture.
    """
    settings = options.read_settings(config, assignments)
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
