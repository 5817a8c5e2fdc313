"""Learn from wholly outlined pictures which patches show any word, rather than the background.

Each word has only a few outlines, but all words' outlines together teach where things end.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from scipy import linalg

from annotate_dask.models.regions.patch_space import View
from annotate_dask.numerics.arrays import Float32s

PENALTY = 500
#: The share of a picture's mean patch that is subtracted, since that reflects the whole scene.
CENTRING = 0.7


def foreground_sums(pictures: Iterable[tuple[View, Float32s]]) -> tuple[Float32s, Float32s]:
    """Add up the normal equations of the regression, over some pictures.

    Each comes with the share of each of its patches that some word covers.
    """
    views, covers = zip(*pictures, strict=True)
    vectors = np.concatenate(list(map(_centred, views)))
    return vectors.T @ vectors, (np.concatenate(covers) - 0.25) @ vectors


def fit_foreground(gram: Float32s, products: Float32s) -> Float32s:
    """Solve the ridge regression whose `foreground_sums` these are."""
    plane = linalg.solve(gram + PENALTY * np.eye(len(gram)), products, assume_a="pos")
    return np.asarray(plane, np.float32)


def foreground_of(view: View, plane: Float32s) -> Float32s:
    """Return how much each patch looks like some word's, of shape (n_patches, 1)."""
    return _centred(view) @ plane[:, None]


def _centred(view: View) -> Float32s:
    return view.vectors - CENTRING * view.vectors.mean(axis=0)
