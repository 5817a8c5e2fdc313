"""The `clean` command, which erases departed photos and frees unused space."""

from __future__ import annotations

from collections import Counter
from typing import Annotated

from typer import Context, Option

from annotate_app.cli import options
from annotate_app.cli.terminal import show, show_table
from annotate_app.launching import executor_for
from annotate_dask.pipeline.summary import count


def clean(
    store: options.StoreLocation,
    keep: Annotated[
        int,
        Option(
            min=1,
            help="How many of each model's newest versions to keep, besides the one in service. "
            "By default, as many as the setting `keep_versions` says.",
        ),
    ] = 3,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Say what would be removed, and change nothing.")
    ] = False,
    context: Context = None,  # type: ignore[assignment]
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Erase every trace of the photos that have left the store, and free all that is unused."""
    from rich.filesize import decimal

    from annotate_dask.pipeline.clean import clean_store
    from annotate_dask.snapshot.snapshot import Snapshot

    snapshot = Snapshot.open(store)
    if "DEFAULT" in str(context.get_parameter_source("keep")):
        keep = snapshot.settings.keep_versions
    executor = executor_for("erase", workers, scheduler, {"store": store})
    done = clean_store(snapshot.store, keep, dry_run=dry_run, executor=executor)
    folders, totals = Counter[str](), Counter[str]()
    for path, size in done.freed.items():
        folders[path.partition("/")[0]] += 1
        totals[path.partition("/")[0]] += size
    show_table(([name, f"{n:,}", decimal(totals[name])] for name, n in folders.items()), "<>>")
    show(f"{'Would free' if dry_run else 'Freed'} {decimal(totals.total())}.")
    if traces := done.erased:
        left = f"{count(len(traces.pictures), 'photo')} and {count(len(traces.words), 'word')}"
        show(f"{'Would erase' if dry_run else 'Erased'} {left} that no source has any more.")
    if traces.drawn_on:
        photos = count(len(traces.drawn_on), "picture")
        show(f"{'Would erase' if dry_run else 'Erased'} the shapes of {photos} that no file shows.")
        show("A photo that was only turned or retouched keeps its shapes.")
    if traces.in_models and snapshot.manifest.models:
        if dry_run:
            show("The models would be trained again without them, in place of all versions.")
        elif snapshot.store.manifest().models:
            show("The models were trained again without them, in place of all earlier versions.")
        else:
            show("The models were removed too, as no photo with keywords is left to learn from.")
