"""Writing to a terminal. Keywords and file names are shown, never interpreted."""

from __future__ import annotations

import io
import json
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len

from annotate_dask.pipeline.summary import printable


def prepare_streams() -> None:
    """Set up standard output and error so that printing a keyword never fails.

    Redirected output on Windows has a code page that lacks most characters, so it becomes UTF-8.
    """
    chosen = sys.platform != "win32" or "PYTHONIOENCODING" in os.environ
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if chosen else "utf-8", errors="backslashreplace")


def say(line: str = "") -> None:
    """Print a line of progress or advice to standard error, so that results can be piped."""
    print(printable(line), file=sys.stderr)


def show(line: str = "") -> None:
    """Print a line of results to standard output, with its control characters escaped."""
    print(printable(line))


def show_json(value: Any) -> None:
    """Print a value to standard output as indented JSON."""
    print(json.dumps(value, indent=2))


def show_table(rows: Iterable[Sequence[object]], align: str) -> None:
    """Print rows as aligned columns. `align` has `<` (left) or `>` (right) for each column.

    Lines are never wrapped or cut.
    """
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (c + g if a == "<" else g + c for c, g, a in zip(row, gaps, align, strict=True))
        print("  ".join(padded).rstrip())


def plain(value: Any) -> Any:
    """Turn named tuples into dictionaries, so that JSON shows the names of their fields."""
    if hasattr(value, "_asdict"):
        return {name: plain(field) for name, field in value._asdict().items()}
    return list(map(plain, value)) if isinstance(value, list) else value
