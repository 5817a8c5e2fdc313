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
    top: options.Top = None,
    precision: options.Precision = None,
    out: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="Write the keywords to this .jsonl or .csv file, instead of printing them.",
        ),
    ] = None,
    regions: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Write a label map for each image to this folder: a PNG file whose pixel "
            "values say which word is seen at each point.",
        ),
    ] = None,
    overlays: Annotated[
        str | None,
        Option(
            metavar="DIR",
            help="Write a picture of each image to this folder, with the region of each word "
            "marked on it.",
        ),
    ] = None,
    index: Annotated[
        bool, Option(help="Whether to add the images to the store, so that searches find them.")
    ] = True,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    boxes: Annotated[
        bool, Option("--boxes", help="Also report a rectangle around each object that is found.")
    ] = False,
) -> None:
    """Suggest keywords for images, without learning from any keywords that they already have.

    `--store` can also name a model that `annotate export --format model` has written. Such a model
    runs without a Dask cluster.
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
