"""The `annotate` command. Each subcommand imports what it needs when it runs."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated

import typer

from annotate_app import asking, computing, curating, exporting, operating, serving
from annotate_app.terminal import prepare_streams, printable
from annotate_storage.passwords import take_password

app = typer.Typer(
    name="annotate",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
)
for command in (computing.run, computing.train, computing.tag):
    app.command()(command)
# An exclusion such as -cow is part of the query, not an option.
app.command(context_settings={"ignore_unknown_options": True})(asking.search)
for other in (
    serving.serve,
    exporting.export,
    asking.explain,
    curating.words,
    curating.check,
    curating.answers,
    asking.audit,
    asking.duplicates,
    computing.evaluate,
    asking.status,
    asking.settings,
    operating.sources,
    operating.models,
    operating.clean,
    operating.schedule,
    computing.demo,
):
    app.command()(other)


def _show_version(asked: bool) -> None:
    if asked:
        print(version("annotate-dask"))
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Learn a collection's own keywords, tag the rest of its images, and search them.

    Start with `annotate demo`.
    """


def main() -> None:
    prepare_streams()
    with reporting_errors():
        # No command, and no error about its usage, can then show a URL's password.
        sys.argv[1:] = map(take_password, sys.argv[1:])
        app()


@contextmanager
def reporting_errors() -> Iterator[None]:
    """End with one line and an exit status, unless the fault is the program's own."""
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
