"""Labels in a column of objects, such as Create ML's `annotations` and Hugging Face's `objects`.

Each cell becomes a list with one mapping for each object, which is the form that the readers of
keywords and of shapes know.
"""

import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from annotate_dask.errors import InputError
from annotate_dask.sources.tables.keyword_columns import naming_row
from annotate_dask.sources.tables.list_cells import parsed
from annotate_dask.sources.tables.table import Cell, Table, column_key

logger = logging.getLogger(__name__)

_COLUMN = re.compile("annotations?|objects?|instances|detections|groundtruth|shapes|(b?box)(es)?")
#: The keys under which an object has its word, as patterns. The earliest that it has counts.
_WORD_KEYS = (
    "(label|class|category)(name|text)s?|keywords?",
    "labels?|class(es)?|categor(y|ies)|tags?",
    "names?",
    "(label|class|category)ids?",
)
_BOX_KEY = re.compile("bbox(es)?|box(es)?")

_Object = dict[str, Any]


def may_hold_objects(column: str) -> bool:
    """Return whether a column has a name that datasets give to an image's labelled objects."""
    return bool(_COLUMN.fullmatch(column_key(column)))


def with_objects_as_keywords(table: Table) -> Table:
    """Return the table with its column of labelled objects, if it has one, as its keywords.

    A table that has a column of keywords already stays as it is.
    """
    for column, name in () if table.columns("keywords") else enumerate(table.header):
        if may_hold_objects(name) and (objects := _objects_in(table, column)):
            _settle_boxes(objects, table, name)
            header = [*table.header[:column], "keywords", *table.header[column + 1 :]]
            rows: dict[int, list[Cell]] = {
                number: [*row[:column], objects[number], *row[column + 1 :]]
                for number, row in table.rows.items()
            }
            return Table(header, rows)
    return table


def _objects_in(table: Table, column: int) -> dict[int, list[_Object]] | None:
    """Return each row's objects, or None unless the column has some with a word."""
    objects = {}
    for number, row in table.rows.items():
        # In a CSV file, such a column may well hold remarks, with brackets of their own.
        is_remark = isinstance(cell := row[column], str) and "{" not in cell
        with naming_row(number):
            found = [] if is_remark else _one_by_one(parsed(cell))
        objects[number] = list(map(_tidied, found))
    return objects if any(one["keyword"] for own in objects.values() for one in own) else None


def _one_by_one(cell: Any) -> list[Mapping[str, Any]]:
    """List a cell's objects. Hugging Face has a list for each field, and not for each object."""
    if isinstance(cell, list):
        return [
            item if isinstance(item, Mapping) else {"keyword": item}
            for item in cell
            if isinstance(item, Mapping | str)
        ]
    if not isinstance(cell, Mapping):
        return []
    if not isinstance(words := cell.get(_word_key(cell)), list):
        return [cell]
    lists = {key: own for key, own in cell.items() if isinstance(own, list) and own}
    if any(len(own) != len(words) for key, own in lists.items() if _BOX_KEY.fullmatch(key)):
        raise InputError("its objects have more boxes than labels, or fewer")
    even = {key: own for key, own in lists.items() if len(own) == len(words)}
    return [{key: own[at] for key, own in even.items()} for at in range(len(words))]


def _word_key(item: Mapping[str, Any]) -> str | None:
    keys = {column_key(str(key)): key for key in item}
    found = (own for pattern in _WORD_KEYS for k, own in keys.items() if re.fullmatch(pattern, k))
    return next(found, None)


def _tidied(item: Mapping[str, Any]) -> _Object:
    """Keep an object's word, its box, and what says that it is a model's guess."""
    word = item.get(_word_key(item) or "")
    kept = {key: item[key] for key in ("coordinates", "area", "iscrowd", "origin") if key in item}
    box = next((own for key, own in item.items() if _BOX_KEY.fullmatch(str(key))), None)
    score = {"score": item["score"]} if item.get("score") is not None else {}
    return {"keyword": str(word) if word == 0 else word, "bbox": box, **kept, **score}


def _settle_boxes(objects: dict[int, list[_Object]], table: Table, column: str) -> None:
    """Give each `bbox` as x, y, width and height, or take it away if its meaning is in doubt.

    Datasets give either that, or two corners, and do not say which.
    """
    boxed = [(n, one) for n, own in objects.items() for one in own if one["bbox"] is not None]
    if not boxed:
        return
    try:
        boxes = np.array([one["bbox"] for _, one in boxed], float).reshape(len(boxed), 4)
        areas = np.array([one.get("area") for _, one in boxed], float)
        settled = _as_sizes(boxes, areas, _image_sizes(table, [number for number, _ in boxed]))
    except (TypeError, ValueError):
        settled = None
    if settled is None:
        logger.warning(
            "Only the keywords in %r are read, since its boxes may be x, y, width and height, or "
            "two corners, in pixels or not. Give them in a COCO file to have them learned from.",
            column,
        )
    for at, (_, one) in enumerate(boxed):
        one["bbox"] = None if settled is None else settled[at].tolist()


def _image_sizes(table: Table, rows: list[int]) -> Any:
    """Return the width and height that the table gives for each of the rows, or else NaN."""
    keys = list(map(column_key, table.header))
    if "width" not in keys or "height" not in keys:
        return np.full((len(rows), 2), np.nan)
    columns = keys.index("width"), keys.index("height")
    return np.array([[table.rows[row][at] or None for at in columns] for row in rows], float)


def _as_sizes(boxes: Any, areas: Any, images: Any) -> Any:
    """Return the boxes as x, y, width and height, if only one reading of them fits, else None."""
    # Fractions of the image may also start at the box's centre.
    if not np.isfinite(boxes).all() or boxes.max() < 2:
        return None
    starts, ends = boxes[:, :2], boxes[:, 2:]
    readings = [ends, ends - starts]
    # A few boxes of any dataset are faulty.
    fitting = [
        sizes
        for sizes in readings
        if np.mean(((sizes < 0) | (starts + sizes > 1.05 * images)).any(axis=1)) <= 0.02
    ]
    if len(fitting) == 2:
        fitting = [s for s in fitting if np.mean(np.isclose(s.prod(axis=1), areas, 0.01)) > 0.9]
    return np.hstack([starts, fitting[0]]) if len(fitting) == 1 else None
