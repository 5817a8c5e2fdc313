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

#: The guided filter's radius, in patches, and its ridge penalty.
EDGE_RADIUS, EDGE_RIDGE = 1.0, 1e-3
#: The parameters of weighting a pixel by how typical its colour is of each word's region: the
#: weight's exponent, the levels for each channel, and a pseudo-count of pixels.
COLOUR_WEIGHT, COLOUR_LEVELS, COLOUR_PRIOR = 0.3, 8, 40
#: The smallest connected part that counts as an object: as a share of its word's largest part, and
#: as a share of the picture.
SMALLEST_PART, SMALLEST_OBJECT = 0.1, 0.0008


@dataclass(frozen=True)
class Located:
    """The regions that a model has found in one picture.

    Attributes
    ----------
    labels : (height, width)
        Each pixel's word number plus 1, or 0 for the background.
    probabilities : (n_words,)
        The probability that the picture as a whole has each word.
    maps : mapping from word numbers to arrays
        The word's probability at each pixel of the preview. Some models give no maps.
    """

    labels: NDArray[np.uint16]
    probabilities: Float64s
    maps: Mapping[int, Float32s] = field(default_factory=dict)

    @classmethod
    def of(
        cls, maps: Float32s, words: Sequence[int], probabilities: Float64s, shape: tuple[int, int]
    ) -> Located:
        """Build the regions of a picture of `shape`, (height, width), from probability maps.

        `maps` has the background's map first, and then one for each of `words`.
        """
        by_word = dict(zip(words, maps[1:], strict=True))
        return cls(
            label_map(maps, [0, *(word + 1 for word in words)], shape), probabilities, by_word
        )

    def among(self, words: Iterable[int]) -> list[int]:
        """Return the word numbers in `words` that have a region in this picture."""
        areas = np.bincount(self.labels.ravel(), minlength=len(self.probabilities) + 1)[1:]
        return [int(word) for word in words if word < len(areas) and areas[word]]

    def chances(self, word: int) -> Float32s:
        """Return the probability that each pixel shows the word, (height, width)."""
        if word in self.maps:
            return resize(self.maps[word], self.labels.shape)
        return (self.labels == word + 1).astype(np.float32)

    def confidence(self, word: int, mask: NDArray[np.bool_]) -> float:
        """Return a word's probability for the picture, times its mean probability in `mask`."""
        if word not in self.maps:
            return float(self.probabilities[word])
        own = self.maps[word]
        weights = cv2.resize(
            mask.view(np.uint8) * 255, own.shape[::-1], interpolation=cv2.INTER_AREA
        )
        return float(self.probabilities[word] * np.average(own, weights=weights + 1e-9))

    def mask(self, word: int) -> NDArray[np.bool_]:
        """Return a mask of the word's whole region, of shape (height, width)."""
        return np.equal(self.labels, word + 1)

    def objects(self, word: int) -> Iterator[NDArray[np.bool_]]:
        """Yield a mask for each connected part of the word's region, the largest first."""
        _, numbers, facts, _ = cv2.connectedComponentsWithStats(self.mask(word).view(np.uint8))
        areas = facts[1:, cv2.CC_STAT_AREA]
        least = max(SMALLEST_PART * areas.max(initial=0), SMALLEST_OBJECT * numbers.size)
        for number in np.argsort(-areas, kind="stable")[: np.sum(areas >= least)] + 1:
            yield numbers == number


def refine_to_pixels(chances: Float32s, grid: tuple[int, int], preview: Pixels) -> Float32s:
    """Enlarge the patches' probabilities to the preview's pixels, following the picture's edges.

    `chances` is (n_patches, n), and the result is (n, height, width). Each map is weighted by the
    colours of its own region, and then passed through a guided filter.
    """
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
    """Enlarge `maps` to `shape`, and give each pixel the label of the map that is highest there."""
    # `shape` may have tens of megapixels, so enlarge one map at a time, at one byte for each pixel.
    levels = np.rint(255 * maps / np.maximum(maps.max(axis=0), 1e-12)).astype(np.uint8)
    found, best = np.full(shape, labels[0], np.uint16), resize(levels[0], shape)
    for label, level in zip(labels[1:], levels[1:], strict=True):
        enlarged = resize(level, shape)
        found[enlarged > best] = label
        np.maximum(best, enlarged, out=best)
    return found
