"""The `classic` feature set: 15 descriptors for an image and 7 for each segment."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import UnreadableImage
from annotate_dask.features.base import (
    Columns,
    FeatureSet,
    Level,
    Pixels,
    histogram_columns,
    to_working_size,
)
from annotate_dask.features.classic.gist import GIST_SIZE, gist
from annotate_dask.features.classic.local import HUE_BINS, local_descriptors
from annotate_dask.features.classic.tokens import token_features
from annotate_dask.images.decoding import decode
from annotate_dask.images.files import read_bytes
from annotate_dask.images.isolation import isolated
from annotate_dask.models.kmeans import Points, fit_kmeans, nearest_centres
from annotate_dask.neighbours.descriptors import Descriptor, Layout
from annotate_dask.settings import Settings
from annotate_dask.sharded import Sharded, mix, uniform
from annotate_storage.records import content_name

COLOUR_SPACES = ("rgb", "lab", "hsv")
FINE_BINS, COARSE_BINS, BANDS = 16, 12, 3
CODEBOOK_POINTS = 100_000


@dataclass(frozen=True)
class ClassicFeatures(FeatureSet, kind="classic"):
    sift_codebook: NDArray[np.float32]
    hue_codebook: NDArray[np.float32]

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: Settings) -> Self:
        per_image = CODEBOOK_POINTS // sample.sum("codebook-count", len)
        points = sample.map("codebook-sample", _sample_points, per_image, settings)
        if not points.sum("codebook-count", _count_points):
            raise UnreadableImage("no image can be decoded")
        sift, hue = (
            fit_kmeans(points.map("codebook-points", dict.get, name), size, seed=settings.seed)
            for name, size in (("sift", settings.sift_words), ("hue", settings.hue_words))
        )
        return cls(settings.working_size, settings.segment_scale, sift, hue)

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

    def descriptors(self, rgb: Pixels, working: Pixels, segment_map: Pixels) -> Columns:
        lab = cv2.cvtColor(working, cv2.COLOR_RGB2LAB)
        spaces = working, lab, cv2.cvtColor(working, cv2.COLOR_RGB2HSV_FULL)
        local = local_descriptors(working)
        bags = [
            _Words(words[chosen], len(codebook), (local.rows[chosen], local.columns[chosen]))
            for values, codebook in (
                (local.sift, self.sift_codebook),
                (local.hue, self.hue_codebook),
            )
            for words in [nearest_centres(values, codebook)]
            for chosen in (~local.is_harris, local.is_harris)
        ]
        fine = [_colour_words(space, FINE_BINS) for space in spaces]
        coarse = [_colour_words(space, COARSE_BINS) for space in spaces]

        height = len(segment_map)
        band_map = np.broadcast_to(np.arange(height)[:, None] * BANDS // height, segment_map.shape)
        n_segments = int(segment_map.max()) + 1
        whole = [words.count() for words in (*fine, *bags)]
        banded = [words.count_by(band_map, BANDS).ravel() for words in (*coarse, *bags)]
        by_segment = [words.count_by(segment_map, n_segments) for words in (*coarse, *bags)]
        return {
            "image_vectors": gist(cv2.cvtColor(working, cv2.COLOR_RGB2GRAY))[None],
            "token_features": token_features(working, lab, segment_map),
            **histogram_columns("image", np.concatenate(whole + banded)[None]),
            **histogram_columns("segment", np.hstack(by_segment)),
        }


@dataclass(frozen=True)
class _Words:
    """Quantised colours or local descriptors, and the pixels at which they lie."""

    words: NDArray[Any]
    n_words: int
    places: Any = ...

    def count(self) -> NDArray[np.int64]:
        return np.bincount(self.words.ravel(), minlength=self.n_words)

    def count_by(self, region_map: NDArray[Any], n_regions: int) -> NDArray[np.int64]:
        joint = region_map[self.places].astype(np.int64) * self.n_words + self.words
        return np.bincount(joint.ravel(), minlength=n_regions * self.n_words).reshape(n_regions, -1)


def _colour_words(image: Pixels, bins: int) -> _Words:
    levels = (image.astype(np.uint16) * bins) >> 8
    return _Words((levels[..., 0] * bins + levels[..., 1]) * bins + levels[..., 2], bins**3)


def _sample_points(urls: list[str], per_image: int, settings: Settings) -> dict[str, Points]:
    sift, hue = [np.empty((0, 128), np.float32)], [np.empty((0, HUE_BINS), np.float32)]
    keys = [np.empty(0, np.uint64)]
    for url in urls:
        try:
            rgb = isolated(decode, read_bytes(url), settings.working_size).rgb
        except UnreadableImage:
            continue  # Describing meets the same fault, and reports it.
        local = local_descriptors(to_working_size(rgb, settings.working_size))
        name = np.uint64(int(content_name(rgb[::8, ::8].tobytes().hex())[:16], 16))
        point_keys = mix(np.full(len(local.rows), name), np.arange(len(local.rows)))
        chosen = np.argsort(uniform(point_keys, settings.seed))[:per_image]
        sift.append(local.sift[chosen])
        hue.append(local.hue[chosen])
        keys.append(mix(point_keys[chosen], 0))
    return {
        "sift": Points(np.concatenate(sift), np.concatenate(keys)),
        "hue": Points(np.concatenate(hue), np.concatenate(keys)),
    }


def _count_points(points: dict[str, Points]) -> int:
    return len(points["sift"].keys)
