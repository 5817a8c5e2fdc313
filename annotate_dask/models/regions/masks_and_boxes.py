"""Turn the word probabilities of a picture's patches into a label map, masks and objects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.models.regions.guided_filter import GuidedFilter
from annotate_dask.models.regions.objects import ObjectRule
from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.models.regions.pixel_features import SIDE, pixel_logits, working_shape
from annotate_dask.numerics.arrays import Float32s, Float64s, Pixels

#: The guided filter's radius in each of its passes, in patches, and its ridge penalty.
EDGE_RADII, EDGE_RIDGE = (1.0, 0.3), 1e-3
#: The parameters of weighting a pixel by how typical its colour is of each word's region: the
#: weight's exponent, the levels for each channel, and a pseudo-count of pixels.
COLOUR_WEIGHT, COLOUR_LEVELS, COLOUR_PRIOR = 0.3, 8, 40


class Part(NamedTuple):
    """One object of a word: its confidence, its box's top left corner, and its pixels there."""

    confidence: float
    corner: tuple[int, int]
    inside: NDArray[np.bool_]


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
    rules, centres : mappings from word numbers
        For words that people have drawn: how to divide the region, and the map of objects' centres.
    """

    labels: NDArray[np.uint16]
    probabilities: Float64s
    maps: Mapping[int, Float32s] = field(default_factory=dict)
    rules: Mapping[int, ObjectRule] = field(default_factory=dict)
    centres: Mapping[int, Float32s] = field(default_factory=dict)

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

    def objects(self, word: int) -> Iterator[Part]:
        """Yield each separate object in the word's region. Their boxes may overlap."""
        rule, centres = self.rules.get(word, ObjectRule()), self.centres.get(word)
        region = mask = self.mask(word)
        if centres is not None or max(mask.shape) > SIDE:
            region = resize(mask.view(np.uint8) * 255, working_shape(mask.shape)) > 127
            region = region if centres is None else resize(region.view(np.uint8), centres.shape) > 0
        numbers, boxes = rule.objects(region, centres)
        # The region's edge is finer in the picture, so each object also takes its nearest pixels.
        grown = np.where(numbers, numbers, cv2.dilate(numbers.astype(np.float32), np.ones((3, 3))))
        scale = np.divide(mask.shape, region.shape)[::-1]
        chances = resize(self.maps[word], region.shape) if word in self.maps else region
        for number, edges in enumerate(boxes.reshape(-1, 2, 2), 1):
            edges = edges if rule.uniformity else np.add(edges, [[-1], [1]])
            start, stop = np.rint(edges * scale).clip(0, mask.shape[::-1]).astype(int)
            x, y = map(np.arange, start, stop)
            nearest = np.ix_(
                *(((n + 0.5) / s).astype(int) for n, s in ((y, scale[1]), (x, scale[0])))
            )
            inside = mask[start[1] : stop[1], start[0] : stop[0]] & (grown[nearest] == number)
            if not inside.any():
                continue
            if not rule.uniformity:
                left, top, width, height = cv2.boundingRect(inside.view(np.uint8))
                start, inside = (
                    np.add(start, (left, top)),
                    inside[top : top + height, left : left + width],
                )
            own = numbers == number
            confidence = self.probabilities[word] * chances[own].mean()
            if centres is not None and rule.least_centre:
                confidence *= 1 - 0.5 * min(rule.least_centre / centres[own].max(), 1) ** 2
            yield Part(float(confidence), (int(start[0]), int(start[1])), inside)


def refine_to_pixels(
    chances: Float32s, grid: tuple[int, int], preview: Pixels, radii: Sequence[float] = EDGE_RADII
) -> Float32s:
    """Enlarge the patches' probabilities to the preview's pixels, following the picture's edges.

    `chances` is (n_patches, n), and the result is (n, height, width). Each map is weighted by the
    colours of its own region, and then passed through a guided filter, once for each of `radii`.
    """
    shape = preview.shape[:2]
    maps = np.array([resize(own.reshape(grid), shape) for own in np.ascontiguousarray(chances.T)])
    if len(maps) == 1:
        return maps
    colours = (preview // (256 // COLOUR_LEVELS)) @ COLOUR_LEVELS ** np.arange(3)
    for number, patches in enumerate(radii):
        # Squaring undoes the blur of the pass before.
        maps = maps**2 if number else maps
        counts = np.array([np.bincount(colours.ravel(), own.ravel()) for own in maps])
        shares = counts.sum(axis=1, keepdims=True) / counts.sum() + 1e-9
        lifts = (counts / shares + COLOUR_PRIOR) / (counts.sum(axis=0) + COLOUR_PRIOR)
        maps *= (lifts.astype(np.float32) ** COLOUR_WEIGHT)[:, colours]
        if radius := round(patches * np.sqrt(colours.size / len(chances))):
            smooth = GuidedFilter(preview, radius, EDGE_RIDGE)
            maps = np.array(list(map(smooth, maps / maps.sum(axis=0))))
        maps = np.maximum(maps, 1e-6)
    # The root keeps the probabilities as cautious as the patches' were.
    maps **= 0.5 ** (len(radii) - 1)
    return maps / maps.sum(axis=0)


def refine_alone(logits: Float32s, grid: tuple[int, int], preview: Pixels) -> Float32s:
    """Refine one word's (n_patches, 1) logits, with no rival, into logits at `working_shape`."""
    chances = expit(np.hstack([-logits, logits])) + 1e-6
    return pixel_logits(refine_to_pixels(chances, grid, preview)[1], working_shape(preview.shape))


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
