"""The `sources` command, which lists, moves and forgets a store's sources."""

from __future__ import annotations

from typing import Annotated

from typer import Option

from annotate_app.cli import options
from annotate_app.cli.terminal import say, show, show_json, show_table
from annotate_app.launching import launch
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line


def sources(
    store: options.StoreLocation,
    move: Annotated[
        tuple[str, str] | None,
        Option(
            metavar="OLD NEW",
            help="Tell the store that a source, or a folder that holds several sources, has "
            "moved from OLD to NEW. This option moves no photo itself.",
        ),
    ] = None,
    forget: Annotated[
        str | None,
        Option(
            metavar="SOURCE",
            help="Make the store stop using this source, or this folder within a source. Your "
            "photos are not changed or deleted.",
        ),
    ] = None,
    as_json: options.Json = False,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """List the folders and tables that the store has read, or tell it to move or forget one."""
    from annotate_dask.snapshot.snapshot import Snapshot
    from annotate_dask.snapshot.status import list_sources

    if move and forget:
        raise InputError("give --move or --forget, not both")
    if move:
        launch("move_source", workers, scheduler, store=store, old=move[0], new=move[1])
        say(f"{move[0]} is now at {move[1]}.")
    if forget:
        launch("forget_source", workers, scheduler, store=store, source=forget)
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
