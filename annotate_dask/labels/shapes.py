"""The record for a part of a picture that shows a word: its box and its outline."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray


class Box(NamedTuple):
    """A rectangle in pixels of the upright picture, measured from its top left corner."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, mask: NDArray[np.bool_]) -> Box:
        """Return the smallest box that holds all true pixels of a mask."""
        return cls(*cv2.boundingRect(mask.view(np.uint8)))

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and the columns that the box covers, as an index into an image."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)


@dataclass(frozen=True, eq=False)
class Shape:
    """A part of a picture that shows a word: the word's whole region, or one object within it.

    `tag`, the web page, `Library` and every export format read regions from this record.

    Attributes
    ----------
    word : the word's index in the model's vocabulary, from 0.
    keyword : the word's name.
    score : the confidence, from 0 to 1, that this part shows the word.
    box : the bounding box.
    inside : (box.height, box.width), the pixels of the box that belong to the shape. A mask of the
        whole picture for each of its objects would take too much memory.
    picture_shape : the height and width of the upright picture.
    """

    word: int
    keyword: str
    score: float
    box: Box
    inside: NDArray[np.bool_] = field(repr=False)
    picture_shape: tuple[int, ...]

    @classmethod
    def from_mask(cls, word: int, keyword: str, score: float, mask: NDArray[np.bool_]) -> Shape:
        """Make a shape from a mask that covers the whole picture."""
        box = Box.around(mask)
        return cls(word, keyword, score, box, mask[box.slices].copy(), mask.shape)

    def mask(self) -> NDArray[np.bool_]:
        """Return the shape as a mask that covers the whole picture."""
        mask = np.zeros(self.picture_shape, bool)
        mask[self.box.slices] = self.inside
        return mask

    def to_json(self) -> dict[str, Any]:
        """Return the entry of `boxes` in the output of `tag` and in the web API."""
        return {"keyword": self.keyword, "score": self.score, "box": list(self.box)}
