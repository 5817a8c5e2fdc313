"""The commands that keep a store going from night to night."""

from __future__ import annotations

import os
from collections import Counter
from typing import Annotated

from typer import Option

from annotate_app import options as o
from annotate_app.launching import check_cluster_options, configure_prefect, launch
from annotate_app.terminal import say, show, show_json, show_table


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
    from annotate_dask.pipeline import restoring
    from annotate_storage import Store
    from annotate_storage.lock import writing

    opened = Store.open(store)
    if restore:
        restoring.find_version(opened, opened.manifest(), restore)
        with writing(opened, "restore"):
            launch("restore", workers, scheduler, store=store, version=restore)
        say(f"{restore} is in service.")
    versions = restoring.list_versions(opened)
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
                "–" if v["map"] is None else f"{100 * v['map']:.1f}",
                "in service"
                if v["in_service"]
                else v["objection"] and f"held back: {v['objection']}",
            ]
            for v in versions
        )
        headings = ["Version", "Images", "Words", "mAP, out of fold", ""]
        show_table([headings, *([cell or "" for cell in row] for row in rows)], "<>>><")


def clean(
    store: o.StoreLocation,
    keep: Annotated[
        int,
        Option(min=1, help="The newest versions to keep of each model, besides that in service."),
    ] = 3,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Remove old model versions, and free all that no kept version uses."""
    from rich.filesize import decimal

    from annotate_dask.pipeline import cleaning
    from annotate_storage import Store

    sizes = cleaning.clean(Store.open(store), keep, dry_run=dry_run)
    folders, totals = Counter[str](), Counter[str]()
    for path, size in sizes.items():
        folders[path.partition("/")[0]] += 1
        totals[path.partition("/")[0]] += size
    show_table(([name, f"{n:,}", decimal(totals[name])] for name, n in folders.items()), "<>>")
    show(f"{'Would free' if dry_run else 'Freed'} {decimal(totals.total())}.")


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
    rebuild_codebooks: o.RebuildCodebooks = False,
    verify: o.Verify = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    config: o.Config = None,
    assignments: o.Assignments = None,
) -> None:
    """Serve `run` as a scheduled Prefect deployment, until interrupted."""
    from annotate_dask.pipeline.job import Job

    settings = o.read_settings(config, assignments)
    check_cluster_options(workers, scheduler)
    job = Job("run", source, store, models=models or (), features=features, settings=settings)
    if rebuild_codebooks:
        job.check_rebuilding()
    # Nobody else will tell of the runs that start and end.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    configure_prefect()
    from annotate_flows import schedules
    from annotate_flows.server import lasting_server

    when = schedules.parse_cron(cron, timezone)
    parameters = {
        **{"source": job.source.location, "store": job.store.location, "settings": settings},
        **{"models": models, "features": features, "workers": workers, "scheduler": scheduler},
        **{"rebuild_codebooks": rebuild_codebooks, "verify": verify},
    }
    with lasting_server():
        schedules.serve_run(when, parameters, name)
