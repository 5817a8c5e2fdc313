"""Turn a source's annotations and masks into shapes, in pixels of the upright picture.

A file's coordinates may refer to a copy of another size, and to the photo either as it is stored or
as its EXIF orientation shows it. YOLO and Label Studio use the photo as shown. COCO and VOC do not
say, but the size that they state tells it for a photo that is turned on its side.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import ndimage

from annotate_dask.errors import InputError
from annotate_dask.images.orientation import combined, inverse_orientation, oriented_size
from annotate_dask.keywords import normalise
from annotate_dask.labels.shapes import Box, Shape
from annotate_dask.sources.datasets.annotations import Annotation
from annotate_dask.sources.datasets.masks import BACKGROUND, read_mask
from annotate_dask.sources.datasets.run_lengths import brush_mask, coco_mask
from annotate_dask.sources.entries import Entry

#: By how much two ratios of width to height may differ, and still count as the same.
ASPECT_TOLERANCE = 0.02
#: How far boxes may reach, as a multiple of the stated size, before that size is in doubt.
LARGEST_OVERHANG = 1.05

_Size = Sequence[float]


def entry_shapes(
    entry: Entry,
    picture_shape: tuple[int, int],
    as_stored: bool = False,
    on_problem: Callable[[str], object] = lambda reason: None,
) -> list[Shape]:
    """Return the shapes of a scanned entry's annotations, given its picture's height and width.

    `as_stored` is what `is_drawn_as_stored` says of the source. An annotation that gives no usable
    shape is left out, and `on_problem` is told why. The shapes of its word are then not complete.
    """
    shapes, incomplete = [], set()
    annotations = _without_wrong_size(entry.annotations, picture_shape[::-1])
    ids = _ids([(a.keyword, a.box, a.outline, a.runs, a.brush) for a in annotations])
    for annotation, shape_id in zip(annotations, ids, strict=True):
        try:
            shape = _upright(annotation, entry, picture_shape, as_stored)
        except InputError as error:
            on_problem(str(error))
            incomplete.add(annotation.keyword)
        else:
            shapes.append(replace(shape, id=shape_id, is_crowd=annotation.is_crowd))
    outlined = {shape.keyword for shape in shapes if shape.is_object} - incomplete
    return [replace(s, origin="source", is_complete=s.keyword in outlined) for s in shapes]


def is_drawn_as_stored(entries: Iterable[Entry], picture_shapes: Iterable[Sequence[int]]) -> bool:
    """Return whether a source's labelling program ignored the photos' EXIF orientation.

    The photos that are turned on their side tell, and so settle it for those that are upside down,
    mirrored or square.
    """
    lead = 0
    for entry, (height, width) in zip(entries, picture_shapes, strict=True):
        first, (own, shown) = next(iter(entry.annotations), None), entry.orientations
        if first and first.size and not first.is_as_shown and own >= 5:
            stored = oriented_size((width, height), shown)
            lead += _fits(first.size, stored) - _fits(first.size, stored[::-1])
    return lead > 0


def mask_shapes(
    entry: Entry, picture_shape: tuple[int, int], classes: Sequence[str]
) -> list[Shape]:
    """Return a shape for each connected part of each class in an entry's mask.

    The class "background" gives none, unless it is among the entry's keywords.
    """
    assert entry.mask
    labels = read_mask(entry.mask, size=picture_shape[::-1], n_classes=len(classes), as_labels=True)
    has_background = BACKGROUND in map(normalise, entry.keywords)
    shapes = []
    for value in np.unique(labels[labels > 0]).tolist():
        if normalise(keyword := classes[value - 1]) != BACKGROUND or has_background:
            parts = ndimage.label(labels == value, np.ones((3, 3)))[0]
            for number, (rows, columns) in enumerate(ndimage.find_objects(parts), start=1):
                part = Shape.from_mask(-1, keyword, 1, parts[rows, columns] == number)
                box = part.box._replace(x=columns.start, y=rows.start)
                shapes.append(replace(part, box=box, picture_shape=picture_shape))
    ids = _ids([(shape.keyword, shape.geometry()) for shape in shapes])
    return [
        replace(shape, origin="source", id=own, is_complete=True)
        for shape, own in zip(shapes, ids, strict=True)
    ]


def _ids(statements: Collection[object]) -> Iterator[str]:
    """Yield an id for each statement, which stays the same if others are added or removed."""
    seen = Counter[str]()
    for text in map(repr, statements):
        seen[text] += 1
        yield hashlib.blake2b(f"{text}{seen[text]}".encode(), digest_size=8).hexdigest()


def _upright(
    annotation: Annotation, entry: Entry, picture_shape: tuple[int, int], as_stored: bool
) -> Shape:
    if annotation.problem:
        raise InputError(annotation.problem)
    own, shown = entry.orientations
    stored = oriented_size(picture_shape[::-1], shown)
    # `seen` is the orientation in which the photo was labelled.
    is_as_shown = not as_stored if annotation.is_as_shown is None else annotation.is_as_shown
    seen, size = own if is_as_shown else 1, annotation.size
    if size and not annotation.is_as_shown and _fits(size, stored) != _fits(size, stored[::-1]):
        fitting = (one for one in (seen, own, shown, 1) if _fits(size, oriented_size(stored, one)))
        if not (seen := next(fitting, 0)):
            raise InputError("drawn on the photo turned on its side")
    as_seen = oriented_size(stored, seen)
    shape = _shape(annotation, (size or as_seen)[::-1])
    if not shape.is_well_formed:
        raise InputError("outside the picture")
    return shape.resized(as_seen[::-1]).turned(combined(inverse_orientation(seen), shown))


def _without_wrong_size(annotations: Sequence[Annotation], size: _Size) -> Sequence[Annotation]:
    """Drop the size that a file states if its boxes fit only the picture's real `size`.

    Scripts often swap the width and the height, or write the same size for every image.
    """
    boxed = [one for one in annotations if len(one.box) == 4 and one.size and not one.is_as_shown]
    if not boxed or any(one.runs for one in annotations):
        return annotations
    reach = np.max([Box(*one.box).corners[2:] for one in boxed], axis=0)
    is_wrong = (reach > LARGEST_OVERHANG * np.array(boxed[0].size)).any() and (reach <= size).all()
    return [one._replace(size=None) for one in annotations] if is_wrong else annotations


def _fits(size: _Size, other: _Size) -> bool:
    return abs(size[0] * other[1] / (size[1] * other[0]) - 1) <= ASPECT_TOLERANCE


def _shape(annotation: Annotation, picture_shape: Sequence[Any]) -> Shape:
    """Make an annotation's shape in its own coordinates. A stated box is kept as it is."""
    keyword, box, size = annotation.keyword, annotation.box, picture_shape[::-1]
    if len(box) == 2:
        return Shape.from_spot(keyword, box, picture_shape)
    has_box = bool(box) and min(box[2:]) > 0
    polygons = [own for own in annotation.outline if len(own) >= 6 and len(own) % 2 == 0]
    if annotation.runs or annotation.brush:
        mask = coco_mask(annotation.runs, size) if annotation.runs else None
        mask = brush_mask(annotation.brush, size) if mask is None else mask
        if mask.any():
            shape = Shape.from_mask(-1, keyword, 1, mask)
            return shape.within(Box(*box)) if has_box else shape
    elif polygons and min(Box.around_points(np.concatenate(polygons))[2:]) > 0:
        shape = Shape.from_outline(keyword, polygons, picture_shape)
        # Converters write a box as a polygon, which says nothing of the object's own outline.
        shape = Shape.from_box(keyword, shape.box, picture_shape) if _is_a_box(shape) else shape
        return shape.within(Box(*box)) if has_box and shape.is_in_picture else shape
    if not has_box:
        raise InputError("without any area")
    return Shape.from_box(keyword, box, picture_shape)


def _is_a_box(shape: Shape) -> bool:
    corners = np.unique(np.reshape(shape.outline[0], (-1, 2)), axis=0)
    is_rectangle = len(corners) == 4 and all(len(set(own)) == 2 for own in corners.T)
    return len(shape.outline) == 1 and is_rectangle
