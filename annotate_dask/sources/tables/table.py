"""The `Table` that all formats are read into, the roles of its columns, and the reader of CSV."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

from annotate_dask.errors import InputError
from annotate_dask.images.formats import has_media_suffix
from annotate_dask.io.text import decode_text
from annotate_dask.keywords import normalise

MAX_TITLE_LINES = 50
#: The values of an export's `origin` column. Confirmed and suggested rows are not read as an
#: image's list of keywords.
HUMAN, CONFIRMED, SUGGESTED = "human", "confirmed", "suggested"

#: The usual names of each column, as patterns. Where a table has several, the earliest counts.
_COLUMN_NAMES = {
    "image": (
        "images?",
        "(image|img|photo|picture|file|source|relative|full)?(file)?(path|url)",
        "(image|img|photo|picture|source)?file(name)?s?",
        "(img|photo|picture)s?|(image|img|photo|picture)name",
        "name",
    ),
    "keywords": (
        r"keywords?\d*",
        r"tags?\d*",
        "(dc)?subjects?",
        r"labels?\d*",
        "class(es)?|categor(y|ies)|words?",
        "(label|class|category)names?",
    ),
    "mask": ("masks?", "mask(file)?(path|name)?"),
    "origin": ("origin",),
}
_DELIMITERS = "\t,;|"
#: What R, pandas, databases and spreadsheets write in an empty cell.
BLANKS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", r"\N", "-"})
_TICKS = {
    **dict.fromkeys([1, "true", "yes", "y", "x", "✓"], True),
    **dict.fromkeys([0, -1, "false", "no", "n"], False),
}
_BRACKETS = {"[": "]", "{": "}", "(": ")"}

#: A cell's content: text, or in formats such as JSON also a list or an object.
Cell = str | list[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """A table's header and rows, with no padding in any cell.

    `rows` maps each row's line number to its cells, of which there are no fewer than in the header.
    """

    header: list[str]
    rows: dict[int, list[Cell]]

    @classmethod
    def of(cls, header: Sequence[str], rows: Mapping[int, Sequence[Cell]]) -> "Table":
        """Build a table from raw cells, without empty rows, repeated headers and a row of sums."""
        header = list(map(str, _trimmed(header)))
        trimmed = [(n, cells) for n, row in rows.items() if (cells := _trimmed(row))]
        if trimmed and _is_total(trimmed[-1][1]):
            trimmed.pop()
        return cls(
            header,
            {
                number: ["" if isinstance(cell, str) and cell in BLANKS else cell for cell in row]
                + [""] * (len(header) - len(row))
                for number, row in trimmed
                if row != header  # joined files repeat their header
            },
        )

    def columns(self, role: str) -> list[int]:
        """Return the positions of the "image", "keywords", "mask" or "origin" columns."""
        return find_columns(self.header, role)

    def cells(self, role: str) -> list[str]:
        """Return the cells of the column with this role, which are blank if there is none."""
        return [cell for _, cell in self.numbered(role)]

    def numbered(self, role: str) -> Iterator[tuple[int, str]]:
        """Yield each row's number, and its cell in the column with this role."""
        columns = self.columns(role)
        if len(columns) > 1:
            names = " and ".join(repr(self.header[column]) for column in columns)
            raise InputError(f"{names} could each be the {role} column: rename all but one")
        for number, row in self.rows.items():
            cell = (row[columns[0]] if columns else "") or ""
            if not isinstance(cell, str):
                raise InputError(f"row {number} has a list or an object as its {role}: give text")
            yield number, cell


def read_csv(text: str) -> Table:
    """Read a CSV or TSV file, finding its delimiter and passing over any title above its header."""
    lines = io.StringIO(text, newline="").readlines()
    start, delimiter = _find_header(lines)
    while not lines[-1].strip().strip("`"):  # as around a table that was copied from Markdown
        lines.pop()
    csv.field_size_limit(2**31 - 1)  # A cell with a brush mask is longer than the default.
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows: dict[int, list[str]] = {}
    number = start + 1
    try:
        for row in reader:
            is_too_long = len(row) > len(rows.get(start + 1, row))
            rows[number] = _with_lists_joined(row, delimiter) if is_too_long else row
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f'row {number} has a stray quote ({error}): close it, or write it as ""'
        ) from error
    return Table.of(rows[start + 1], rows)


def as_text(value: Any) -> str:
    """Return a value that is no list or object as the text of a cell."""
    # A list that Python has printed may hold bytes, as in [b'boat'].
    text = decode_text(value, has_setting=False) if isinstance(value, bytes) else str(value)
    return text.replace("\0", "")


def tick_in(cell: Cell) -> bool | None:
    """Return whether a cell says yes or no, or None if it says something else."""
    return _text_tick(cell) if isinstance(cell, str) else None


@lru_cache
def _text_tick(cell: str) -> bool | None:
    try:
        return _TICKS.get(float(cell.replace(",", ".")))
    except ValueError:
        return _TICKS.get(cell.lower())


def header_score(cells: Sequence[str]) -> tuple[int, int] | None:
    """Rate a row as a header: count the column roles that it names, and its filled cells.

    Returns None if the row names no image column, or has an image's file name in it.
    """
    if any(map(has_media_suffix, cells)) or not find_columns(cells, "image"):
        return None
    return sum(bool(find_columns(cells, role)) for role in _COLUMN_NAMES), sum(map(bool, cells))


def _find_header(lines: list[str]) -> tuple[int, str]:
    """Return the line and the delimiter that give the most known column names."""
    scores = {}
    for (index, line), delimiter in product(enumerate(lines[:MAX_TITLE_LINES]), _DELIMITERS):
        cells = [cell.strip().strip('"') for cell in line.split(delimiter)]
        if "\0" not in line and (score := header_score(cells)):
            scores[index, delimiter] = *score, -index, len(cells)
    if scores:
        return max(scores, key=scores.__getitem__)
    first = next((line.strip() for line in lines if line.strip()), None)
    if first is None:
        raise InputError("the table is empty")
    if "\0" in first:
        raise InputError("not text: save it as CSV, or name its encoding with --set encoding=NAME")
    raise InputError(f"no column is named 'image' (the table starts with {first[:60]!r})")


def column_key(name: str) -> str:
    """Return a column's name without case, spaces and punctuation, for comparing."""
    return re.sub(r"[\W_]", "", normalise(name))


def find_columns(header: Sequence[str], role: str) -> list[int]:
    """Return the positions of the "image", "keywords", "mask" or "origin" columns in a header.

    If the header has several of the usual names for that `role`, only the most usual one counts.
    """
    names = list(map(column_key, header))
    for pattern in _COLUMN_NAMES[role]:
        if columns := [column for column, name in enumerate(names) if re.fullmatch(pattern, name)]:
            return columns
    return []


def known_columns(header: Sequence[str]) -> list[int]:
    """Return the positions of all the image, keywords, mask and origin columns in a header."""
    return [column for role in _COLUMN_NAMES for column in find_columns(header, role)]


def _with_lists_joined(row: list[str], delimiter: str) -> list[str]:
    """Rejoin a bracketed list that had no quotes around it, and so was split into several cells."""
    cells: list[str] = []
    start, closing = 0, ""
    for cell in row:
        if not closing and cell[:1] in _BRACKETS and _BRACKETS[cell[0]] not in cell:
            start, closing = len(cells), _BRACKETS[cell[0]]
        cells.append(cell)
        if closing and cell.rstrip().endswith(closing):
            cells[start:], closing = [f"{delimiter} ".join(cells[start:])], ""
    return cells


def _is_total(row: list[Cell]) -> bool:
    """Return whether a row is a spreadsheet's row of sums."""
    first, *rest = (str(cell) for cell in row if cell)
    is_named = bool(re.fullmatch("(grand)?totals?|sum", column_key(first)))
    return is_named and all(re.fullmatch(r"[\d.,]+", cell) for cell in rest)


def _trimmed(row: Sequence[Cell]) -> list[Cell]:
    cells = [cell.replace("\0", "").strip() if isinstance(cell, str) else cell for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
