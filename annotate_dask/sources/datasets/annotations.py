"""What a dataset's file says of one object, before its picture has been opened.

`labels.source_shapes` turns these statements into shapes, once the picture's size and orientation
are known.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from annotate_dask.errors import InputError


class Annotation(NamedTuple):
    """One object in the coordinates of the file that describes it.

    Attributes
    ----------
    keyword : the object's class.
    box : its x, y, width and height. A clicked spot has only x and y.
    outline : its polygons, each as x1, y1, x2, y2 and so on.
    runs : its mask in COCO's run-length code, as numbers or compressed to a text.
    brush : its mask in Label Studio's run-length code.
    size : the width and height that the coordinates refer to, or None if the file does not say.
    is_as_shown : whether they refer to the photo as its EXIF orientation shows it, and not as it is
        stored. None if the format does not say.
    is_crowd : whether it is several objects that nobody has told apart.
    problem : why the annotation gives no shape, although it gives its keyword.
    """

    keyword: str
    box: tuple[float, ...] = ()
    outline: tuple[tuple[float, ...], ...] = ()
    runs: tuple[int, ...] | str = ()
    brush: bytes = b""
    size: tuple[float, ...] | None = None
    is_as_shown: bool | None = None
    is_crowd: bool = False
    problem: str | None = None


#: The `problem` of an annotation that some other program has predicted.
PREDICTED = "with a model's score"


def numbers(values: Iterable[Any]) -> tuple[float, ...]:
    """Return coordinates as numbers, which may be given as text. Raises `InputError` otherwise."""
    found = []
    for value in values:
        try:
            number = float(value.replace(",", ".") if isinstance(value, str) else value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{str(value)[:20]!r} is not a coordinate")
        found.append(int(number) if number.is_integer() else number)
    return tuple(found)


def stated_size(width: Any, height: Any) -> tuple[float, ...] | None:
    """Return the picture's size that a file states, or None if it is missing, 0 or no number."""
    try:
        size = numbers([width, height])
    except InputError:
        return None
    return size if min(size) > 0 else None


def to_text(annotations: Iterable[Annotation]) -> str:
    """Return annotations without masks as the text that the cache of keyword files keeps."""
    usual = Annotation._field_defaults
    fields = [{k: v for k, v in a._asdict().items() if v != usual.get(k)} for a in annotations]
    return json.dumps(fields, ensure_ascii=False, separators=(",", ":")) if fields else ""


def from_text(text: str) -> tuple[Annotation, ...]:
    """Return the annotations in a text that `to_text` gave."""
    fields = json.loads(text or "[]")
    return tuple(Annotation(**{k: _frozen(v) for k, v in own.items()}) for own in fields)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
