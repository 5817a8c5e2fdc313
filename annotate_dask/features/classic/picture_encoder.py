"""The `classic` picture encoder: 15 descriptors for an image and 7 for each segment."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from annotate_dask.features.base import FeatureSet, Level, Segmented, histogram_columns
from annotate_dask.features.classic.codebooks import Codebook, fit_codebooks
from annotate_dask.features.classic.gist import GIST_SIZE, gist
from annotate_dask.features.classic.local import local_descriptors
from annotate_dask.features.classic.tokens import token_features
from annotate_dask.features.fitted_constants import (
    CLASSIC,
)
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.neighbours.descriptors import Descriptor, Layout
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.shards import Columns

COLOUR_SPACES = ("rgb", "lab", "hsv")
FINE_BINS, COARSE_BINS, BANDS = 16, 12, 3


@dataclass(frozen=True)
class ClassicFeatures(FeatureSet, kind="classic"):
    """The papers' hand-made descriptors, with codebooks that are learned from the collection."""

    constants = CLASSIC

    sift_codebook: Codebook
    hue_codebook: Codebook

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        return cls(settings.working_size, settings.segment_scale, *fit_codebooks(sample, settings))

    @property
    def layouts(self) -> dict[Level, Layout]:
        bags = [
            (f"{name}-{points}", len(codebook))
            for name, codebook in (("sift", self.sift_codebook), ("hue", self.hue_codebook))
            for points in ("grid", "harris")
        ]
        return {
            "image": (
                Descriptor("gist", GIST_SIZE, "l2"),
                *(Descriptor(name, FINE_BINS**3, "l1") for name in COLOUR_SPACES),
                *(Descriptor(name, size, "chi2") for name, size in bags),
                *(Descriptor(f"{n}-bands", BANDS * COARSE_BINS**3, "l1") for n in COLOUR_SPACES),
                *(Descriptor(f"{name}-bands", BANDS * size, "chi2") for name, size in bags),
            ),
            "segment": (
                *(Descriptor(name, COARSE_BINS**3, "l1") for name in COLOUR_SPACES),
                *(Descriptor(name, size, "chi2") for name, size in bags),
            ),
        }

    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        return [self._columns(one.working, one.segment_map) for one in pictures]

    def _columns(self, working: Pixels, segment_map: Pixels) -> Columns:
        lab = cv2.cvtColor(working, cv2.COLOR_RGB2LAB)
        spaces = working, lab, cv2.cvtColor(working, cv2.COLOR_RGB2HSV_FULL)
        local = local_descriptors(working)
        bags = [
            _Words(words[chosen].astype(np.uint16), len(codebook), local.pixels[chosen])
            for values, codebook in (
                (local.sift, self.sift_codebook),
                (local.hue, self.hue_codebook),
            )
            for words in [codebook.assign(values)]
            for chosen in (~local.is_harris, local.is_harris)
        ]
        fine, coarse = (
            [_Words(_colour_words(space.ravel(), bins), bins**3) for space in spaces]
            for bins in (FINE_BINS, COARSE_BINS)
        )

        height, width = segment_map.shape
        band_map = (np.arange(height) * BANDS // height).astype(np.uint8).repeat(width)
        n_segments = int(segment_map.max()) + 1
        whole = [words.count(np.zeros_like(band_map), 1) for words in (*fine, *bags)]
        banded = [words.count(band_map, BANDS).reshape(1, -1) for words in (*coarse, *bags)]
        by_segment = [words.count(segment_map.ravel(), n_segments) for words in (*coarse, *bags)]
        return {
            "image_vectors": gist(cv2.cvtColor(working, cv2.COLOR_RGB2GRAY))[None],
            "token_features": token_features(working, lab, segment_map),
            **histogram_columns("image", np.hstack(whole + banded)),
            **histogram_columns("segment", np.hstack(by_segment)),
        }


@dataclass(frozen=True)
class _Words:
    """Quantised colours or local descriptors, and the pixels at which they lie."""

    words: NDArray[np.uint16]
    n_words: int
    pixels: Any = ...

    def count(self, regions: Pixels, n_regions: int) -> NDArray[np.uint32]:
        """Count the visual words in each region of a picture, as (n_regions, n_words).

        `regions` has each pixel's region number.
        """
        return _count(regions[self.pixels], n_regions, self.words, self.n_words)


@njit(cache=True, nogil=True)
def _count(
    regions: Pixels, n_regions: int, words: NDArray[np.uint16], n_words: int
) -> NDArray[np.uint32]:
    counts = np.zeros((n_regions, n_words), np.uint32)
    for i in range(len(words)):
        counts[regions[i], words[i]] += 1
    return counts


@njit(cache=True, nogil=True)
def _colour_words(channels: Pixels, bins: int) -> NDArray[np.uint16]:
    levels = np.empty(len(channels), np.uint8)
    for i in range(len(channels)):
        levels[i] = channels[i] * bins >> 8
    words = np.empty(len(channels) // 3, np.uint16)
    for i in range(len(words)):
        words[i] = (levels[3 * i] * bins + levels[3 * i + 1]) * bins + levels[3 * i + 2]
    return words
