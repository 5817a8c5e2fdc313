"""The visual words of SIFT and of hue, learned from a sample of a source's pictures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import UnreadableImage
from annotate_dask.features.base import to_working_size
from annotate_dask.features.classic.hue import HUE_BINS
from annotate_dask.features.classic.local import local_descriptors
from annotate_dask.features.classic.sift import SIFT_SIZE
from annotate_dask.images.decoding import decode
from annotate_dask.images.files import read_bytes
from annotate_dask.images.isolation import isolated
from annotate_dask.models.kmeans import Points, fit_kmeans, nearest_centres
from annotate_dask.models.principal_axes import principal_axes
from annotate_dask.settings import Settings
from annotate_dask.sharded import Sharded, mix, uniform
from annotate_storage.records import content_name

CODEBOOK_POINTS = 100_000
# Finding each point's word is the costliest step of describing, and it grows with this.
MOST_AXES = 40

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Codebook:
    """`words`, (n_words, n_axes), lie on the descriptors' principal `axes`, (n_values, n_axes)."""

    axes: Floats
    words: Floats

    def __len__(self) -> int:
        return len(self.words)

    def assign(self, descriptors: Floats) -> NDArray[np.int64]:
        return nearest_centres(descriptors @ self.axes, self.words)


def fit_codebooks(urls: Sharded[list[str]], settings: Settings) -> tuple[Codebook, Codebook]:
    """Those of SIFT and of hue."""
    per_image = CODEBOOK_POINTS // urls.sum("codebook-count", len)
    points = urls.map("codebook-sample", _sample_points, per_image, settings)
    sift, hue = (
        fit_codebook(points.map("codebook-points", dict.get, name), size, settings.seed)
        for name, size in (("sift", settings.sift_words), ("hue", settings.hue_words))
    )
    return sift, hue


def fit_codebook(points: Sharded[Any], n_words: int, seed: int) -> Codebook:
    n, total, scatter = points.sum("codebook-axes", _moments)
    if not n:
        raise UnreadableImage("no image can be decoded")
    axes = principal_axes(scatter / n - np.outer(total, total) / n**2, MOST_AXES)
    projected = points.map("codebook-axes", _project, axes)
    return Codebook(axes, fit_kmeans(projected, n_words, seed=seed))


def _moments(points: Points) -> tuple[int, NDArray[Any], NDArray[Any]]:
    values = points.values.astype(np.float64)
    return len(values), values.sum(axis=0), values.T @ values


def _project(points: Points, axes: Floats) -> Points:
    return Points(points.values @ axes, points.keys)


def _sample_points(urls: list[str], per_image: int, settings: Settings) -> dict[str, Points]:
    sift, hue = [np.empty((0, SIFT_SIZE), np.float32)], [np.empty((0, HUE_BINS), np.float32)]
    keys = [np.empty(0, np.uint64)]
    for url in urls:
        try:
            rgb = isolated(decode, read_bytes(url), settings.working_size).rgb
        except UnreadableImage:
            continue  # Describing meets the same fault, and reports it.
        local = local_descriptors(to_working_size(rgb, settings.working_size))
        name = np.uint64(int(content_name(rgb[::8, ::8].tobytes().hex())[:16], 16))
        point_keys = mix(np.full(len(local.pixels), name), np.arange(len(local.pixels)))
        chosen = np.argsort(uniform(point_keys, settings.seed))[:per_image]
        sift.append(local.sift[chosen])
        hue.append(local.hue[chosen])
        keys.append(mix(point_keys[chosen], 0))
    return {
        "sift": Points(np.concatenate(sift), np.concatenate(keys)),
        "hue": Points(np.concatenate(hue), np.concatenate(keys)),
    }
