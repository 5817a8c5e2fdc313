"""The boxes, outlines and masks in a table's cells, as COCO, Label Studio and Create ML give them.

A shape is an object in a column of keywords. The same object names its word.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from annotate_dask.errors import InputError
from annotate_dask.sources.datasets.annotations import PREDICTED, Annotation, numbers, stated_size
from annotate_dask.sources.tables.keyword_columns import naming_row
from annotate_dask.sources.tables.list_cells import label_keys, labelled_objects
from annotate_dask.sources.tables.table import Table

_BOX = ("x", "y", "width", "height")
_ELLIPSE_CORNERS = 48

_Object = Mapping[str, Any]


def read_annotations(table: Table, separator: str | None) -> Iterator[tuple[Annotation, ...]]:
    """Yield the shapes that people have given in each row."""
    columns = table.columns("keywords")
    for number, row in table.rows.items():
        with naming_row(number):
            found = tuple(
                annotation._replace(keyword=keyword)
                for column in columns
                for item, keywords in labelled_objects(row[column], separator)
                if (annotation := _annotation(item))
                for keyword in keywords
            )
        yield found


def _annotation(item: _Object) -> Annotation | None:
    try:
        if label_keys(item):
            return _of_label_studio(item)
        if isinstance(item.get("coordinates"), Mapping):  # Create ML gives the box's centre.
            x, y, width, height = numbers(item["coordinates"][key] for key in _BOX)
            return Annotation("", (x - width / 2, y - height / 2, width, height))
        return _of_coco(item) if item.get("bbox") or item.get("segmentation") else None
    except (InputError, KeyError, TypeError, ValueError, AttributeError):
        # Its keyword is still good, and one such shape must not cost a whole dataset.
        return Annotation("", problem="coordinates missing or malformed")


def _of_coco(item: _Object) -> Annotation:
    """Read a COCO annotation, to which the reader of the file has added its `image`'s fields."""
    image, segmentation = item.get("image", {}), item.get("segmentation") or ()
    annotation = Annotation(
        "",
        numbers(item.get("bbox") or ()),
        size=stated_size(image.get("width"), image.get("height")),
        is_as_shown=image.get("is_as_shown"),
        is_crowd=item.get("iscrowd") in (1, "1"),
        problem=PREDICTED if item.get("is_predicted") else None,
    )
    if len(annotation.box) not in (0, 4):
        raise ValueError("a bbox is x, y, width and height")
    if isinstance(segmentation, Mapping):
        counts, size = segmentation["counts"], numbers(segmentation["size"])[::-1]
        runs = counts if isinstance(counts, str) else tuple(map(int, counts))
        return annotation._replace(runs=runs, size=size)
    # Some programs leave out the outer list if there is only one polygon.
    is_flat = segmentation and not isinstance(segmentation[0], list)
    polygons = [segmentation] if is_flat else segmentation
    return annotation._replace(outline=tuple(numbers(np.ravel(own).tolist()) for own in polygons))


def _of_label_studio(item: _Object) -> Annotation | None:
    """Read a region, whose coordinates are percentages of the image as the browser shows it."""
    pixels = stated_size(item.get("original_width"), item.get("original_height"))
    annotation = Annotation("", size=(100, 100), is_as_shown=True)
    if "rle" in item:
        size = numbers([item["original_width"], item["original_height"]])
        return annotation._replace(brush=bytes(list(item["rle"] or ())), size=size)
    if "points" in item:
        return annotation._replace(outline=(numbers(np.ravel(item["points"]).tolist()),))
    if "x" not in item:
        return None
    x, y, degrees = numbers([item["x"], item["y"], item.get("rotation") or 0])
    if "radiusX" in item:
        angles = np.linspace(0, 2 * np.pi, _ELLIPSE_CORNERS, endpoint=False)
        radii = numbers([item["radiusX"], item["radiusY"]])
        offsets = np.column_stack([np.cos(angles), np.sin(angles)]) * radii
    elif "height" not in item:  # A keypoint has only a width, which is that of its dot.
        return annotation._replace(box=(x, y))
    elif degrees % 360 == 0:
        return annotation._replace(box=numbers(item[key] for key in _BOX))
    else:
        size = numbers([item["width"], item["height"]])
        offsets = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
    # A region is rotated clockwise about its x and y, in pixels and not in percentages.
    cos, sin, aspect = np.cos(np.radians(degrees)), np.sin(np.radians(degrees)), pixels or (1, 1)
    corners = (x, y) + offsets * aspect @ np.array([[cos, sin], [-sin, cos]]) / aspect
    return annotation._replace(outline=(tuple(corners.ravel().tolist()),))
