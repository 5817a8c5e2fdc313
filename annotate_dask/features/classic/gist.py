"""GIST (Oliva and Torralba, IJCV 2001): Gabor energy on a coarse grid."""

from __future__ import annotations

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import fft

ORIENTATIONS, CELLS = 8, 4
SIDE, MARGIN = 96, 16
PADDED = SIDE + 2 * MARGIN
# The side of the inverse FFT at each scale, finest first. A filter passes only the frequencies near
# its own, so a small transform of just those gives its energy at every few pixels.
WINDOWS = (64, 32, 32, 16)
GIST_SIZE = len(WINDOWS) * ORIENTATIONS * CELLS**2


def gist(grey: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Compute a grey picture's GIST: a unit vector of `GIST_SIZE`, or zeros if it is flat."""
    spectrum = fft.fft2(even_contrast(grey))
    cells = np.concatenate([_mean_energies(spectrum, scale) for scale in range(len(WINDOWS))])
    return cells / max(float(np.linalg.norm(cells)), 1.0)


def even_contrast(grey: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Remove a picture's lighting and normalise its local contrast, giving (PADDED, PADDED).

    `PADDED` is the side in pixels of the resized picture with its mirrored margin.
    """
    small = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    image = np.pad(np.log1p(small.astype(np.float32)), MARGIN, mode="symmetric")
    detail = image - cv2.GaussianBlur(image, (0, 0), 6)
    return detail / (0.2 + np.sqrt(cv2.GaussianBlur(detail**2, (0, 0), 6)))


def _mean_energies(spectrum: NDArray[np.complex64], scale: int) -> NDArray[np.float32]:
    places, gains = _filters(scale)
    step = PADDED // WINDOWS[scale]
    inside = slice(MARGIN // step, -MARGIN // step)
    responses = fft.ifft2(spectrum.take(places) * gains, overwrite_x=True)[:, inside, inside]
    pooling = np.repeat(np.eye(CELLS, dtype=np.float32), SIDE // CELLS // step, axis=1)
    return (pooling @ np.abs(responses) @ pooling.T).ravel()


@cache
def _filters(scale: int) -> tuple[NDArray[np.intp], NDArray[np.complex64]]:
    """Return the Gabor filters of one scale, as flat indices into the spectrum and gains there.

    Both arrays are (ORIENTATIONS, side, side), where `side` is the scale's entry in `WINDOWS`.
    """
    side, peak = WINDOWS[scale], 0.3 / 1.85**scale * PADDED
    direction = -np.pi * np.arange(ORIENTATIONS)[:, None, None] / ORIENTATIONS
    window = np.arange(side) - side // 2
    rows = np.rint(peak * np.sin(direction)).astype(np.intp) + window[:, None]
    columns = np.rint(peak * np.cos(direction)).astype(np.intp) + window
    rows, columns = ((own + PADDED // 2) % PADDED - PADDED // 2 for own in (rows, columns))
    angle = (np.arctan2(rows, columns) - direction + np.pi) % (2 * np.pi) - np.pi
    exponent = -3.5 * (np.hypot(rows, columns) / peak - 1) ** 2 - 2 * np.pi * angle**2
    # This moves each sample to the middle of the pixels that it stands for.
    phase = np.pi * (PADDED // side - 1) * (rows + columns) / PADDED
    # Denormal numbers would slow the transforms down.
    gains = np.exp(np.maximum(exponent, -20) + 1j * phase)
    return rows % PADDED * PADDED + columns % PADDED, gains.astype(np.complex64)
