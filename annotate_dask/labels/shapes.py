"""The record for a part of a picture: a box, an outline, a mask or a clicked spot."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from annotate_dask.images.orientation import oriented, oriented_points, oriented_size

Kind = Literal["box", "outline", "mask", "spot"]
#: Who made a shape: a model, the people behind a source's file, or a person in this store.
Origin = Literal["suggested", "source", "drawn"]
#: A closed polygon, as x1, y1, x2, y2 and so on.
Polygon = tuple[float, ...]
#: The pattern of a shape's id.
SHAPE_ID = "[A-Za-z0-9_-]{1,64}"


class Box(NamedTuple):
    """A rectangle in pixels of the upright picture, measured from its top left corner.

    The top left pixel reaches from 0 to 1. People's boxes may have fractions of a pixel.
    """

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, mask: NDArray[np.bool_]) -> Box:
        """Return the smallest box that holds all true pixels of a mask."""
        return cls(*cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8)))

    @classmethod
    def around_points(cls, points: ArrayLike) -> Box:
        """Return the smallest box that holds some points, given as x, y pairs."""
        pairs = np.reshape(points, (-1, 2))
        return cls(*pairs.min(axis=0).tolist(), *np.ptp(pairs, axis=0).tolist())

    @property
    def corners(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom edges."""
        return self.x, self.y, self.x + self.width, self.y + self.height


@dataclass(frozen=True, eq=False)
class Shape:
    """A part of a picture that shows a word: one object, the word's whole region, or a spot.

    Models, sources and the web page all make this record, and every export format reads it. Make
    one with `from_box`, `from_outline`, `from_mask` or `from_spot`. Whatever its `kind`, it has a
    `box`, and its pixels as `inside` and `mask`.

    Attributes
    ----------
    word : the word's index in a model's vocabulary, from 0, or -1 if it has not been numbered.
    keyword : the word's name.
    score : the confidence, from 0 to 1, that this part shows the word. People's shapes have 1.
    box : the bounding box. That of a spot has no width or height.
    picture_shape : the height and width of the upright picture.
    outline : the polygons of an outline. An object that is partly hidden may have several.
    runs : a mask's pixels within its box, row by row, as the lengths of alternating runs of false
        and true. A mask of the whole picture for each object would take too much memory.
    present : False if a person has said that the word is *not* here.
    is_crowd : whether the shape covers several objects, which nobody has told apart.

    Only people's shapes have the remaining attributes.

    picture, word_id : the ids of the picture and of the word.
    id : the shape's own id, which is unique within its picture.
    is_complete : whether the picture's shapes cover all that it shows of this word. If not, nothing
        is known of the rest of the picture.
    """

    word: int
    keyword: str
    score: float
    box: Box
    picture_shape: tuple[int, ...]
    kind: Kind = "box"
    outline: tuple[Polygon, ...] = field(default=(), repr=False)
    runs: tuple[int, ...] = field(default=(), repr=False)
    present: bool = True
    is_crowd: bool = False
    origin: Origin = "suggested"
    picture: str = ""
    word_id: str = ""
    id: str = ""
    is_complete: bool = False

    @classmethod
    def from_box(cls, keyword: str, box: Sequence[float], picture_shape: Sequence[int]) -> Shape:
        """Make a shape from the x, y, width and height of a box."""
        return cls(-1, keyword, 1, Box(*box), tuple(picture_shape))

    @classmethod
    def from_outline(
        cls, keyword: str, polygons: Iterable[Sequence[float]], picture_shape: Sequence[int]
    ) -> Shape:
        """Make a shape from one or more polygons, each given as x1, y1, x2, y2 and so on."""
        outline = tuple(map(tuple, polygons))
        box = Box.around_points(np.concatenate(outline))
        return cls(-1, keyword, 1, box, tuple(picture_shape), "outline", outline)

    @classmethod
    def from_mask(cls, word: int, keyword: str, score: float, mask: NDArray[np.bool_]) -> Shape:
        """Make a shape from a mask that covers the whole picture."""
        shape = cls(word, keyword, score, Box.around(mask), mask.shape, "mask")
        return replace(shape, runs=_runs(mask[shape.slices]))

    @classmethod
    def from_window(
        cls,
        keyword: str,
        corner: tuple[int, int],
        inside: NDArray[np.bool_],
        picture_shape: Sequence[int],
    ) -> Shape:
        """Make a mask from its pixels within its box, and the x and y of that box's top left."""
        box = Box(*corner, *inside.shape[::-1])
        return cls(-1, keyword, 1, box, tuple(picture_shape), "mask", runs=_runs(inside))

    @classmethod
    def from_spot(cls, keyword: str, spot: Sequence[float], picture_shape: Sequence[int]) -> Shape:
        """Make a shape from the x and y of a click."""
        return cls(-1, keyword, 1, Box(spot[0], spot[1], 0, 0), tuple(picture_shape), "spot")

    @property
    def is_human(self) -> bool:
        """Whether a person made the shape, in a source's file or in this store."""
        return self.origin != "suggested"

    @property
    def is_object(self) -> bool:
        """Whether the shape shows the extent of something, as a spot or a refusal does not."""
        return self.present and self.kind != "spot"

    @property
    def is_in_picture(self) -> bool:
        """Whether the shape touches its picture, and ends within one picture's length of it."""
        (height, width), (left, top, right, bottom) = self.picture_shape, self.box.corners
        return all(
            -length <= start <= length and 0 <= stop <= 2 * length
            for start, stop, length in ((left, right, width), (top, bottom, height))
        )

    @property
    def is_well_formed(self) -> bool:
        """Whether the shape is in its picture, and has just the parts that its `kind` needs."""
        if not self.is_in_picture or (min(self.box[2:]) <= 0) != (self.kind == "spot"):
            return False
        if bool(self.outline) != (self.kind == "outline") or any(len(p) % 2 for p in self.outline):
            return False
        n_pixels = math.prod(own.stop - own.start for own in self.slices) * (self.kind == "mask")
        around = (replace(self, box=Box.around_points(polygon)) for polygon in self.outline)
        return sum(self.runs) == n_pixels and all(one.is_in_picture for one in around)

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and columns of the box, as an index that selects at least one pixel."""
        (height, width), (left, top, right, bottom) = self.picture_shape, self.box.corners
        return _pixels_between(top, bottom, height), _pixels_between(left, right, width)

    @cached_property
    def inside(self) -> NDArray[np.bool_]:
        """The pixels within `slices` that belong to the shape."""
        rows, columns = self.slices
        size = rows.stop - rows.start, columns.stop - columns.start
        if self.kind == "mask":
            return np.repeat(np.arange(len(self.runs)) % 2 == 1, self.runs).reshape(size)
        if self.kind == "outline":
            return _filled(self.outline, (columns.start, rows.start), size)
        return np.ones(size, bool)

    def mask(self) -> NDArray[np.bool_]:
        """Return the shape as a mask that covers the whole picture."""
        mask = np.zeros(self.picture_shape, bool)
        mask[self.slices] = self.inside
        return mask

    def turned(self, orientation: int) -> Shape:
        """Return the shape in its picture after that is turned or mirrored, as EXIF numbers it."""
        if orientation == 1:
            return self
        size = self.picture_shape[1], self.picture_shape[0]
        box = Box.around_points(oriented_points(self.box.corners, size, orientation))
        outline = tuple(
            tuple(oriented_points(polygon, size, orientation).ravel().tolist())
            for polygon in self.outline
        )
        picture_shape = oriented_size(size, orientation)[::-1]
        shape = replace(self, box=box, outline=outline, picture_shape=picture_shape)
        if self.kind != "mask":
            return shape
        mask = np.asarray(oriented(Image.fromarray(self.mask()), orientation))
        return replace(shape, runs=_runs(mask[shape.slices]))

    def within(self, box: Box) -> Shape:
        """Return the shape with another box, such as the one that a dataset states for a mask."""
        shape = replace(self, box=box)
        return replace(shape, runs=_runs(self.mask()[shape.slices])) if self.runs else shape

    def resized(self, picture_shape: Sequence[int]) -> Shape:
        """Return the shape in its picture after that is scaled to another height and width."""
        height, width = picture_shape
        if (height, width) == self.picture_shape:
            return self
        scale = np.array([width / self.picture_shape[1], height / self.picture_shape[0]])

        def scaled(points: Sequence[float]) -> Polygon:
            return tuple((np.reshape(points, (-1, 2)) * scale).ravel().tolist())

        box, outline = Box(*scaled(self.box)), tuple(map(scaled, self.outline))
        shape = replace(self, box=box, outline=outline, picture_shape=(height, width))
        if self.kind != "mask":
            return shape
        size = [own.stop - own.start for own in reversed(shape.slices)]
        cover = cv2.resize(self.inside.astype(np.float32), size, interpolation=cv2.INTER_AREA)
        whole_pixels = Box(shape.slices[1].start, shape.slices[0].start, *size)
        return replace(shape, box=whole_pixels, runs=_runs(cover >= min(0.5, cover.max())))

    def geometry(self) -> str:
        """Return where the shape is, as the JSON text that the store keeps."""
        optional = {"outline": self.outline, "runs": self.runs, "crowd": self.is_crowd}
        fields = {"size": self.picture_shape[::-1], "box": self.box}
        return json.dumps(fields | {k: v for k, v in optional.items() if v}, separators=(",", ":"))

    @classmethod
    def from_geometry(cls, keyword: str, kind: Kind, geometry: str) -> Shape:
        """Make a shape from the text that `geometry` gave."""
        fields = json.loads(geometry)
        outline, runs = tuple(map(tuple, fields.get("outline", ()))), tuple(fields.get("runs", ()))
        box, picture_shape = Box(*fields["box"]), tuple(fields["size"][::-1])
        is_crowd = fields.get("crowd", False)
        return cls(-1, keyword, 1, box, picture_shape, kind, outline, runs, is_crowd=is_crowd)

    def to_json(self) -> dict[str, Any]:
        """Return the entry of `boxes` in the output of `tag` and in the web API."""
        entry = {"keyword": self.keyword, "score": self.score, "box": list(self.box)}
        return entry | {"origin": "human"} if self.is_human else entry


def _pixels_between(start: float, stop: float, length: int) -> slice:
    """Return the pixels whose centres lie between two edges, or else the one nearest to them."""
    first, last = (min(max(math.ceil(edge - 0.5), 0), length) for edge in (start, stop))
    if first >= last:
        first = min(max(math.floor((start + stop) / 2), 0), length - 1)
    return slice(first, max(last, first + 1))


def _runs(pixels: NDArray[np.bool_]) -> tuple[int, ...]:
    starts = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
    return tuple(np.diff(starts, prepend=0, append=pixels.size).tolist())


def _filled(
    outline: Iterable[Polygon], corner: tuple[int, int], size: tuple[int, int]
) -> NDArray[np.bool_]:
    """Fill polygons as COCO's own tools do, in a window of this top left `corner` and `size`."""
    from pycocotools import mask as coco_masks

    shifted = [(np.reshape(polygon, (-1, 2)) - corner).ravel().tolist() for polygon in outline]
    pixels = coco_masks.decode(coco_masks.merge(coco_masks.frPyObjects(shifted, *size)))
    # An outline may be too thin to hold the centre of any pixel.
    return np.ascontiguousarray(pixels, bool) if pixels.any() else np.ones(size, bool)
