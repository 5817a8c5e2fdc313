"""The guided filter (He, Sun and Tang, 2010), which aligns a blurry map with a picture's edges."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray


class GuidedFilter:
    """A filter that replaces a map, in each window, by its ridge regression on a picture's colours.

    Parameters
    ----------
    rgb : (height, width, 3) uint8
        The picture whose edges guide the filter.
    radius : int
        The radius of the square window, in pixels.
    ridge : float
        The ridge penalty. A colour variance well below it, for colours from 0 to 1, is not treated
        as an edge.
    """

    def __init__(self, rgb: NDArray[np.uint8], radius: int, ridge: float) -> None:
        self._window = (2 * radius + 1, 2 * radius + 1)
        self._colours = rgb.astype(np.float32) / 255
        self._means = self._average(self._colours)
        squares = self._average(_outer(self._colours).reshape(*rgb.shape[:2], 9))
        covariances = squares.reshape(*rgb.shape, 3) - _outer(self._means)
        self._inverses = np.linalg.inv(covariances + ridge * np.eye(3, dtype=np.float32))

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Filter a map of the picture's own shape, (height, width)."""
        means = self._average(values)
        products = self._average(self._colours * values[..., None])
        slopes = np.einsum(
            "yxij,yxj->yxi", self._inverses, products - self._means * means[..., None]
        )
        offsets = means - _dot(slopes, self._means)
        return _dot(self._average(slopes), self._colours) + self._average(offsets)

    def _average(self, values: NDArray[np.floating]) -> NDArray[np.float32]:
        return np.asarray(cv2.blur(values, self._window), np.float32)


def _outer(vectors: NDArray[np.floating]) -> NDArray[np.floating]:
    return vectors[..., :, None] * vectors[..., None, :]


def _dot(a: NDArray[np.floating], b: NDArray[np.floating]) -> NDArray[np.float32]:
    return np.einsum("yxi,yxi->yx", a, b)
