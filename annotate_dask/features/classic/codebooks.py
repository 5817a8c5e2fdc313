"""The visual words of SIFT and of hue, learned from a sample of a source's pictures."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from annotate_dask.errors import UnreadableImage
from annotate_dask.features.base import to_working_size
from annotate_dask.features.classic.hue import HUE_BINS
from annotate_dask.features.classic.local import local_descriptors
from annotate_dask.features.classic.sift import SIFT_SIZE
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.numerics.arrays import Float32s, Pixels
from annotate_dask.numerics.kmeans import (
    Points,
    centre_matrix,
    fit_kmeans,
    nearest_centres,
    with_ones,
)
from annotate_dask.numerics.principal_axes import principal_axes
from annotate_dask.numerics.sharded import Sharded, mix, uniform
from annotate_dask.sources.photo_copies import copy_of
from annotate_dask.sources.pictures import decode_file
from annotate_dask.sources.registry import reading_together
from annotate_storage.records import content_name

CODEBOOK_POINTS = 100_000
# Descriptors are cut to this many principal axes, because finding each point's visual word is the
# costliest step of describing.
MOST_AXES = 40
CELLS, FEWEST_CANDIDATES = 32, 128


@dataclass(frozen=True)
class Codebook:
    """A vocabulary of visual words: k-means centres of local descriptors.

    For speed, the space is split into cells, and a point takes the nearest of the words that are
    common in its cell.

    Attributes
    ----------
    axes : (n_values, n_axes)
        The descriptors' principal axes. `words` and `cells` are coordinates on these.
    words : (n_words, n_axes)
    cells : (n_cells, n_axes)
    candidates : (n_cells, n)
        The words to try for a point that is nearest to each cell.
    """

    axes: Float32s
    words: Float32s
    cells: Float32s
    candidates: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.words)

    def assign(self, descriptors: Float32s) -> NDArray[np.int64]:
        """Return the number of the visual word for each row of `descriptors`."""
        points = descriptors @ self.axes
        cells = nearest_centres(points, self.cells)
        order = np.argsort(cells.astype(np.uint8), kind="stable")
        stops = np.bincount(cells, minlength=len(self.cells)).cumsum()
        by_cell = np.split(with_ones(points.take(order, axis=0)), stops[:-1])
        pairs = zip(by_cell, self._words_by_cell, strict=True)
        places = np.empty_like(cells)
        places[order] = np.concatenate([(own @ words).argmax(axis=1) for own, words in pairs])
        return self.candidates[cells, places]

    @cached_property
    def _words_by_cell(self) -> list[Float32s]:
        return [centre_matrix(self.words[own]) for own in self.candidates]


def fit_codebooks(urls: Sharded[list[str]], settings: FeatureSettings) -> tuple[Codebook, Codebook]:
    """Learn the SIFT codebook and the hue codebook, in that order, from the images at `urls`."""
    per_image = CODEBOOK_POINTS // urls.sum("codebook-count", len)
    points = urls.map("codebook-sample", _sample_points, per_image, settings)
    sift, hue = (
        fit_codebook(points.map("codebook-points", dict.get, name), size, settings.seed)
        for name, size in (("sift", settings.sift_words), ("hue", settings.hue_words))
    )
    return sift, hue


def fit_codebook(points: Sharded[Any], n_words: int, seed: int) -> Codebook:
    """Learn a codebook of `n_words` visual words from local descriptors, by PCA and k-means."""
    n, total, scatter = points.sum("codebook-axes", _moments)
    if not n:
        raise UnreadableImage("no image can be decoded")
    axes = principal_axes(scatter / n - np.outer(total, total) / n**2, MOST_AXES)
    projected = points.map("codebook-axes", _project, axes)
    words = fit_kmeans(projected, n_words, seed=seed)
    return Codebook(axes, words, *_fit_cells(projected, words, seed))


def _fit_cells(
    points: Sharded[Points], words: Float32s, seed: int
) -> tuple[Float32s, NDArray[np.int64]]:
    n_candidates = max(FEWEST_CANDIDATES, len(words) // 4)
    as_points = Sharded([Points(words, np.arange(len(words), dtype=np.uint64))])
    cells = fit_kmeans(as_points, CELLS if len(words) > n_candidates else 1, seed=seed)
    counts = points.sum("codebook-cells", _count_words, cells, words)
    commonest = np.lexsort((cdist(cells, words), -counts))
    return cells, commonest[:, :n_candidates]


def _count_words(points: Points, cells: Float32s, words: Float32s) -> NDArray[np.int64]:
    counts = np.zeros((len(cells), len(words)), np.int64)
    np.add.at(counts, tuple(nearest_centres(points.values, own) for own in (cells, words)), 1)
    return counts


def _moments(points: Points) -> tuple[int, NDArray[Any], NDArray[Any]]:
    values = points.values.astype(np.float64)
    return len(values), values.sum(axis=0), values.T @ values


def _project(points: Points, axes: Float32s) -> Points:
    return Points(points.values @ axes, points.keys)


def _readable(urls: list[str], size: int) -> Iterator[Pixels]:
    with reading_together(urls):
        for url in urls:
            with suppress(UnreadableImage):  # Describing meets the same fault, and reports it.
                yield decode_file(url, size, copy_of(url)).rgb


def _sample_points(urls: list[str], per_image: int, settings: FeatureSettings) -> dict[str, Points]:
    sift, hue = [np.empty((0, SIFT_SIZE), np.float32)], [np.empty((0, HUE_BINS), np.float32)]
    keys = [np.empty(0, np.uint64)]
    for rgb in _readable(urls, settings.working_size):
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
