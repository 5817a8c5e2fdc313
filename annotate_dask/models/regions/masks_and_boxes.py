"""Where words are in one picture: from the chances of its patches to pixels and boxes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.regions.guided_filter import GuidedFilter
from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.numerics.arrays import Float32s, Float64s, Pixels

#: Of the guided filter: its radius in patches, and its ridge.
EDGE_RADIUS, EDGE_RIDGE = 1.0, 1e-3
#: How much a pixel's colour says of its word, by that colour's share in each word's region.
COLOUR_WEIGHT, COLOUR_LEVELS, COLOUR_PRIOR = 0.3, 8, 40
#: A part is a speck under this share of its word's largest part, or of the picture.
SMALLEST_PART, SMALLEST_OBJECT = 0.1, 0.0008


class Part(NamedTuple):
    """A word's region, or one separate object within it. `box` is x, y, width and height."""

    word: int
    score: float
    box: tuple[int, ...]
    mask: NDArray[np.bool_]


@dataclass(frozen=True)
class Located:
    """
    Attributes
    ----------
    labels : (height, width)
        Each pixel's word, counted from 1, or 0 for the background.
    probabilities : (n_words,)
        That the picture has each word.
    maps : by word, its chance at each pixel of the preview, if the model gives any.
    """

    labels: NDArray[np.uint16]
    probabilities: Float64s
    maps: Mapping[int, Float32s] = field(default_factory=dict)

    @classmethod
    def of(
        cls, maps: Float32s, words: Sequence[int], probabilities: Float64s, shape: tuple[int, int]
    ) -> Located:
        """`maps` has the background's, and then one for each of `words`."""
        by_word = dict(zip(words, maps[1:], strict=True))
        return cls(
            likeliest(maps, [0, *(word + 1 for word in words)], shape), probabilities, by_word
        )

    def among(self, words: Iterable[int]) -> list[int]:
        """Those that have a region."""
        areas = np.bincount(self.labels.ravel(), minlength=len(self.probabilities) + 1)[1:]
        return [int(word) for word in words if word < len(areas) and areas[word]]

    def chances(self, word: int) -> Float32s:
        """(height, width)"""
        if word in self.maps:
            return resize(self.maps[word], self.labels.shape)
        return (self.labels == word + 1).astype(np.float32)

    def confidence(self, word: int, mask: NDArray[np.bool_]) -> float:
        """That the picture has the word, times its mean chance within the mask."""
        if word not in self.maps:
            return float(self.probabilities[word])
        own = self.maps[word]
        weights = cv2.resize(
            mask.view(np.uint8) * 255, own.shape[::-1], interpolation=cv2.INTER_AREA
        )
        return float(self.probabilities[word] * np.average(own, weights=weights + 1e-9))

    def whole(self, word: int) -> Part:
        mask = self.labels == word + 1
        return Part(
            word, self.confidence(word, mask), tuple(cv2.boundingRect(mask.view(np.uint8))), mask
        )

    def parts(self, word: int) -> Iterator[Part]:
        """The largest first."""
        mask = self.labels == word + 1
        _, numbers, facts, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        areas = facts[1:, cv2.CC_STAT_AREA]
        least = max(SMALLEST_PART * areas.max(initial=0), SMALLEST_OBJECT * mask.size)
        for number in np.argsort(-areas, kind="stable")[: np.sum(areas >= least)] + 1:
            own, (x, y, width, height) = numbers == number, facts[number, :4].tolist()
            yield Part(word, self.confidence(word, own), (x, y, width, height), own)


def on_edges(chances: Float32s, grid: tuple[int, int], preview: Pixels) -> Float32s:
    """From (n_patches, n) to (n, height, width), with the borders moved to the picture's own."""
    shape = preview.shape[:2]
    maps = np.array([resize(own.reshape(grid), shape) for own in np.ascontiguousarray(chances.T)])
    if len(maps) == 1:
        return maps
    colours = (preview // (256 // COLOUR_LEVELS)) @ COLOUR_LEVELS ** np.arange(3)
    counts = np.array([np.bincount(colours.ravel(), own.ravel()) for own in maps])
    shares = counts.sum(axis=1, keepdims=True) / counts.sum() + 1e-9
    lifts = (counts / shares + COLOUR_PRIOR) / (counts.sum(axis=0) + COLOUR_PRIOR)
    maps *= (lifts.astype(np.float32) ** COLOUR_WEIGHT)[:, colours]
    if radius := round(EDGE_RADIUS * np.sqrt(colours.size / len(chances))):
        maps = np.array(
            list(map(GuidedFilter(preview, radius, EDGE_RIDGE), maps / maps.sum(axis=0)))
        )
    maps = np.maximum(maps, 1e-6)
    return maps / maps.sum(axis=0)


def likeliest(maps: Float32s, labels: Sequence[int], shape: tuple[int, int]) -> NDArray[np.uint16]:
    """The label of the highest map at each pixel of `shape`."""
    # That may have tens of megapixels: enlarge one map at a time, in a byte a pixel.
    levels = np.rint(255 * maps / np.maximum(maps.max(axis=0), 1e-12)).astype(np.uint8)
    found, best = np.full(shape, labels[0], np.uint16), resize(levels[0], shape)
    for label, level in zip(labels[1:], levels[1:], strict=True):
        enlarged = resize(level, shape)
        found[enlarged > best] = label
        np.maximum(best, enlarged, out=best)
    return found
