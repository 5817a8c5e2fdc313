"""Choose the landmarks: the training images with which the kernel compares every image."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.labels import Examples, Labels
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.numerics.sharded import Sharded, uniform


@dataclass(frozen=True)
class Landmarks:
    """A bounded sample of the training images, which is the basis of the Nyström approximation.

    Attributes
    ----------
    centre : (n_features,)
        The mean of the landmarks' vectors.
    directions : (n_landmarks, n_features)
        Each landmark's vector minus the centre, scaled to unit length.
    examples : Examples
        The landmarks' labels, keys and groups. The landmarks are sorted by key.
    """

    centre: Float32s
    directions: Float32s
    examples: Examples

    def __len__(self) -> int:
        return len(self.directions)

    def cosines(self, vectors: NDArray[Any]) -> Float32s:
        """Return the cosines of centred `vectors` with the landmarks, (n_rows, n_landmarks)."""
        return unit_rows(vectors - self.centre) @ self.directions.T


def choose_landmarks(
    vectors: Sharded[Float32s],
    examples: Sharded[Examples],
    frequencies: NDArray[np.float64],
    n_landmarks: int,
    seed: int,
    with_unlabelled: bool = False,
) -> Landmarks:
    """Choose every row with a known label as a landmark, or a sample that favours rare words.

    `frequencies` has the number of each word's examples. If `with_unlabelled` is set, rows without
    any label fill the places that are left.
    """
    sort_keys = examples.map("landmarks-draw", _sort_keys, frequencies, seed, with_unlabelled)
    drawn = np.sort(np.concatenate(sort_keys.gather()))[:n_landmarks]
    if not np.isfinite(drawn).any():
        raise ValueError("No image has a known label, so there is nothing to learn from.")
    cut = drawn[np.isfinite(drawn)][-1]
    values, parts = zip(
        *vectors.collect("landmarks-collect", _chosen_rows, examples, sort_keys, cut), strict=True
    )
    chosen = Examples(
        Labels.concatenate([part.labels for part in parts]),
        np.concatenate([part.keys for part in parts]),
        np.concatenate([part.groups for part in parts]),
    )
    order = np.argsort(chosen.keys)
    points = np.concatenate(values, dtype=np.float32)[order]
    centre = points.mean(axis=0, dtype=np.float64).astype(np.float32)
    return Landmarks(centre, unit_rows(points - centre), chosen[order])


def _sort_keys(
    examples: Examples, frequencies: NDArray[np.float64], seed: int, with_unlabelled: bool
) -> NDArray[np.float64]:
    """Draw a random sort key for each row. The rows with the lowest keys become landmarks."""
    labels, sort_keys = examples.labels, uniform(examples.keys, seed)
    rarity = labels.present @ (1 / np.maximum(frequencies, 1)) + 1e-12
    # Rows with single answers but no list go first, because only as landmarks are they learned
    # from.
    settled = (labels.present + labels.rejected).sum(axis=1) > 0
    last = (1 + sort_keys) / rarity if with_unlabelled else np.inf
    return np.select([labels.complete, settled], [sort_keys / rarity, sort_keys - 1], last)


def _chosen_rows(
    vectors: Float32s, examples: Examples, sort_keys: NDArray[np.float64], cut: float
) -> tuple[Float32s, Examples]:
    rows = np.flatnonzero(sort_keys <= cut)
    return vectors[rows], examples[rows]
