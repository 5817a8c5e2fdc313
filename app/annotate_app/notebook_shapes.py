"""People's shapes as `Library` lists and finds them."""

from __future__ import annotations

import pandas as pd

from annotate_dask.errors import InputError
from annotate_dask.labels.shapes import Box, Shape
from annotate_dask.snapshot.collection import Collection

_COLUMNS = ["keyword", "kind", *Box._fields, "outline", "present", "complete", "origin", "id"]


def shape_table(collection: Collection, image: str | None) -> pd.DataFrame:
    """Return the table of `Library.shapes`, for one stored image or for all."""
    only = None if image is None else [collection.picture_named(image)]
    by_picture = collection.snapshot.labels().shapes.by_picture(only)
    files = collection.files.to_pandas()
    rows = [
        (
            *(file.image, shape.keyword, shape.kind, *shape.box, shape.outline or None),
            *(shape.present, shape.is_complete, shape.origin, shape.id, file.url),
        )
        for file in files[files.picture.isin(by_picture)].itertuples()
        for shape in by_picture[file.picture]
    ]
    return pd.DataFrame(rows, columns=["image", *_COLUMNS, "path"])


def find_shape(collection: Collection, image: str, shape_id: str) -> Shape:
    """Return a stored image's shape by its id, or raise `InputError`."""
    for shape in collection.snapshot.labels().shapes.of(collection.picture_named(image)):
        if shape.id == shape_id:
            return shape
    raise InputError(f"{image} has no shape with the id {shape_id!r}")
