"""The keywords in a table's rows: lists within cells, or one 0/1 column per keyword."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import product
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.keywords import distinct, normalise
from annotate_dask.sources.tables.list_cells import list_items
from annotate_dask.sources.tables.series_and_splits import is_group_or_split, split_columns
from annotate_dask.sources.tables.table import Cell, Table, column_key, find_columns, tick_in

logger = logging.getLogger(__name__)

#: Columns that may hold only 0 and 1 and still are not keywords.
_BOOKKEEPING = frozenset(
    {"", "#", "id", "index", "unnamed: 0", "__index_level_0__", "rating", "kfold"}
)
#: Roboflow's 0/1 column for the images to which nobody has given a class.
_UNLABELLED = frozenset({"unlabeled", "unlabelled"})
#: A column that says whether the row's keywords are present, as Open Images' `Confidence` does.
_VERDICT = re.compile("conf(idence)?|(is)?present|presence")


class RowKeywords(NamedTuple):
    """The keywords in one row of a table, which may still be padded, blank or repeated.

    In a table of 0/1 columns, `zeros` are the words that the row marks as absent. A row that is
    `all_ticked` has a 0 or a 1 in every such column, and does not list its zeros.
    """

    keywords: list[str]
    zeros: tuple[str, ...] = ()
    all_ticked: bool = False


def read_keywords(table: Table, separator: str | None = None) -> list[RowKeywords]:
    """Return each row's keywords, from the keyword columns or else from 0/1 columns.

    Without a `separator`, it is inferred from the whole table. Raises `InputError` if that is
    ambiguous.
    """
    columns, width = table.columns("keywords"), len(table.header)
    if width - 1 not in columns:
        check_widths(table)
    if not columns:
        return _ticked_keywords(table)
    _mention_rival_columns(table, columns)
    cells: dict[int, list[str]] = {number: [] for number in table.rows}
    whole: dict[int, list[str]] = {number: [] for number in table.rows}
    for number, row in table.rows.items():
        # Keywords in the last column spill over when they are separated like the cells, unquoted.
        for cell in [row[column] for column in columns] + row[width:]:
            with naming_row(number):
                items = list_items(cell, separator)
            if items is None:
                cells[number] += str(cell).splitlines()
            else:
                whole[number] += items
    separator = separator or _infer_separator(cells, table.cells("image"))
    listed = [whole[number] + split_keywords(row, separator) for number, row in cells.items()]
    verdicts = _verdicts(table) or [1] * len(listed)
    if n_doubtful := sum(0 < verdict < 0.5 for verdict in verdicts):
        logger.warning("Passed over %s rows whose confidence is below 0.5.", f"{n_doubtful:,}")
    return [
        RowKeywords(words if verdict >= 0.5 else [], () if verdict else distinct(words))
        for words, verdict in zip(listed, verdicts, strict=True)
    ]


def has_verdicts(table: Table) -> bool:
    """Return whether some rows say that their keywords are absent.

    Such a table lists the words that someone has checked, and says nothing of the others.
    """
    return bool(table.columns("keywords")) and 0 in _verdicts(table)


def _verdicts(table: Table) -> list[float]:
    """Return each row's confidence from 0 to 1, or nothing if the table has no such column."""
    for column, name in enumerate(table.header):
        if not _VERDICT.fullmatch(column_key(name)):
            continue
        verdicts = {number: _confidence(row[column]) for number, row in table.rows.items()}
        strays = [number for number, verdict in verdicts.items() if verdict is None]
        # On a scale such as 0 to 5, a 0 is a doubt and not a no.
        if strays and 2 * len(strays) < len(verdicts) and 0 in verdicts.values():
            raise InputError(
                f"row {strays[0]} has {table.rows[strays[0]][column]!r} in the column {name!r}: "
                "write a number from 0 for absent to 1 for present, or rename the column"
            )
        return [] if strays else [verdict or 0 for verdict in verdicts.values()]
    return []


def _confidence(cell: Cell) -> float | None:
    """Return a cell's number from 0 to 1, which is 1 if it is blank, or None if it has none."""
    if (tick := tick_in(cell or "1")) is not None:
        return float(tick)
    with suppress(ValueError):
        return number if 0 < (number := float(str(cell).replace(",", "."))) < 1 else None
    return None


def split_keywords(lines: list[str], separator: str) -> list[str]:
    """Split lines of text into keywords, at any of the characters in `separator`."""
    marks = f"[{re.escape(separator.strip() or separator)}]"
    return [word for line in lines for word in re.split(marks, line)]


def check_widths(table: Table) -> None:
    """Raise `InputError` if some row has more cells than the header."""
    for number, row in table.rows.items():
        if len(row) > len(table.header):
            raise InputError(
                f"row {number} has {len(row)} cells and the header {len(table.header)}: "
                "put quotes around a cell that holds the delimiter"
            )


@contextmanager
def naming_row(number: int) -> Iterator[None]:
    """Put a row's number before the message of any `InputError` that is raised in the block."""
    try:
        yield
    except InputError as error:
        raise InputError(f"row {number}: {error}") from error
    except RecursionError:
        raise InputError(f"row {number}: its lists are nested too deeply") from None


def _mention_rival_columns(table: Table, columns: list[int]) -> None:
    """Warn if a row has no keywords in the `columns` that are read, but has some in another."""
    bare = [row for row in table.rows.values() if not any(row[column] for column in columns)]
    for column, name in enumerate(table.header):
        if find_columns([name], "keywords") and any(row[column] for row in bare):
            logger.warning(
                "Reading keywords from %r and not from %r. To read both, give them the same name.",
                table.header[columns[0]],
                name,
            )


def _infer_separator(cells: dict[int, list[str]], images: list[str]) -> str:
    """Choose the separator between keywords: a semicolon if any occurs, else a bar or a comma.

    The other signs are then part of a keyword. Raises `InputError` where that is in doubt.
    """
    located = [(number, cell) for number, row in cells.items() for cell in row]
    used = [mark for mark in ";|," if any(mark in cell for _, cell in located)]
    separator, *others = used or [";"]
    words = [(number, word) for number, cell in located for word in cell.split(separator)]
    vocabulary = {normalise(word) for _, word in words} if others else set()
    for mark, (number, word) in product(others, words):
        # "Paris, France" is one keyword; "sky, sea" is in doubt if both also occur alone.
        parts = map(normalise, word.split(mark))
        if mark in word and (separator != ";" or vocabulary.issuperset(parts)):
            raise ambiguous(number, word, splits=separator + mark, keeps=separator)
    distinct_rows = set(zip(images, map(tuple, cells.values()), strict=True))
    if separator == "," and len(distinct_rows) > len(set(images)):
        # With a row for each keyword, a comma may well belong to the keyword.
        number, cell = next((number, cell) for number, cell in located if "," in cell)
        raise ambiguous(number, cell, splits=",", keeps=";")
    return separator


def ambiguous(number: int, text: str, splits: str, keeps: str) -> InputError:
    """Return the error for a text in row `number` that could be one keyword or several.

    `splits` and `keeps` are the separators to suggest for splitting it and for keeping it whole.
    """
    return InputError(
        f"row {number}: {text.strip()!r} could be one keyword or several; "
        f"split it with --set keyword_separator='{splits}' "
        f"or keep it whole with --set keyword_separator='{keeps}'"
    )


def _ticked_keywords(table: Table) -> list[RowKeywords]:
    """Read a table with a column for each word, using the columns that hold mostly 0 and 1."""
    ones, zeros = (dict[int, list[str]]({number: [] for number in table.rows}) for _ in range(2))
    n_columns, unlabelled, of_splits = 0, set[int](), split_columns(table)
    for column, name in enumerate(table.header):
        ticks = {number: tick_in(row[column]) for number, row in table.rows.items() if row[column]}
        strays = [number for number, tick in ticks.items() if tick is None]
        if normalise(name) in _BOOKKEEPING or not ticks or 2 * len(strays) > len(ticks):
            continue
        if normalise(name) in _UNLABELLED:
            unlabelled |= {number for number, tick in ticks.items() if tick}
            continue
        if is_group_or_split(name) or name in of_splits:
            if not strays and normalise(name) in ("group", "split"):
                logger.warning("The column %r is not read as a keyword. Rename it if it is.", name)
            continue
        if strays:
            raise InputError(
                f"row {strays[0]} has {table.rows[strays[0]][column]!r} in the 0/1 column "
                f"{name!r}: write 0 or 1, or remove the column if it is not a keyword"
            )
        n_columns += 1
        for number, tick in ticks.items():
            (ones if tick else zeros)[number].append(name)
    # Without a single 1, these are more likely some flags than a table of words.
    if not any(ones.values()):
        return [RowKeywords([]) for _ in table.rows]
    for number in unlabelled:
        zeros[number].clear()
    return [
        RowKeywords(yes, all_ticked=True)
        if len(yes) + len(no) == n_columns
        else RowKeywords(yes, tuple(no))
        for yes, no in zip(ones.values(), zeros.values(), strict=True)
    ]
