"""The `models` command, which lists model versions and restores an earlier one."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.terminal import say, show, show_json, show_table
from annotate_app.launching import launch


def models(
    store: options.StoreLocation,
    restore: Annotated[
        str | None,
        Option(
            metavar="VERSION",
            help="Use this version from the list for search and suggestions, in place of the "
            "current version.",
        ),
    ] = None,
    as_json: options.Json = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """List the trained versions of the models with their accuracy, or switch to one of them."""
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.snapshot.status import list_versions

    if restore:
        launch("restore", workers, scheduler, store=store, version=restore)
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
                else v["objection"] and f"not served: {v['objection']}",
            ]
            for v in versions
        )
        headings = ["Version", "Images", "Words", "mAP, out of fold", ""]
        show_table([headings, *([cell or "" for cell in row] for row in rows)], "<>>><")
