"""The guided filter (He, Sun and Tang, 2010), which aligns a blurry map with a picture's edges."""

from __future__ import annotations

from itertools import combinations_with_replacement, starmap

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
        self._colours = np.ascontiguousarray(rgb.transpose(2, 0, 1), np.float32) / 255
        self._means = np.array(list(map(self._average, self._colours)))

        def covariance(i: int, j: int) -> NDArray[np.float32]:
            squares = self._average(self._colours[i] * self._colours[j])
            return squares - self._means[i] * self._means[j] + np.float32(ridge * (i == j))

        # A 3 × 3 inverse by cofactors is several times as fast as `np.linalg.inv` for each pixel.
        a, b, c, d, e, f = starmap(covariance, combinations_with_replacement(range(3), 2))
        rg, rb, gb = c * e - b * f, b * e - c * d, b * c - a * e
        rows = (d * f - e * e, rg, rb), (rg, a * f - c * c, gb), (rb, gb, a * d - b * b)
        self._inverses = np.array(rows) / (a * rows[0][0] + b * rg + c * rb)

    def __call__(self, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Filter a map of the picture's own shape, (height, width)."""
        means = self._average(values)
        products = np.array(list(map(self._average, self._colours * values)))
        slopes = np.einsum("ijyx,jyx->iyx", self._inverses, products - self._means * means)
        filtered = self._average(means - np.einsum("iyx,iyx->yx", slopes, self._means))
        for slope, colour in zip(slopes, self._colours, strict=True):
            filtered += self._average(slope) * colour
        return filtered

    def _average(self, values: NDArray[np.floating]) -> NDArray[np.float32]:
        return np.asarray(cv2.blur(values, self._window), np.float32)
