"""The `run` and `train` commands, which take in a source and learn from its keywords."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import show, show_json
from annotate_app.launching import check_cluster_options, launch


def run(
    source: options.Source,
    store: options.StoreLocation,
    models: options.Models = None,
    features: options.Features = None,
    words: options.Words = None,
    rebuild_codebooks: options.RebuildCodebooks = False,
    verify: options.Verify = False,
    dry_run: Annotated[
        bool,
        Option(
            "--dry-run",
            help="Only count the photos and keywords, and estimate the download, the time on this "
            "computer and the disk space. Nothing is written or downloaded.",
        ),
    ] = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Read new images, learn from those that have keywords, and suggest keywords for all.

    Afterwards, the images can be searched and their suggestions exported.
    """
    settings = options.read_settings(config, assignments)
    if words:
        settings["words"] = options.read_words(words)
    asked: dict[str, Any] = {
        "source": source,
        "store": store,
        "models": models,
        "features": features,
    }
    extras: dict[str, Any] = {
        "settings": settings,
        "rebuild_codebooks": rebuild_codebooks,
        "verify": verify,
    }
    if dry_run:
        _show_estimate(asked | extras, workers, scheduler, as_json=as_json)
        return
    summaries.summarise(record := launch("run", workers, scheduler, **asked, **extras), store)
    if as_json:
        show_json(record.model_dump())
    else:
        summaries.suggest_next(store)


def train(
    source: options.Source,
    store: options.StoreLocation,
    models: options.Models = None,
    features: options.Features = None,
    words: options.Words = None,
    vocabulary: Annotated[
        str | None,
        Option(
            metavar="FILE",
            help="A text file with one word on each line. Only these words are learned.",
        ),
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
) -> None:
    """Learn from the images that have keywords, even if nothing has changed since last time."""
    settings = options.read_settings(config, assignments)
    if vocabulary:
        settings["vocabulary"] = options.read_words(vocabulary)
    if words:
        settings["words"] = options.read_words(words)
    asked: dict[str, Any] = {
        "source": source,
        "store": store,
        "models": models,
        "features": features,
    }
    summaries.summarise(launch("train", workers, scheduler, **asked, settings=settings), store)
    summaries.suggest_next(store)


def _show_estimate(
    arguments: dict[str, Any], workers: int | None, scheduler: str | None, *, as_json: bool
) -> None:
    from annotate_dask.pipeline.dry_run import estimate_run
    from annotate_dask.pipeline.request import CommandArguments

    check_cluster_options(workers, scheduler)
    estimate = estimate_run(CommandArguments("run", **arguments), workers)
    if scheduler:
        estimate.notes.append("The time is that of this computer alone, without the cluster.")
    if as_json:
        show_json(estimate.model_dump())
    else:
        for line in estimate.lines():
            show(line)
