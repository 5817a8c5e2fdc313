"""GIST (Oliva and Torralba, IJCV 2001): Gabor energy on a coarse grid."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

SCALES, ORIENTATIONS, CELLS = 4, 8, 4
GIST_SIZE = SCALES * ORIENTATIONS * CELLS**2
SIDE, MARGIN = 96, 16


def gist(grey: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(GIST_SIZE,) of unit length, or zero for a flat picture."""
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    image = np.pad(np.log1p(small.astype(np.float32)), MARGIN, mode="symmetric")
    # Take out the lighting, then even out the local contrast.
    detail = image - cv2.GaussianBlur(image, (0, 0), 6)
    detail /= 0.2 + np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 6))
    responses = fft.ifft2(fft.fft2(detail) * _filters(), overwrite_x=True)
    energy = np.abs(responses[:, MARGIN:-MARGIN, MARGIN:-MARGIN])
    pooling = np.repeat(np.eye(CELLS, dtype=np.float32), SIDE // CELLS, axis=1)
    cells = (pooling @ energy @ pooling.T).ravel()
    return cells / max(float(np.linalg.norm(cells)), 1.0)


@cache
def _filters() -> NDArray[np.float32]:
    """Transfer functions, (SCALES × ORIENTATIONS, side, side)."""
    frequencies = fft.fftfreq(SIDE + 2 * MARGIN)
    radius = np.hypot(frequencies[:, None], frequencies)
    angle = np.arctan2(frequencies[:, None], frequencies)
    filters = []
    for scale in range(SCALES):
        radial = -3.5 * (radius / (0.3 / 1.85**scale) - 1) ** 2
        for orientation in range(ORIENTATIONS):
            turn = (angle + np.pi * orientation / ORIENTATIONS + np.pi) % (2 * np.pi) - np.pi
            exponent = radial - 2 * np.pi * turn**2
            # Denormal numbers would slow the transforms down.
            filters.append(np.where(exponent > -20, np.exp(np.maximum(exponent, -20)), 0))
    return np.array(filters, np.float32)
