"""The commands that keep a store going from night to night."""

from __future__ import annotations

import os
from collections import Counter
from typing import Annotated

from typer import Option

from annotate_app import options as o
from annotate_app.launching import (
    check_cluster_options,
    configure_prefect,
    launch,
    reporting_to,
    start_prefect,
)
from annotate_app.terminal import say, show, show_json, show_table
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.summary import count


def models(
    store: o.StoreLocation,
    restore: Annotated[
        str | None, Option(metavar="VERSION", help="Put this version in service.")
    ] = None,
    as_json: o.Json = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """List the model versions with their figures, or put one of them in service."""
    from annotate_dask.pipeline import restore as restoring
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.snapshot.status import list_versions

    if restore:
        restoring.restore(Snapshot.open(store), restore)
        _amend("restore", "restore", store, workers, scheduler, version=restore)
        say(f"{restore} is in service.")
    versions = list_versions(Snapshot.open(store))
    if as_json:
        show_json(versions)
    elif not versions:
        show("No model has been trained yet.")
    else:
        rows = (
            [
                v["version"],
                f"{v['images']:,}",
                f"{v['words']:,}",
                "unknown" if v["map"] is None else f"{100 * v['map']:.1f}",
                "in service"
                if v["in_service"]
                else v["objection"] and f"held back: {v['objection']}",
            ]
            for v in versions
        )
        headings = ["Version", "Images", "Words", "mAP, out of fold", ""]
        show_table([headings, *([cell or "" for cell in row] for row in rows)], "<>>><")


def sources(
    store: o.StoreLocation,
    move: Annotated[
        tuple[str, str] | None,
        Option(metavar="OLD NEW", help="A source has moved, or a folder that holds several."),
    ] = None,
    forget: Annotated[
        str | None,
        Option(metavar="SOURCE", help="Let a source go, or a folder within one. No photo changes."),
    ] = None,
    as_json: o.Json = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """List the folders and tables that the store has taken in, or move or forget one."""
    from annotate_dask.pipeline import relocate
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.snapshot.status import list_sources

    if move and forget:
        raise InputError("give --move or --forget, not both")
    if move:
        relocate.move(Snapshot.open(store), *move)
        _amend("move_source", "sources", store, workers, scheduler, old=move[0], new=move[1])
        say(f"{move[0]} is now at {move[1]}.")
    if forget:
        relocate.forget(Snapshot.open(store), forget)
        _amend("forget_source", "sources", store, workers, scheduler, source=forget)
        say(f"{forget} is forgotten. The next `annotate run` learns without its keywords.")
        erase = command_line("clean", "--store", store)
        say(f"To erase its previews and all else that the store has of it: annotate {erase}")
    listed = list_sources(Snapshot.open(store))
    if as_json:
        show_json(listed)
    elif not listed:
        show("The store has no source.")
    else:
        rows = (
            [
                one["source"],
                f"{one['images']:,}",
                "learned from" if one["learned"] else "only tagged",
                "" if one["reachable"] else "out of reach",
            ]
            for one in listed
        )
        show_table([["Source", "Images", "Use", ""], *rows], "<><<")


def clean(
    store: o.StoreLocation,
    keep: Annotated[
        int,
        Option(min=1, help="The newest versions to keep of each model, besides that in service."),
    ] = 3,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Erase every trace of the photos that have left the store, and free all that is unused."""
    from rich.filesize import decimal

    from annotate_dask.cluster.base import Cluster
    from annotate_dask.cluster.progress import Progress
    from annotate_dask.pipeline import clean as cleaning
    from annotate_dask.pipeline import erase as erasing
    from annotate_dask.pipeline.idling import MOST_TO_TRAIN_ON
    from annotate_dask.pipeline.work import Work
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_storage import Store

    def erase(work: Work) -> None:
        if scheduler or len(Snapshot(work.store).catalogue.pictures) > MOST_TO_TRAIN_ON:
            launch("erase", workers, scheduler, store=store)
        else:
            work.cluster = Cluster(Progress())
            erasing.erase(work)

    check_cluster_options(workers, scheduler)
    done = cleaning.clean(Store.open(store), keep, dry_run=dry_run, erase=erase)
    folders, totals = Counter[str](), Counter[str]()
    for path, size in done.freed.items():
        folders[path.partition("/")[0]] += 1
        totals[path.partition("/")[0]] += size
    show_table(([name, f"{n:,}", decimal(totals[name])] for name, n in folders.items()), "<>>")
    show(f"{'Would free' if dry_run else 'Freed'} {decimal(totals.total())}.")
    if traces := done.erased:
        left = f"{count(len(traces.pictures), 'photo')} and {count(len(traces.words), 'word')}"
        show(f"{'Would erase' if dry_run else 'Erased'} {left} that no source has any more.")
    if traces.in_models:
        were = "would be" if dry_run else "were"
        show(f"The models {were} trained again without them, in place of all earlier versions.")


def schedule(
    source: o.Source,
    store: o.StoreLocation,
    cron: Annotated[str, Option(metavar="EXPR", help="When to run: `0 2 * * *` is at two daily.")],
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="Such as Europe/Paris; by default this machine's.")
    ] = None,
    name: Annotated[
        str | None, Option(help="The deployment's name in Prefect; by default after the store.")
    ] = None,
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
    """Serve `run` as a scheduled Prefect deployment, until interrupted."""
    from annotate_dask.pipeline.request import Asked, Request

    settings = o.read_settings(config, assignments)
    if words:
        settings["words"] = o.read_words(words)
    check_cluster_options(workers, scheduler)
    asked = Asked("run", source, store, models, features, settings, rebuild_codebooks)
    request = Request.check(asked)
    # Nobody else will tell of the runs that start and end.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "error")
    configure_prefect()
    from annotate_flows import schedules

    when = schedules.parse_cron(cron, timezone)
    parameters = {
        **{"source": request.source.location, "store": request.base.store.location},
        **{"settings": settings},
        **{"models": models, "features": features, "workers": workers, "scheduler": scheduler},
        **{"rebuild_codebooks": rebuild_codebooks, "verify": verify},
    }
    with reporting_to(start_prefect(lasting=True)):
        schedules.serve_run(when, parameters, name)


def _amend(
    flow: str, command: str, store: str, workers: int | None, scheduler: str | None, **change: str
) -> None:
    """The flow would lock the store too, but only after its slow start."""
    from annotate_storage import Store
    from annotate_storage.lock import writing

    with writing(Store.open(store), command):
        launch(flow, workers, scheduler, store=store, **change)
