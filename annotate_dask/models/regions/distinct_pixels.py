"""Learn from keywords alone which pixels of a small thing's patches are the thing itself.

A lesion or a crack is narrower than a patch. The pixels where the patch model puts the word are
therefore a mixture, but only the thing's own pixels are rare elsewhere. A classifier that tells the
mixture from its surroundings gives those the highest scores.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from annotate_dask.models.regions.perceptron import Perceptron, fit_logistic
from annotate_dask.models.regions.pixel_features import classify, draw_pixels, pixel_features
from annotate_dask.numerics.arrays import Float32s, Pixels

#: The logit that a tenth of the mixture's pixels must reach, for the thing to count as distinct.
LEAST_DISTINCT = 2.8
#: A pixel's score, as a share of that tenth's, moves its logit by this slope from this threshold.
SLOPE, THRESHOLD = 3.5, 0.42


@dataclass(frozen=True)
class DistinctPixels:
    """A classifier of the pixels of the word `number`, whose clearest pixels score about 1."""

    pixels: Perceptron
    number: int = 0

    def logits(self, features: Float32s, by_patches: Float32s) -> Float32s:
        """Correct the patch model's logits of the word, at the pixels of `features`."""
        (scores,) = classify(self.pixels, features)
        return np.minimum(by_patches, 1) + SLOPE * (scores.clip(0, 1) - THRESHOLD)


def fit_distinct_pixels(
    previews: Sequence[Pixels], by_patches: Sequence[Float32s]
) -> DistinctPixels | None:
    """Learn a word's pixels from some of its pictures, or return None if they do not stand out.

    `by_patches` has the patch model's logit of the word at each pixel, at `working_shape`.
    """
    inside, outside = [], []
    for features, logits in zip(map(pixel_features, previews), by_patches, strict=True):
        core = (logits > min(0, logits.max() - 0.5)).view(np.uint8)
        distances = cv2.distanceTransform(1 - core, cv2.DIST_C, 3)
        rest = (distances > 6) & (logits < -1.5)
        rows = features.reshape(len(features), -1).T
        inside.append(rows[draw_pixels([core], 600)])
        outside.append(rows[draw_pixels([rest, *[rest & (distances <= 30)] * 2], 200)])
    mixture, others = np.concatenate(inside), np.concatenate(outside)
    targets = np.repeat(np.float32([1, 0]), [len(mixture), len(others)])[:, None]
    pixels = fit_logistic(np.concatenate([mixture, others]), targets)
    clearest = np.quantile(pixels(mixture), 0.9)
    if not len(others) or clearest < LEAST_DISTINCT:
        return None
    return DistinctPixels(Perceptron(pixels.hidden, pixels.output / np.float32(clearest)))
