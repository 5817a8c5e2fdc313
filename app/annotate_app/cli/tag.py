"""The `tag` command, which gives keywords to images without learning from them."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import say, show
from annotate_app.launching import launch


def tag(
    source: options.Source,
    store: options.StoreLocation,
    model: options.Model = None,
    top: Annotated[
        str | None, Option(metavar="N|all", help="Give each image its N best words.")
    ] = None,
    precision: Annotated[
        float | None,
        Option(help="Give only words of which this share is right. 0.8 unless `--top` is given."),
    ] = None,
    out: Annotated[str | None, Option(metavar="FILE", help="A .jsonl or .csv file.")] = None,
    regions: Annotated[
        str | None, Option(metavar="DIR", help="Write a label map for each image.")
    ] = None,
    overlays: Annotated[
        str | None, Option(metavar="DIR", help="Write each image with its regions drawn in.")
    ] = None,
    index: Annotated[bool, Option(help="Add the images to the search index.")] = True,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    boxes: Annotated[bool, Option("--boxes", help="Also give a box for each object.")] = False,
) -> None:
    """Give keywords to images. Their own keywords are never learned from.

    `--store` may be an exported model, which needs no cluster.
    """
    from annotate_dask.export.tag_outputs import TagOptions
    from annotate_dask.models.calibration.suggestion_limits import Choice
    from annotate_dask.snapshot.snapshot import Snapshot

    settings = options.read_settings(config, assignments)
    outputs = TagOptions(Choice.parse(top, precision).top, precision, out, regions, overlays, boxes)
    snapshot = Snapshot.open(store)
    asked: dict[str, Any] = {"source": source, "store": store, "model": model, "index": index}
    images = launch("tag", workers, scheduler, **asked, **vars(outputs), settings=settings)
    for image in () if out else images:
        for line in summaries.keyword_lines(image):
            show(line)
    summaries.summarise(images.run, store)
    for what, path in (("Keywords", out), ("Label maps", regions), ("Overlays", overlays)):
        if path:
            say(f"{what} are in {path}")
    if not any(image.keywords for image in images):
        say("No word was sure enough: lower --precision, or give --top N.")
    elif not (top or model or snapshot.manifest.is_model):
        summaries.note_unmeasured_precision(snapshot)
    if not snapshot.manifest.is_model:
        summaries.suggest_next(store)
