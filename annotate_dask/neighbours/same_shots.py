"""Whether two previews are of one photo, or of one burst.

Embeddings cannot tell: two sheep in two fields are as near as two frames of one. So a copy must
have the same detail, and a burst must share many corners that one change of viewpoint explains.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s, Pixels, unit_rows

#: A copy's thumbnail is within this root mean square, of 255. Its detail has this correlation.
THUMBNAIL_SIDE, COPY_DISTANCE = 8, 12.0
DETAIL_SIDE, COPY_CORRELATION, FLAT = 32, 0.85, 0.5
LARGEST_STRETCH = 0.04
CORNER_SIDE, N_CORNERS, FEWEST_SHARED, CLEAR_MATCH, SLACK = 320, 500, 20, 0.8, 4.0


class Shot:
    def __init__(self, preview: Pixels) -> None:
        self._preview = preview

    @cached_property
    def thumbnail(self) -> Float32s:
        """Its distance from another is the root mean square of their difference."""
        small = _shrunk(self._preview.astype(np.float32), THUMBNAIL_SIDE).ravel()
        return small / np.float32(np.sqrt(small.size))

    def is_copy_of(self, other: Shot) -> bool:
        """Given that their thumbnails are near."""
        if max(self._detail.std(), other._detail.std()) < FLAT:
            return bool(np.linalg.norm(self.thumbnail - other.thumbnail) < 1)
        return bool(unit_rows(self._detail) @ unit_rows(other._detail) >= COPY_CORRELATION)

    def is_in_burst_with(self, other: Shot) -> bool:
        (here, features), (there, other_features) = self._corners, other._corners
        if min(len(here), len(there)) < FEWEST_SHARED:
            return False
        nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(features, other_features, k=2)
        clear = {
            a.trainIdx: a.queryIdx for a, b in nearest if a.distance < CLEAR_MATCH * b.distance
        }
        if len(clear) < FEWEST_SHARED:
            return False
        _, fits = cv2.estimateAffinePartial2D(
            here[list(clear.values())], there[list(clear)], ransacReprojThreshold=SLACK
        )
        return int(np.sum(fits)) >= FEWEST_SHARED

    @cached_property
    def _grey(self) -> NDArray[Any]:
        return cv2.cvtColor(self._preview, cv2.COLOR_RGB2GRAY)

    @cached_property
    def _detail(self) -> Float32s:
        small = _shrunk(self._grey.astype(np.float32), DETAIL_SIDE)
        # Scans have frames, which all share.
        return (small - cv2.GaussianBlur(small, (0, 0), 1.5))[4:-4, 4:-4].ravel()

    @cached_property
    def _corners(self) -> tuple[Float32s, Any]:
        zoom = CORNER_SIDE / max(self._grey.shape)
        size = [max(1, round(zoom * side)) for side in self._grey.shape[::-1]]
        if min(size) < CORNER_SIDE / 8:
            return np.empty((0, 2), np.float32), None
        grey = cv2.resize(self._grey, size, interpolation=cv2.INTER_CUBIC)
        corners, features = cv2.ORB.create(N_CORNERS, fastThreshold=10).detectAndCompute(grey, None)
        return np.array([corner.pt for corner in corners], np.float32), features


def _shrunk(values: Float32s, side: int) -> Float32s:
    return np.asarray(cv2.resize(values, (side, side), interpolation=cv2.INTER_AREA))
