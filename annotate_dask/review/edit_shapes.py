"""Store the boxes, outlines and spots that a person draws, moves or deletes."""

from __future__ import annotations

import math
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.labels.shapes import SHAPE_ID, Shape
from annotate_dask.review.teach import stored_word
from annotate_dask.snapshot.collection import Collection
from annotate_storage.decisions import DRAWN_SHAPES, DrawnShape
from annotate_storage.tables import among

#: The most corners that the outline of one drawn shape may have.
MOST_CORNERS = 10_000


def new_shape(
    collection: Collection,
    picture: str,
    keyword: str,
    *,
    box: Sequence[float] | None = None,
    outline: Sequence[Sequence[float]] | None = None,
    spot: Sequence[float] | None = None,
    mask: NDArray[np.bool_] | None = None,
    present: bool = True,
    id: str | None = None,
) -> Shape:
    """Check what a person drew in a stored picture, and make the shape for `save_shapes`.

    Give one of `box` (x, y, width, height), `outline` (polygons of x1, y1, x2, y2, …), `spot`
    (x, y) and `mask`, in pixels of the upright picture. The word may be a new one. To move a shape
    or to change its word, give its `id`. Raises `InputError` if the shape makes no sense.
    """
    size = _picture_shape(collection, picture)
    if sum(one is not None for one in (box, outline, spot, mask)) != 1:
        raise InputError("a shape needs exactly one of a box, an outline, a spot and a mask")
    if id is not None and not re.fullmatch(SHAPE_ID, id):
        raise InputError("a shape's id has 1 to 64 letters, digits, hyphens or underscores")
    if box is not None:
        if len(box) != 4 or min(box[2:]) <= 0:
            raise InputError("a box is x, y, width and height, and needs some width and height")
        shape = Shape.from_box(keyword, _finite(box), size)
    elif outline is not None:
        if not len(outline) or any(len(one) < 6 or len(one) % 2 for one in outline):
            raise InputError("each polygon of an outline needs the x and y of at least 3 corners")
        if sum(map(len, outline)) > 2 * MOST_CORNERS:
            raise InputError(f"an outline may have at most {MOST_CORNERS:,} corners")
        shape = Shape.from_outline(keyword, map(_finite, outline), size)
    elif spot is not None:
        if len(spot) != 2:
            raise InputError("a spot is x and y")
        shape = Shape.from_spot(keyword, _finite(spot), size)
    else:
        pixels = np.asarray(mask, bool)
        if pixels.shape != size or not pixels.any():
            raise InputError(f"a mask needs {size[0]} rows, {size[1]} columns and a true pixel")
        shape = Shape.from_mask(-1, keyword, 1, pixels)
    if not shape.is_in_picture:
        raise InputError(f"the shape lies outside the picture, which is {size[1]}×{size[0]}")
    if not shape.is_well_formed:
        raise InputError("each polygon of an outline needs some area within the picture")
    return replace(
        shape, present=present, origin="drawn", picture=picture, id=id or secrets.token_hex(16)
    )


def save_shapes(
    collection: Collection,
    shapes: Sequence[Shape] = (),
    *,
    deleted: Sequence[tuple[str, str]] = (),
    complete: Mapping[tuple[str, str], bool | None] | None = None,
) -> None:
    """Store all of a person's changes or none. Repeating a call changes nothing.

    Each of `shapes` replaces the one of the same id in its picture, also if a source gave that.
    `deleted` has the picture and the id of each shape to remove. To undo either, save the earlier
    shape again. `complete` says, by picture and keyword, whether the shapes cover all that the
    picture shows of the word. None leaves that to the source again.
    """
    complete, labels = complete or {}, collection.snapshot.labels()
    pictures = {*(shape.picture for shape in shapes), *(own for own, _ in [*deleted, *complete])}
    for picture in pictures:
        _picture_shape(collection, picture)
    standing = {(row.picture, row.id): row for row in labels.shapes.rows_of(pictures).itertuples()}
    rows = []
    for picture, shape_id in deleted:
        if old := standing.get((picture, shape_id)):
            word = stored_word(collection, old.keyword)
            rows.append(DrawnShape(picture, shape_id, *word, None, old.kind, None))
    for shape in shapes:
        old, typed = standing.get((shape.picture, shape.id)), shape.keyword
        said = shape.present, shape.kind, shape.geometry()
        if old and old.word == labels.vocabulary.id_of(typed):
            if said == (old.present, old.kind, old.geometry):
                continue
            typed = old.keyword  # If its word was merged into another, that may yet be undone.
        key, keyword = stored_word(collection, typed)
        rows.append(DrawnShape(shape.picture, shape.id, key, keyword, *said))
    for (picture, typed), is_complete in complete.items():
        rows.append(DrawnShape.completeness(picture, *stored_word(collection, typed), is_complete))
    if rows:
        DRAWN_SHAPES.add(collection.snapshot.store, rows)


def _picture_shape(collection: Collection, picture: str) -> tuple[int, int]:
    catalogue = collection.snapshot.catalogue
    if not among(catalogue.files.picture, [picture]).any():
        raise InputError(f"the store has no picture {picture}")
    place = catalogue.places([picture]).iloc[0]
    return int(place.height), int(place.width)


def _finite(numbers: Sequence[float]) -> list[float]:
    if not all(map(math.isfinite, numbers)):
        raise InputError("a shape's coordinates must be finite numbers")
    return [int(number) if number == int(number) else float(number) for number in numbers]
