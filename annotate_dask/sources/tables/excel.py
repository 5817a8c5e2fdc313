"""Reading a table of images and keywords from an Excel workbook."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.io import limits
from annotate_dask.sources.tables.table import MAX_TITLE_LINES, Table, header_score, known_columns

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

#: A sheet's filled cells, by row and column. Empty cells with formatting can reach far beyond them.
Cells = dict[int, dict[int, str]]


def read_workbook(data: bytes, sheet: str | None = None) -> Table:
    """Read the named `sheet` of an XLSX file, or else the only sheet that has an image column."""
    import openpyxl

    with _reading():
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = (part for part in archive.infolist() if part.filename.endswith(".xml"))
            limits.TABLE.check(sum(part.file_size for part in parts))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = {one.title: one for one in book.worksheets}
        if sheet is not None and sheet not in sheets:
            raise InputError(f"has no sheet {sheet!r}, only {', '.join(map(repr, sheets))}")
        found = {name: _find_header(one) for name, one in sheets.items() if sheet in (None, name)}
        starts = {name: start for name, start in found.items() if start}
        if len(starts) > 1:
            names = " and ".join(map(repr, starts))
            raise InputError(f"the sheets {names} list images: choose one with --set sheet=NAME")
        if not starts:
            raise InputError("no column is named 'image'")
        name, start = starts.popitem()
        cells = _read_cells(sheets[name], start)
    return _table(cells.pop(start), cells)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        # openpyxl warns of styles and extensions that it would not save again.
        with warnings.catch_warnings(action="ignore"):
            yield
    except InputError:
        raise
    except Exception as error:  # each part of the file has exceptions of its own
        raise InputError(f"not an XLSX workbook, or a damaged or locked one ({error})") from error


def _find_header(sheet: Any) -> int | None:
    rows = _read_cells(sheet, 1, MAX_TITLE_LINES)
    scores = {n: score for n, row in rows.items() if (score := header_score(list(row.values())))}
    return max(scores, key=scores.__getitem__, default=None)


def _read_cells(sheet: Any, first: int, last: int | None = None) -> Cells:
    sheet.reset_dimensions()  # Some programs state them wrongly.
    cells = {}
    for number, row in enumerate(sheet.iter_rows(first, last, values_only=True), start=first):
        if not row:
            continue
        values = ((column, str(value)) for column, value in enumerate(row) if value is not None)
        # Counting is far quicker than walking on to the last of 16,384 columns.
        held = islice(values, len(row) - row.count(None))
        if filled := {column: text for column, text in held if text.strip()}:
            cells[number] = filled
    return cells


def _table(header: dict[int, str], rows: Cells) -> Table:
    """Build a table from a sheet's cells, leaving out empty columns whose role is unknown.

    An empty column may still have a name, because Excel names every column of a formatted table.
    """
    places = list(header)
    known = {places[index] for index in known_columns(list(header.values()))}
    used = known.union(*rows.values())
    columns = sorted(column for column in used if column <= places[-1])
    return Table.of(
        [header.get(column, "") for column in columns],
        {
            number: [row.get(column, "") for column in columns]
            + [text for column, text in row.items() if column > places[-1]]
            for number, row in rows.items()
        },
    )
