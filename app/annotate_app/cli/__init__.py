"""The `annotate` command, with a module for each subcommand.

A subcommand imports the libraries that it needs only when it runs, so that the others start fast.
"""

from __future__ import annotations

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from typing import Annotated

import typer

from annotate_app.cli import (
    answers,
    audit,
    check,
    clean,
    demo,
    duplicates,
    evaluate,
    explain,
    export,
    models,
    run,
    schedule,
    search,
    serve,
    settings,
    sources,
    status,
    tag,
    words,
)
from annotate_app.cli.interruptions import stopping_in_order
from annotate_app.cli.open import open_folder
from annotate_app.cli.terminal import prepare_streams, printable
from annotate_storage.passwords import take_password

OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    name="annotate",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
app.command("open")(open_folder)
for command in (run.run, run.train, tag.tag):
    app.command()(command)
# An exclusion such as -cow is part of the query, not an option.
app.command(context_settings={"ignore_unknown_options": True})(search.search)
for other in (
    serve.serve,
    export.export,
    explain.explain,
    words.words,
    check.check,
    answers.answers,
    audit.audit,
    duplicates.duplicates,
    evaluate.evaluate,
    status.status,
    settings.settings,
    sources.sources,
    models.models,
    clean.clean,
    schedule.schedule,
    demo.demo,
):
    app.command()(other)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("annotate-dask"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool,
        typer.Option(
            "--version",
            callback=_show_version,
            help="Show which version of annotate-dask is installed.",
        ),
    ] = False,
) -> None:
    """Learn the keywords of your photos, suggest them for your other photos, and search them all.

    Start with `annotate open FOLDER`, or try it on example pictures with `annotate demo`.
    """


def main() -> None:
    """Run the command line. This is the entry point of the `annotate` program."""
    # Walking the libraries' objects, as they load and again at the exit, would take a quarter of
    # a quick command's time.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    prepare_streams()
    with stopping_in_order(), reporting_errors():
        # Passwords leave the URLs first, so that no command and no usage error can show one.
        sys.argv[1:] = map(take_password, sys.argv[1:])
        _app_for(sys.argv[1:2])()


def _app_for(names: list[str]) -> typer.Typer:
    """Return the app with only the named command, if it has one. Building all takes 40 ms."""
    own = copy(app)
    own.registered_commands = [
        one
        for one in app.registered_commands
        if (one.name or getattr(one.callback, "__name__", "")) in names
    ]
    return own if own.registered_commands else app


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Turn an expected error into one line and an exit status: 2 for bad input, 1 for I/O.

    Any other error is a bug, and keeps its traceback.
    """
    try:
        yield
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        from botocore.exceptions import BotoCoreError

        from annotate_dask.errors import InputError
        from annotate_storage import StoreError

        bad_input = isinstance(error, InputError | StoreError)
        if not bad_input and not isinstance(error, OSError | BotoCoreError):
            raise
        print(f"annotate: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if bad_input else 1)
