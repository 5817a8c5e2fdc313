"""Principal axes: from a covariance, which can be summed over the shards, or from rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg


def principal_axes(covariance: NDArray[Any], most: int) -> NDArray[np.float32]:
    """(n_features, n_axes), the one with the most variance first."""
    width = len(covariance)
    kept = max(1, min(most, width))
    return _oriented(linalg.eigh(covariance, subset_by_index=(width - kept, width - 1))[1][:, ::-1])


def principal_axes_of_rows(centred: NDArray[Any], most: int) -> NDArray[np.float32]:
    """The same, and far quicker for a few wide rows."""
    return _oriented(linalg.svd(centred, full_matrices=False)[2][: max(1, most)].T)


def _oriented(axes: NDArray[Any]) -> NDArray[np.float32]:
    """An axis and its opposite are equally good; rounding must not decide between them."""
    signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return np.ascontiguousarray(axes * signs, np.float32)
