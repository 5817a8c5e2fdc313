"""The JSON of the routes for drawing. Fields may be added, but none is changed or removed."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, StrictBool, StringConstraints

from annotate_app.web.schemas import MOST_DECISIONS, Keyword, Schema
from annotate_dask.labels.shapes import Kind

ShapeId = Annotated[str, StringConstraints(min_length=1, max_length=64)]
Pixels = Annotated[float, Field(strict=True, ge=-(10**6), le=10**6)]


class Shape(Schema):
    """A part of a picture that shows a word, or that does not if `present` is false.

    `box` is x, y, width and height, in pixels of the upright image. A spot is at its box's x and y.
    An outline has its polygons in `outline`, each as x1, y1, x2, y2 and so on. A mask has its box's
    pixels in `runs`, row by row, as the lengths of alternating runs outside and inside the mask.
    `is_crowd` marks a shape around several objects.
    """

    keyword: Keyword
    kind: Kind = "box"
    present: StrictBool = True
    box: tuple[Pixels, Pixels, Pixels, Pixels]
    outline: list[list[Pixels]] | None = None
    runs: list[Annotated[int, Field(ge=0)]] | None = None
    is_crowd: StrictBool = False


class StoredShape(Shape):
    """A shape that a source gave, or that was drawn in this store."""

    id: str
    origin: Literal["source", "drawn"]


class Drawing(Schema):
    """People's `shapes` in a picture, and the keywords for which those are `complete`."""

    shapes: list[StoredShape]
    complete: list[str]


class ShapeChange(Schema):
    """The new state of the shape with this `id`, which the client makes up for a new shape.

    A null `shape` deletes it. The optional `saw` is the state that the client last saw, or null for
    no shape. The change is refused if the shape is now neither as it was seen, nor as it should be.
    """

    id: ShapeId
    shape: Shape | None
    saw: Shape | None = None


class ShapeChanges(Schema):
    """Changes to one picture's shapes, which are stored all together or not at all.

    `complete` says for some keywords whether their shapes cover all that the picture shows of them.
    """

    changes: list[ShapeChange] = Field([], max_length=MOST_DECISIONS)
    complete: dict[Keyword, StrictBool] = Field({}, max_length=MOST_DECISIONS)


class ShapeCount(Schema):
    """How many boxes, outlines and masks people have given a word, and in how many `pictures`.

    `by_picture` has the number in each picture that was asked about.
    """

    keyword: str
    shapes: int
    pictures: int
    by_picture: dict[str, int]
