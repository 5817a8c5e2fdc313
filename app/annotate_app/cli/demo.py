"""The `demo` command, which draws a small collection and runs the pipeline on it."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from annotate_app.cli import options, summaries
from annotate_app.cli.terminal import say, show
from annotate_app.launching import launch
from annotate_dask.errors import InputError
from annotate_dask.pipeline.shell import command_line


def demo(
    folder: Annotated[
        Path,
        Argument(
            metavar="[DIR]", help="The folder in which the demo puts its pictures and its store."
        ),
    ] = Path("annotate-demo"),
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    config: options.Config = None,
    assignments: options.Assignments = None,
) -> None:
    """Try annotate-dask on a small collection of drawn pictures, without the internet.

    The demo draws the pictures, learns their keywords, tags them, and shows a search.
    """
    from annotate_app.cli.search import search
    from annotate_dask.demo import draw_collection
    from annotate_dask.export.output_paths import check_output_folder
    from annotate_dask.settings import Settings

    settings, store = options.read_settings(config, assignments), str(folder / "store")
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
    asked: dict[str, Any] = {
        "source": str(folder / "photos.csv"),
        "store": store,
        "features": "classic",
    }
    summaries.summarise(launch("run", workers, scheduler, **asked, settings=settings), store)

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
