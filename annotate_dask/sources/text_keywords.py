"""The keywords in a photo's text file: a list of words, or YOLO's boxes and polygons."""

import hashlib
import re

from annotate_dask.errors import InputError
from annotate_dask.io.files import printable
from annotate_dask.io.text import decode_text
from annotate_dask.keywords import distinct
from annotate_dask.sources.datasets.yolo_classes import (
    ClassList,
    class_list_stamps,
    find_class_list,
)
from annotate_dask.sources.tables.keyword_columns import split_keywords

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_BOX_NUMBERS = 4


def text_keywords(
    url: str, data: bytes, separator: str | None = None, encoding: str | None = None
) -> list[str]:
    """Return the keywords in `data`, which is the content of the text file at `url`.

    Raises `InputError`, to which the caller adds the file's name.
    """
    lines = decode_text(data, encoding).splitlines()
    rows = {number: _numbers(line) for number, line in enumerate(lines, 1) if line.strip()}
    shapes = [row for row in rows.values() if len(row) > _BOX_NUMBERS]
    if shapes and (classes := find_class_list(url, encoding)):
        return list(distinct(_class_name(number, row, classes) for number, row in rows.items()))
    if any(map(_is_within_an_image, shapes)):
        raise InputError(
            "holds YOLO labels, but the names of their classes are not found: "
            "put classes.txt, obj.names or data.yaml in its folder or the one above"
        )
    return list(distinct(split_keywords(lines, separator or ";,")))


def text_stamp(
    url: str, stamp: str, separator: str | None = None, encoding: str | None = None
) -> str:
    """Return the file's own `stamp`, extended by all else that its keywords depend on."""
    rest = ascii((separator, encoding, class_list_stamps(url)))
    return f"{stamp}:{hashlib.blake2b(rest.encode(), digest_size=8).hexdigest()}"


def _numbers(line: str) -> list[float]:
    """Return the numbers on a line, or none if it holds anything else."""
    fields = line.split()
    if not all(map(_NUMBER.fullmatch, fields)):
        return []
    return [float(field.replace(",", ".")) for field in fields]


def _is_within_an_image(shape: list[float]) -> bool:
    """Return whether a line's numbers could be YOLO's coordinates.

    Those are fractions of the image's size, and may reach a little past its edge.
    """
    return all(abs(value) < 2 for value in shape[1 : 1 + _BOX_NUMBERS])


def _class_name(line: int, row: list[float], classes: ClassList) -> str:
    if len(row) <= _BOX_NUMBERS or not row[0].is_integer():
        raise InputError(f"holds YOLO labels, but line {line} is neither a box nor a polygon")
    if (name := classes.names.get(int(row[0]))) is None:
        raise InputError(
            f"line {line} has class {row[0]:g}, which {printable(classes.path)} does not name"
        )
    return name
