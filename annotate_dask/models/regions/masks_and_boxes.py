"""Turn the word probabilities of a picture's patches into a label map, masks and objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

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
#: A connected part is no object if it is under these shares of its word's largest part, or of the
#: picture.
SMALLEST_PART, SMALLEST_OBJECT = 0.1, 0.0008


@dataclass(frozen=True)
class Located:
    """A region model's result for one picture.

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
            label_map(maps, [0, *(word + 1 for word in words)], shape), probabilities, by_word
        )

    def among(self, words: Iterable[int]) -> list[int]:
        """Return those of the `words` that have a region."""
        areas = np.bincount(self.labels.ravel(), minlength=len(self.probabilities) + 1)[1:]
        return [int(word) for word in words if word < len(areas) and areas[word]]

    def chances(self, word: int) -> Float32s:
        """Return the probability that each pixel shows the word, (height, width)."""
        if word in self.maps:
            return resize(self.maps[word], self.labels.shape)
        return (self.labels == word + 1).astype(np.float32)

    def confidence(self, word: int, mask: NDArray[np.bool_]) -> float:
        """Return the word's probability in the picture, times its mean within the mask."""
        if word not in self.maps:
            return float(self.probabilities[word])
        own = self.maps[word]
        weights = cv2.resize(
            mask.view(np.uint8) * 255, own.shape[::-1], interpolation=cv2.INTER_AREA
        )
        return float(self.probabilities[word] * np.average(own, weights=weights + 1e-9))

    def mask(self, word: int) -> NDArray[np.bool_]:
        """Return the word's whole region."""
        return np.equal(self.labels, word + 1)

    def objects(self, word: int) -> Iterator[NDArray[np.bool_]]:
        """Yield a mask for each connected part of the word's region, the largest first."""
        _, numbers, facts, _ = cv2.connectedComponentsWithStats(self.mask(word).view(np.uint8))
        areas = facts[1:, cv2.CC_STAT_AREA]
        least = max(SMALLEST_PART * areas.max(initial=0), SMALLEST_OBJECT * numbers.size)
        for number in np.argsort(-areas, kind="stable")[: np.sum(areas >= least)] + 1:
            yield numbers == number


def refine_to_pixels(chances: Float32s, grid: tuple[int, int], preview: Pixels) -> Float32s:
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


def label_map(maps: Float32s, labels: Sequence[int], shape: tuple[int, int]) -> NDArray[np.uint16]:
    """The label of the highest map at each pixel of `shape`."""
    # That may have tens of megapixels: enlarge one map at a time, in a byte a pixel.
    levels = np.rint(255 * maps / np.maximum(maps.max(axis=0), 1e-12)).astype(np.uint8)
    found, best = np.full(shape, labels[0], np.uint16), resize(levels[0], shape)
    for label, level in zip(labels[1:], levels[1:], strict=True):
        enlarged = resize(level, shape)
        found[enlarged > best] = label
        np.maximum(best, enlarged, out=best)
    return found
