"""Clustering segments by k-means on their standardised features.

The translation and relevance models call a cluster a blob, and the token model calls it a token.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.numerics.kmeans import Points, fit_kmeans, nearest_centres
from annotate_dask.numerics.sharded import uniform

# In a small collection, more clusters than this allows would only name single segments.
FEWEST_SEGMENTS_PER_CLUSTER = 8
# k-means is fitted on a sample of about this many segments for each cluster.
MOST_SEGMENTS_PER_CLUSTER = 100


@dataclass(frozen=True)
class Quantiser:
    """A k-means codebook for segments, with the mean and deviation that standardise features."""

    mean: NDArray[np.float32]
    deviation: NDArray[np.float32]
    centres: NDArray[np.float32]

    def __len__(self) -> int:
        return len(self.centres)

    def assign(self, batch: Batch) -> NDArray[np.int64]:
        """Return the number of the nearest cluster for each segment of a batch."""
        return nearest_centres((batch.token_features() - self.mean) / self.deviation, self.centres)


def fit_quantiser(training: Training, name: str, wanted: int) -> Quantiser:
    """Cluster the training segments into at most `wanted` clusters, or reuse the last training's.

    `name` is "blobs" or "tokens", and is the name under which the codebook is kept for the next
    training.
    """
    earlier = training.warm.earlier(name, Quantiser)
    return training.warm.keep(name, earlier or _cluster(training, name, wanted))


def _cluster(training: Training, name: str, wanted: int) -> Quantiser:
    n_segments, seed = int(training.n_segments.sum()), training.settings.seed
    n_clusters = max(1, min(wanted, n_segments // FEWEST_SEGMENTS_PER_CLUSTER))
    with training.stage(f"cluster {name}"):
        share = MOST_SEGMENTS_PER_CLUSTER * n_clusters / n_segments
        raw = training.batches.map("sample-segments", _sample, share, seed)
        n, total, squares = raw.sum("standardise", _moments)
        mean = (total / n).astype(np.float32)
        variance = squares / n - (total / n) ** 2
        deviation = np.sqrt(np.where(variance > 1e-9, variance, 1)).astype(np.float32)
        points = raw.map("standardise", _standardise, mean, deviation)
        del raw
        return Quantiser(mean, deviation, fit_kmeans(points, n_clusters, seed=seed))


def _sample(batch: Batch, share: float, seed: int) -> Points:
    keys = batch.keys("segment")
    # Another seed than k-means gets, or its own draws would not be independent of these.
    chosen = uniform(keys, seed + 1) < share
    return Points(batch.token_features()[chosen], keys[chosen])


def _moments(points: Points) -> tuple[int, NDArray[Any], NDArray[Any]]:
    values = points.values.astype(np.float64)
    return len(values), values.sum(axis=0), np.square(values).sum(axis=0)


def _standardise(points: Points, mean: NDArray[Any], deviation: NDArray[Any]) -> Points:
    return Points((points.values - mean) / deviation, points.keys)
