"""The `evaluate` command, which measures models against known keywords, masks and boxes."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import say, show, show_json, show_table
from annotate_app.launching import launch


def evaluate(
    source: options.Source,
    store: options.StoreLocation,
    models: options.Models = None,
    split: Annotated[
        str | None,
        Option(metavar="NAME", help="Use only this part of the dataset, such as `val` or `test`."),
    ] = None,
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
    model finds where each word is in a picture. If they have boxes, as COCO, YOLO, Pascal VOC
    and Label Studio do, it measures how many of those the model finds.
    """
    settings = options.read_settings(config, assignments)
    parameters: dict[str, Any] = {
        "source": source,
        "store": store,
        "models": models,
        "settings": settings,
        "split": split,
    }
    evaluation = launch("evaluate", workers, scheduler, **parameters, report_file=report)
    if as_json:
        show_json(evaluation.to_json())
    else:
        table = evaluation.table()
        show_table(table, "<" + ">" * (len(table[0]) - 1))
        for result in (result for result in evaluation.results if result.boxes):
            show()
            show(f"The boxes of {result.card.name}, at an IoU of 0.5:")
            show_table(result.box_table(), "<>>>>>>")
    summaries.summarise(evaluation.run, store)
    if report:
        say(f"The report is in {report}")
