"""Reading the boxes and outlines in a YOLO label file, which has one object on each line."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.io import files, limits
from annotate_dask.io.text import decode_text
from annotate_dask.metadata.photo_groups import stem
from annotate_dask.migrations.exported_datasets import has_only_suggestions
from annotate_dask.sources.datasets.annotations import PREDICTED, Annotation
from annotate_dask.sources.datasets.yolo_classes import (
    ClassList,
    class_list_stamps,
    find_class_list,
    stamp_or_blank,
)

#: The file beside the `data.yaml` of our own exports that lists the lines which are a model's. Each
#: follows the name of its label file, without the extension.
SUGGESTED_LINES = "suggested.txt"
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_BOX_NUMBERS = 4

_Row = tuple[float, ...]


def read_yolo(url: str, lines: Sequence[str], encoding: str | None) -> list[Annotation] | None:
    """Return the objects in the `lines` of the file at `url`, or None if they are no YOLO labels.

    The lines that our own export has suggested are left out. Raises `InputError`, to which the
    caller adds the file's name.
    """
    rows = {number: _numbers(line) for number, line in enumerate(lines, 1) if line.strip()}
    shapes = [row for row in rows.values() if len(row) > _BOX_NUMBERS]
    if not (shapes and (classes := find_class_list(url, encoding))):
        if any(_is_within_an_image(row[1 : 1 + _BOX_NUMBERS]) for row in shapes):
            raise InputError(
                "holds YOLO labels, but the names of their classes are not found: "
                "put classes.txt, obj.names or data.yaml in its folder or the one above"
            )
        return None
    folder, name = posixpath.dirname(classes.path), stem(posixpath.basename(files.to_path(url)))
    notes = _dataset_notes(folder, classes.path, tuple(label_stamps(url)))
    if notes.is_all_suggested:
        raise InputError(
            f"holds a model's boxes, as the first line of {files.printable(classes.path)} says: "
            "delete that line once people have checked them"
        )
    return [
        _annotation(_class_name(number, row, classes), row[1:], notes.has_keypoints)
        for number, row in rows.items()
        if (name, row) not in notes.suggested
    ]


def label_stamps(url: str) -> list[tuple[str, str]]:
    """Return the path and the change stamp of each other file that a label file depends on."""
    lists = class_list_stamps(url)
    beside = {posixpath.join(posixpath.dirname(path), SUGGESTED_LINES) for path, _ in lists}
    return lists + [(path, stamp_or_blank(path)) for path in sorted(beside)]


class _DatasetNotes(NamedTuple):
    has_keypoints: bool
    is_all_suggested: bool
    suggested: frozenset[tuple[str, _Row]]


@lru_cache(maxsize=4)
def _dataset_notes(folder: str, class_list: str, stamps: object) -> _DatasetNotes:
    """Read what a dataset says of all its label files. `stamps` only serve to renew the cache."""
    description, lines = files.read_bytes(files.to_url(class_list)), []
    if files.is_named(url := files.resolve(folder, SUGGESTED_LINES)):
        with files.naming(url):
            lines = decode_text(files.read_bytes(url, limits.TABLE), has_setting=False).splitlines()
    parts = (line.strip().partition(" ") for line in lines)
    suggested = frozenset((name, _numbers(line)) for name, _, line in parts)
    is_all_suggested = has_only_suggestions(description) and not lines
    return _DatasetNotes(b"kpt_shape" in description, is_all_suggested, suggested)


def _annotation(keyword: str, values: _Row, has_keypoints: bool) -> Annotation:
    """Read a box, which keypoints, a score or a track's number may follow, or else a polygon."""
    annotation = Annotation(keyword, size=(1, 1), is_as_shown=True)
    rest = values[_BOX_NUMBERS:]
    # A keypoint's third number says whether it is visible, and no coordinate is ever 2.
    has_keypoints = has_keypoints or (len(rest) % 3 == 0 and 2 in rest[2::3])
    if len(values) % 2 and not has_keypoints and 0 < values[-1] < 1:
        return annotation._replace(problem=PREDICTED)
    is_box = has_keypoints or len(rest) < 2
    values = values[: _BOX_NUMBERS if is_box else len(values) // 2 * 2]
    if not _is_within_an_image(values):
        return annotation._replace(problem="not in fractions of the image's size")
    if not is_box:
        return annotation._replace(outline=(values,))
    x, y, width, height = values
    return annotation._replace(box=(x - width / 2, y - height / 2, width, height))


def _numbers(line: str) -> _Row:
    """Return the numbers on a line, or none if it holds anything else."""
    fields = line.split()
    if not all(map(_NUMBER.fullmatch, fields)):
        return ()
    return tuple(float(field.replace(",", ".")) for field in fields)


def _is_within_an_image(values: _Row) -> bool:
    """Return whether numbers could be fractions of the image's size, or a little past its edge."""
    return all(abs(value) < 2 for value in values)


def _class_name(line: int, row: _Row, classes: ClassList) -> str:
    if len(row) <= _BOX_NUMBERS or not row[0].is_integer():
        raise InputError(f"holds YOLO labels, but line {line} is neither a box nor a polygon")
    if (name := classes.names.get(int(row[0]))) is None:
        raise InputError(
            f"line {line} has class {row[0]:g}, which {files.printable(classes.path)} does not name"
        )
    return name
