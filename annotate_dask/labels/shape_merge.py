"""Settle which shapes a picture has, where both people and a model have given some."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from annotate_dask.labels.shapes import Box, Shape
from annotate_dask.numerics.arrays import Float64s

#: A suggested box counts as a person's object from this IoU with a box of the same word, and from
#: the second with a box of another word.
SAME_WORD_IOU, OTHER_WORD_IOU = 0.35, 0.6
#: It also does if this share of the smaller box of the same word lies within the larger one.
CONTAINED = 0.8


def merge_shapes(human: Sequence[Shape], suggested: Iterable[Shape]) -> list[Shape]:
    """Return people's objects as they are, and then the suggested ones that add to them.

    `human` has all of one picture's human shapes, spots and refusals included. A suggestion is left
    out if people have marked its word as complete, have drawn its object, or have refused it.
    """
    complete = {shape.keyword for shape in human if shape.is_complete}
    new = (shape for shape in suggested if shape.keyword not in complete)
    return [
        *(shape for shape in human if shape.is_object),
        *(shape for shape in new if not any(_overrules(own, shape) for own in human)),
    ]


def with_outlines(label_map: NDArray[np.uint16], human: Sequence[Shape]) -> NDArray[np.uint16]:
    """Return a model's label map with people's outlines and masks painted over it.

    A word whose shapes are complete keeps only the pixels that lie within them.
    """
    label_map = label_map.copy()
    objects = [shape.resized(label_map.shape) for shape in human if shape.is_object]
    for word in {shape.word for shape in objects if shape.is_complete}:
        covered = np.zeros(label_map.shape, bool)
        for shape in (own for own in objects if own.word == word):
            covered[shape.slices] |= shape.inside
        label_map[(label_map == word + 1) & ~covered] = 0
    for shape in sorted(objects, key=lambda own: -own.box.width * own.box.height):
        if shape.kind != "box":
            label_map[shape.slices][shape.inside] = shape.word + 1
    return label_map


def intersections(boxes: Sequence[Box], others: Sequence[Box]) -> Float64s:
    """Return the area that each box shares with each of the others, (n_boxes, n_others)."""
    first, second = (np.reshape([box.corners for box in own], (-1, 4)) for own in (boxes, others))
    starts = np.maximum(first[:, None, :2], second[:, :2])
    return (np.minimum(first[:, None, 2:], second[:, 2:]) - starts).clip(0).prod(axis=2)


def _overrules(human: Shape, suggested: Shape) -> bool:
    is_same_word, (x, y, width, height) = human.keyword == suggested.keyword, suggested.box
    if human.kind == "spot":
        # A click near a box's edge may well be about its neighbour.
        across, down = abs(human.box.x - x - width / 2), abs(human.box.y - y - height / 2)
        return is_same_word and not human.present and across <= width / 4 and down <= height / 4
    shared, areas = (
        intersections([human.box], [suggested.box]).item(),
        (width * height, human.box.width * human.box.height),
    )
    if not is_same_word:
        return human.present and shared > OTHER_WORD_IOU * (sum(areas) - shared)
    smaller = min(areas) if human.present else areas[0]
    return shared > SAME_WORD_IOU * (sum(areas) - shared) or shared > CONTAINED * smaller
