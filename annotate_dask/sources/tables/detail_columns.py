"""The date, time, camera, rating, title and caption in a table's rows."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta

from annotate_dask.metadata.dates import capture_time
from annotate_dask.metadata.details import Details, parse_date
from annotate_dask.metadata.read_details import camera_name
from annotate_dask.sources.tables.table import Table, column_key

#: Patterns of column names, the likelier first. ExifTool's may start with their group.
_NAMES = {
    "taken": (
        "(date)?taken(at|on)?|datetimeoriginal|(date)?captured?(date|time|at)?",
        "date(time|created)?|createdate",
        "year",
    ),
    "time": ("time(stamp|taken|ofday)?",),
    "camera": ("camera(model)?(name)?",),
    "make": ("(camera)?make",),
    "model": ("model",),
    "rating": ("rating|stars",),
    "title": ("title|objectname", "headline"),
    "caption": ("captions?(abstract)?", "(image)?description"),
}
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_YEAR_LAST = re.compile(r"\s*(\d\d?)([./-])(\d\d?)\2(\d{4}|\d\d)(?=$|[\s,])")


def read_details(table: Table) -> dict[int, tuple[Details, datetime | None]]:
    """Return the details and the capture time in each row, by row number.

    A cell that makes no sense is ignored. The result is empty if the table has no such column.
    """
    columns, details = _columns(table), {}
    day_first = {i: _is_day_first(table, i) for i in (*columns["taken"], *columns["time"])}
    for number, row in table.rows.items() if any(columns.values()) else ():
        texts = {
            role: [
                _year_first(cell, day_first.get(i)) for i in own if isinstance(cell := row[i], str)
            ]
            for role, own in columns.items()
        }
        make, model = ("".join(texts.pop(role)[:1]) for role in ("make", "model"))
        texts["camera"].append(camera_name(make, model))
        texts["taken"] = list(map(_as_date, texts["taken"]))
        dates, times = texts["taken"], texts.pop("time")
        own = Details.parse(**texts)
        # A column of times may have the day too, or leave that to the column of dates.
        moments = [*dates, *times, *(f"{own.taken} {time}" for time in times)]
        details[number] = own, capture_time(moments, own.taken)
    return details


def notices_on_dates(table: Table) -> list[str]:
    """Tell the user of each column whose dates may have the day or the month first."""
    notices = []
    for column in _columns(table)["taken"]:
        doubtful = (
            d[0] for d in _year_last_dates(table, column) if len(parse_date(d[0]) or "") < 10
        )
        if _is_day_first(table, column) is None and (example := next(doubtful, None)):
            kept = "only their years are used" if parse_date(example) else "they are not used"
            notices.append(
                f"In the column “{table.header[column]}”, dates such as {example.strip()} may have "
                f"the day or the month first, so {kept}. Write them like 2019-06-30."
            )
    return notices


def _columns(table: Table) -> dict[str, list[int]]:
    """Return the numbers of the columns for each role in `_NAMES`, the likeliest first."""
    keys = [column_key(name.rpartition(":")[2]) for name in table.header]
    return {
        role: [
            i for pattern in patterns for i, key in enumerate(keys) if re.fullmatch(pattern, key)
        ]
        for role, patterns in _NAMES.items()
    }


def _year_last_dates(table: Table, column: int) -> Iterator[re.Match[str]]:
    cells = (row[column] for row in table.rows.values())
    return filter(None, (_YEAR_LAST.match(cell) for cell in cells if isinstance(cell, str)))


def _is_day_first(table: Table, column: int) -> bool | None:
    """Tell the order of a column's dates from those such as 25/06/2019, which allow only one.

    Returns None if there is no such date, or if they disagree. With points the day comes first.
    """
    orders, marks = set(), set()
    for date in _year_last_dates(table, column):
        first, second = map(int, date.group(1, 3))
        marks.add(date[2])
        if min(first, second) <= 12 < max(first, second) <= 31:
            orders.add(first > second)
    if not orders and marks == {"."}:
        return True
    return orders.pop() if len(orders) == 1 else None


def _year_first(cell: str, is_day_first: bool | None) -> str:
    """Rewrite a date such as 03/06/2019 as in ISO 8601, if the order of its column is known."""
    if is_day_first is None or not (date := _YEAR_LAST.match(cell)):
        return cell
    day, month = date.group(1, 3) if is_day_first else date.group(3, 1)
    year, this_year = int(date[4]), datetime.now().year
    if year < 100:  # The latest year that ends so, and is not in the future.
        year = this_year - (this_year - year) % 100
    return f"{year}-{month}-{day}{cell[date.end() :].removeprefix(',')}"


def _as_date(cell: str) -> str:
    """Convert a spreadsheet's count of days to a date and time. Other text stays as it is."""
    if not re.fullmatch(r"\d{5}([.,]\d+)?", cell.strip()):
        return cell
    seconds = timedelta(float(cell.replace(",", "."))).total_seconds()
    return str(_SPREADSHEET_DAY_ZERO + timedelta(seconds=round(seconds)))
