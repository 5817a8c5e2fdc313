"""The columns `group` and `split`, which say how a table's rows belong together."""

import re

from annotate_dask.sources.datasets.splits import TEST, TRAIN, VALIDATION, split_named, usual_split
from annotate_dask.sources.tables.table import Table, column_key, tick_in

_GROUP = re.compile("group(id|name)?")
_SPLIT = re.compile("(data(set)?)?split(name)?")
#: Names that other columns have too. Such a column is the split only if its cells say so.
_PERHAPS_SPLIT = re.compile("(sub|data)?set|partition|usage|phase|mode")
#: A column of yes and no, such as fastai's `is_valid`.
_FLAG = re.compile("is(?P<split>train(ing)?|val(id(ation)?)?|test)(image|img|set)?")
#: The split of the rows that say no in such a column.
_OTHERWISE = {TRAIN: TEST, VALIDATION: TRAIN, TEST: TRAIN}


def is_group_or_split(name: str) -> bool:
    """Return whether a column of this name holds groups or splits, and so is never a keyword."""
    return any(pattern.fullmatch(column_key(name)) for pattern in (_GROUP, _SPLIT, _FLAG))


def split_columns(table: Table) -> list[str]:
    """Return the names of 0/1 columns such as `train` and `test`, if they divide the rows.

    Otherwise they may be words, as `train` is among vehicles.
    """
    columns = {at: name for at, name in enumerate(table.header) if usual_split(name)}
    rows = ([tick_in(row[at] or "0") for at in columns] for row in table.rows.values())
    divide = len(columns) > 1 and all(None not in own and own.count(True) == 1 for own in rows)
    return list(columns.values()) if divide else []


def read_series(table: Table) -> list[str | None]:
    """Return each row's group, which is None where it has none."""
    cells = next(iter(_columns(table, _GROUP).values()), [""] * len(table.rows))
    return [cell or None for cell in cells]


def read_splits(table: Table) -> list[str | None]:
    """Return each row's split, which is None where it has none."""
    named = list(_columns(table, _SPLIT).values())
    for cells in _columns(table, _PERHAPS_SPLIT).values():
        if any(cells) and all(usual_split(cell) for cell in set(cells) if cell):
            named.append(cells)
    if named:
        return list(map(split_named, named[0]))
    flags = {
        str(usual_split(_FLAG.sub(r"\g<split>", key))): list(map(tick_in, cells))
        for key, cells in _columns(table, _FLAG).items()
    }
    for name in split_columns(table):
        at = table.header.index(name)
        flags[str(usual_split(name))] = [tick_in(row[at]) for row in table.rows.values()]
    return [
        _flagged_split({split: ticks[row] for split, ticks in flags.items()})
        for row in range(len(table.rows))
    ]


def _flagged_split(ticks: dict[str, bool | None]) -> str | None:
    """Return the split for which a row says yes, or else the one that its answers of no leave."""
    ticked = [split for split, tick in ticks.items() if tick]
    left = [_OTHERWISE[split] for split, tick in ticks.items() if tick is False]
    return next(iter(ticked + [split for split in left if split not in ticks]), None)


def _columns(table: Table, pattern: re.Pattern[str]) -> dict[str, list[str]]:
    """Return the texts in each column whose name matches, by the name's key."""
    return {
        key: [cell if isinstance(cell := row[at], str) else "" for row in table.rows.values()]
        for at, key in enumerate(map(column_key, table.header))
        if pattern.fullmatch(key)
    }
