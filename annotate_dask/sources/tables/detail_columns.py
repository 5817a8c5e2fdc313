"""The date, camera, rating, title and caption in a table's rows."""

import re
from datetime import date, timedelta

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
    "camera": ("camera(model)?(name)?",),
    "make": ("(camera)?make",),
    "model": ("model",),
    "rating": ("rating|stars",),
    "title": ("title|objectname", "headline"),
    "caption": ("captions?(abstract)?", "(image)?description"),
}
_SPREADSHEET_DAY_ZERO = date(1899, 12, 30)


def read_details(table: Table) -> dict[int, Details]:
    """Return the details in each row, by row number. A cell that makes no sense is ignored.

    The result is empty if the table has no column of details.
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
        details[number] = Details.parse(**texts)
    return details


def _as_date(cell: str) -> str:
    """Convert a spreadsheet's count of days to a date. Any other text is returned as it is."""
    days = re.fullmatch(r"(\d{5})(?:[.,]\d+)?", cell.strip())
    return str(_SPREADSHEET_DAY_ZERO + timedelta(int(days[1]))) if days else cell
