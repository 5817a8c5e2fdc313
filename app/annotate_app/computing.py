"""The commands that run a flow. Each checks its input before anything starts."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from annotate_app import options as o
from annotate_app import summaries
from annotate_app.launching import launch, learn
from annotate_app.terminal import say, show, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line


def run(
    source: o.Source,
    store: o.StoreLocation,
    models: o.Models = None,
    features: o.Features = None,
    words: o.Words = None,
    rebuild_codebooks: o.RebuildCodebooks = False,
    verify: o.Verify = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Take in new images, learn from those with keywords, tag all, and update the search index."""
    settings = o.read_settings(config, assignments)
    if words:
        settings["words"] = o.read_words(words)
    asked = {"source": source, "store": store, "models": models, "features": features}
    extras = {"settings": settings, "rebuild_codebooks": rebuild_codebooks, "verify": verify}
    summaries.summarise(learn("run", workers, scheduler, **asked, **extras), store)
    summaries.suggest_next(store)


def train(
    source: o.Source,
    store: o.StoreLocation,
    models: o.Models = None,
    features: o.Features = None,
    words: o.Words = None,
    vocabulary: Annotated[
        str | None, Option(metavar="FILE", help="Learn only these words, one a line.")
    ] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Learn from the images with keywords."""
    settings = o.read_settings(config, assignments)
    if vocabulary:
        settings["vocabulary"] = o.read_words(vocabulary)
    if words:
        settings["words"] = o.read_words(words)
    asked = {"source": source, "store": store, "models": models, "features": features}
    summaries.summarise(learn("train", workers, scheduler, **asked, settings=settings), store)
    summaries.suggest_next(store)


def tag(
    source: o.Source,
    store: o.StoreLocation,
    model: o.Model = None,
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
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
    boxes: Annotated[bool, Option("--boxes", help="Also give a box for each object.")] = False,
) -> None:
    """Give keywords to images. Their own keywords are never learned from.

    `--store` may be an exported model, which needs no cluster.
    """
    from annotate_dask.export.tag_outputs import TagOptions
    from annotate_dask.models.calibration.word_choice import Choice
    from annotate_dask.snapshot.snapshot import Snapshot

    settings = o.read_settings(config, assignments)
    options = TagOptions(Choice.parse(top, precision).top, precision, out, regions, overlays, boxes)
    snapshot = Snapshot.open(store)
    if snapshot.manifest.is_model:
        from annotate_dask.cluster.progress import Progress
        from annotate_dask.export.tagging_alone import tag_source
        from annotate_dask.settings import Settings

        own = Settings.parse(
            {**snapshot.manifest.settings, **{k: v for k, v in settings.items() if v}}
        )
        images, run = tag_source(snapshot, snapshot.model(model), source, options, own, Progress())
    else:
        from annotate_dask.pipeline.request import Asked
        from annotate_dask.pipeline.tag import check_options
        from annotate_dask.pipeline.work import begin

        asked = Asked("tag", source, store, [model] if model else None, None, settings, index=index)
        parameters = {"source": source, "store": store, "model": model, "settings": settings}
        with begin(asked, partial(check_options, options)):
            tags = launch("tag", workers, scheduler, **parameters, **vars(options), index=index)
        images, run = tags, tags.run
    for image in () if out else images:
        for line in summaries.keyword_lines(image):
            show(line)
    summaries.summarise(run, store)
    for what, path in (("Keywords", out), ("Label maps", regions), ("Overlays", overlays)):
        if path:
            say(f"{what} are in {path}")
    if not any(image.keywords for image in images):
        say("No word was sure enough: lower --precision, or give --top N.")
    elif not (top or model or snapshot.manifest.is_model):
        summaries.qualify_precision(snapshot)
    if not snapshot.manifest.is_model:
        summaries.suggest_next(store)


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
    from annotate_dask.export.overwrite_guard import check_replaceable
    from annotate_dask.pipeline.request import Asked
    from annotate_dask.pipeline.work import begin

    settings = o.read_settings(config, assignments)
    if report:
        check_replaceable(report, ".html")
    parameters = {"source": source, "store": store, "models": models, "settings": settings}
    with begin(Asked("evaluate", source, store, models, None, settings)):
        evaluation = launch("evaluate", workers, scheduler, **parameters, report_file=report)
    if as_json:
        show_json(evaluation.to_json())
    else:
        table = evaluation.table()
        show_table(table, "<" + ">" * (len(table[0]) - 1))
    summaries.summarise(evaluation.run, store)
    if report:
        say(f"The report is in {report}")


def demo(
    folder: Annotated[
        Path, Argument(metavar="[DIR]", help="Where the pictures and the store go.")
    ] = Path("annotate-demo"),
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Draw a small collection and do the whole job on it, without a network."""
    from annotate_app.asking import search
    from annotate_dask.demo import draw_collection
    from annotate_dask.export.output_paths import check_output_folder
    from annotate_dask.settings import Settings

    settings, store = o.read_settings(config, assignments), str(folder / "store")
    Settings.parse(settings)
    check_output_folder(str(folder))
    mark = folder / ".annotate-demo"
    ours = ("images", "masks", "photos.csv", "answers.csv", "classes.txt", "store")
    if not mark.exists() and any((folder / name).exists() for name in ours):
        raise InputError(f"{folder} has files that the demo would overwrite: name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()
    say(f"Drawing a collection in {folder}. Two thirds of its pictures have keywords.")
    draw_collection(folder)
    asked = {"source": str(folder / "photos.csv"), "store": store, "features": "classic"}
    summaries.summarise(learn("run", workers, scheduler, **asked, settings=settings), store)

    sheet = str(folder / "search.jpg")
    show()
    show(f"$ annotate search boat sun --store {command_line(store)} --limit 8")
    search(["boat", "sun"], store=store, limit=8, sheet=sheet)
    answers = str(folder / "answers.csv")
    summaries.suggest(
        ["serve", "--store", store],
        ["tag", answers, "--store", store, "--overlays", str(folder / "overlays")],
        ["evaluate", answers, "--store", store, "--report", str(folder / "report.html")],
        ["status", "--store", store],
    )
