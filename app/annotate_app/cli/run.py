"""The `run` and `train` commands, which take in a source and learn from its keywords."""

from __future__ import annotations

from typing import Annotated, Any

from typer import Option

from annotate_app.cli import options as o
from annotate_app.cli import summaries
from annotate_app.launching import launch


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
    summaries.summarise(launch("run", workers, scheduler, **asked, **extras), store)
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
    asked: dict[str, Any] = {
        "source": source,
        "store": store,
        "models": models,
        "features": features,
    }
    summaries.summarise(launch("train", workers, scheduler, **asked, settings=settings), store)
    summaries.suggest_next(store)
