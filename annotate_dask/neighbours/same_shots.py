"""Checking from their pixels whether two previews are copies of one photo, or from one burst.

Embeddings cannot tell, because two different sheep in two fields are as near as two frames of the
same sheep. So a copy must have the same fine detail in every place, and two frames of a burst must
share many corners that one change of viewpoint explains.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from annotate_dask.numerics.arrays import Float32s, Pixels, unit_rows

#: A thumbnail's side, and the largest RMS difference (of 255) between the thumbnails of copies.
THUMBNAIL_SIDE, COPY_DISTANCE = 8, 12.0
#: The side at which fine detail is compared, the lowest correlation of the detail of copies, and
#: the standard deviation under which a picture counts as having no detail.
DETAIL_SIDE, COPY_CORRELATION, FLAT = 32, 0.85, 0.5
#: The standard deviation of its pixels under which a picture is blank.
BLANK = 1.0
#: The most that copies differ in any one place: in detail, as a share of the detail that is there,
#: and in a thumbnail's colour, out of 255. Copies at JPEG quality 30 stay under half the first.
LOCAL_CHANGE, LOCAL_TINT = 0.2, 36
#: How many times the pictures' mean squared difference counts as noise in each place.
NOISE_ALLOWANCE = 50
#: The largest difference between the logarithms of the aspect ratios of copies.
LARGEST_STRETCH = 0.04
#: For bursts: the long side at which ORB corners are found, how many, how many must match, the
#: bound of Lowe's ratio test, and RANSAC's tolerance in pixels.
CORNER_SIDE, N_CORNERS, FEWEST_SHARED, CLEAR_MATCH, SLACK = 320, 500, 20, 0.8, 4.0


class Shot:
    """A picture's RGB preview, with cached features for comparing it with other pictures."""

    def __init__(self, preview: Pixels) -> None:
        self._preview = preview

    @cached_property
    def thumbnail(self) -> Float32s:
        """A tiny copy as a vector, scaled so that L2 distances are RMS differences of pixels."""
        small = _shrunk(self._preview.astype(np.float32), THUMBNAIL_SIDE).ravel()
        return small / np.float32(np.sqrt(small.size))

    def has_layout_of(self, other: Shot) -> bool:
        """Tell whether two shots, whose thumbnails are known to be close, have the same outlines.

        A blank picture has none, so nothing shows that it is a copy of another.
        """
        if min(self._grey.std(), other._grey.std()) < BLANK:
            return False
        if max(self._detail.std(), other._detail.std()) < FLAT:
            return bool(np.linalg.norm(self.thumbnail - other.thumbnail) < 1)
        return bool(unit_rows(self._detail) @ unit_rows(other._detail) >= COPY_CORRELATION)

    def differs_somewhere_from(self, other: Shot, *, at_all: bool = False) -> bool:
        """Tell whether two shots of one layout differ in some place, as in a sum or a smile.

        Resizing and compression leave noise all over a picture. That is allowed for, unless the
        question is whether they differ `at_all`.
        """
        if at_all:
            return not np.array_equal(self._preview, other._preview)
        tints = THUMBNAIL_SIDE * np.sqrt(3) * (self.thumbnail - other.thumbnail).reshape(-1, 3)
        size = min(self._grey.shape[::-1], other._grey.shape[::-1])
        here, there = self._fine_detail(size), other._fine_detail(size)
        change, detail = _blurred((here - there) ** 2, 2), _blurred(here**2 + there**2, 2)
        shares = change / (detail + 1 + NOISE_ALLOWANCE * change.mean())
        return bool(shares.max() > LOCAL_CHANGE or np.abs(tints - tints.mean(0)).max() > LOCAL_TINT)

    def is_in_burst_with(self, other: Shot) -> bool:
        """Tell whether enough corners of two shots match under one shift, rotation and zoom."""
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
        # Crop the border, because different scans often have the same frame.
        return (small - _blurred(small, 1.5))[4:-4, 4:-4].ravel()

    def _fine_detail(self, size: tuple[int, ...]) -> Float32s:
        grey = Image.fromarray(self._grey.astype(np.float32))
        pixels = np.asarray(grey.resize((size[0], size[1]), Image.Resampling.BICUBIC))
        return _blurred(pixels, 0.8) - _blurred(pixels, 2)

    @cached_property
    def _corners(self) -> tuple[Float32s, Any]:
        zoom = CORNER_SIDE / max(self._grey.shape)
        size = [max(1, round(zoom * side)) for side in self._grey.shape[::-1]]
        if min(size) < CORNER_SIDE / 8:
            return np.empty((0, 2), np.float32), None
        grey = cv2.resize(self._grey, size, interpolation=cv2.INTER_CUBIC)
        corners, features = cv2.ORB.create(N_CORNERS, fastThreshold=10).detectAndCompute(grey, None)
        return np.array([corner.pt for corner in corners], np.float32), features


def _blurred(values: Float32s, sigma: float) -> Float32s:
    return np.asarray(cv2.GaussianBlur(values, (0, 0), sigma))


def _shrunk(values: Float32s, side: int) -> Float32s:
    return np.asarray(cv2.resize(values, (side, side), interpolation=cv2.INTER_AREA))
