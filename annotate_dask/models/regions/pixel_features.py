"""Describe each pixel by its colour, and by how it differs from its surroundings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.models.regions.perceptron import Perceptron
from annotate_dask.numerics.arrays import Float32s, Pixels

#: The length of the long side at which pixels are described, so that the filters' scales are the
#: same share of every picture.
SIDE = 320


def working_shape(shape: tuple[int, ...]) -> tuple[int, int]:
    """Return the height and width at which a picture of this shape is described."""
    height, width = (max(1, round(length * SIDE / max(shape[:2]))) for length in shape[:2])
    return height, width


def pixel_features(rgb: Pixels) -> Float32s:
    """Return the features of a picture's pixels, (n_features, height, width) at `working_shape`.

    They are colours at several scales, with their differences, and the curvature of the brightness,
    which finds lines and spots. Brightness is logarithmic, so that differences ignore the exposure.
    """
    red, green, blue = cv2.split(resize(rgb, working_shape(rgb.shape)).astype(np.float32) + 8)
    total, features = red + green + blue, []
    brightness = np.log(total)
    for channel in (brightness, (red - green) / total, (red + green - 2 * blue) / total):
        fine, near, wide, far = (_blurred(channel, deviation) for deviation in (0.7, 2, 6, 18))
        usual = np.median(wide[::8, ::8])
        features += [fine - usual, fine - near, near - wide, wide - far]
        features += [] if channel is brightness else [fine, wide]
    for deviation in (1, 2.5, 6):
        smooth = _blurred(brightness, deviation)
        xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
        spread = np.sqrt((xx - yy) ** 2 + 4 * xy**2)
        features += [xx + yy + spread, xx + yy - spread]
    roughness = np.abs(features[1])
    features += [np.log(_blurred(roughness, deviation) + 0.003) for deviation in (2, 6)]
    return np.array(features)


def classify(pixels: Perceptron, features: Float32s) -> Float32s:
    """Return a classifier's slightly smoothed outputs, of shape (n_outputs, height, width)."""
    outputs = pixels(features.reshape(len(features), -1).T).T
    return np.array([_blurred(own.reshape(features.shape[1:]), 1) for own in outputs])


def draw_pixels(masks: Sequence[NDArray[Any]], n: int) -> NDArray[np.intp]:
    """Return the flat indices of `n` random pixels of each mask that has any. It is repeatable."""
    rng = np.random.default_rng(0)
    return np.concatenate([rng.choice(np.flatnonzero(own), n if own.any() else 0) for own in masks])


def pixel_logits(chances: Float32s, shape: tuple[int, ...]) -> Float32s:
    """Resize a map of probabilities to `shape`, and return their logits, limited to about ±7."""
    return logit(resize(chances, shape).clip(1e-3, 1 - 1e-3))


def _blurred(values: Float32s, deviation: float) -> Float32s:
    if deviation < 3:
        return cv2.GaussianBlur(values, (0, 0), deviation)
    # Three box filters are nearly a Gaussian, at a cost that does not grow with their width.
    for _ in range(3):
        values = cv2.blur(values, (2 * round(deviation) - 1,) * 2)
    return values
