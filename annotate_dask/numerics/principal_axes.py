"""The axes of principal component analysis (PCA), from a covariance matrix or from the data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg


def principal_axes(covariance: NDArray[Any], most: int) -> NDArray[np.float32]:
    """Return up to `most` principal axes of a covariance matrix, as (n_features, n_axes).

    The axis with the most variance comes first. A covariance can be summed over parts, so this
    suits data that does not fit in memory.
    """
    width = len(covariance)
    kept = max(1, min(most, width))
    return _oriented(linalg.eigh(covariance, subset_by_index=(width - kept, width - 1))[1][:, ::-1])


def principal_axes_of_rows(centred: NDArray[Any], most: int) -> NDArray[np.float32]:
    """Return up to `most` principal axes of centred data, as (n_features, n_axes).

    With far fewer rows than features, this is much quicker than `principal_axes`.
    """
    return _oriented(linalg.svd(centred, full_matrices=False)[2][: max(1, most)].T)


def _oriented(axes: NDArray[Any]) -> NDArray[np.float32]:
    """Flip each axis so that its largest entry is positive, lest rounding decide the sign."""
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.ascontiguousarray(axes * signs, np.float32)
