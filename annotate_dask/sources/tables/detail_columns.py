"""The date, time, camera, rating, title and caption in a table's rows."""

import re
from datetime import datetime, timedelta

from annotate_dask.metadata.dates import capture_time
from annotate_dask.metadata.details import Details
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


def read_details(table: Table) -> dict[int, tuple[Details, datetime | None]]:
    """Return the details and the capture time in each row, by row number.

    A cell that makes no sense is ignored. The result is empty if the table has no such column.
    """
    keys = [column_key(name.rpartition(":")[2]) for name in table.header]
    columns = {
        role: [
            i for pattern in patterns for i, key in enumerate(keys) if re.fullmatch(pattern, key)
        ]
        for role, patterns in _NAMES.items()
    }
    details = {}
    for number, row in table.rows.items() if any(columns.values()) else ():
        texts = {
            role: [cell for i in own if isinstance(cell := row[i], str)]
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


def _as_date(cell: str) -> str:
    """Convert a spreadsheet's count of days to a date and time. Other text stays as it is."""
    if not re.fullmatch(r"\d{5}([.,]\d+)?", cell.strip()):
        return cell
    seconds = timedelta(float(cell.replace(",", "."))).total_seconds()
    return str(_SPREADSHEET_DAY_ZERO + timedelta(seconds=round(seconds)))
