"""The table in an Excel workbook."""

import io
import warnings

from annotate_dask.errors import InputError
from annotate_dask.images.tables import MAX_TITLE_LINES, Table, header_merit

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")


def read_workbook(data: bytes, sheet: str | None = None) -> Table:
    """The sheet of that name, or the only one that has an image column."""
    sheets = _read_sheets(data)
    if sheet is not None and sheet not in sheets:
        raise InputError(f"has no sheet {sheet!r}, only {', '.join(map(repr, sheets))}")
    found = {name: _find_table(rows) for name, rows in sheets.items() if sheet in (None, name)}
    tables = {name: table for name, table in found.items() if table}
    if len(tables) > 1:
        names = " and ".join(map(repr, tables))
        raise InputError(f"the sheets {names} list images: choose one with --set sheet=NAME")
    if not tables:
        raise InputError("no column is named 'image'")
    return tables.popitem()[1]


def _read_sheets(data: bytes) -> dict[str, list[list[str]]]:
    import openpyxl

    try:
        # It warns of styles and extensions that it would not save again.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs state them wrongly.
            return {
                sheet.title: [["" if v is None else str(v) for v in row] for row in sheet.values]
                for sheet in book.worksheets
            }
    except Exception as error:  # each part of the file has exceptions of its own
        raise InputError(f"not an XLSX workbook, or a damaged or locked one ({error})") from error


def _find_table(rows: list[list[str]]) -> Table | None:
    merits = {i: m for i, row in enumerate(rows[:MAX_TITLE_LINES]) if (m := header_merit(row))}
    if not merits:
        return None
    start = max(merits, key=merits.__getitem__)
    return Table.of(rows[start], dict(enumerate(rows[start:], start=start + 1)))
