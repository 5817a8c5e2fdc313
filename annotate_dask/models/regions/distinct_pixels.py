"""Learn from keywords alone which pixels of a small thing's patches are the thing itself.

A lesion or a crack is narrower than a patch. The pixels where the patch model puts the word are
therefore a mixture, but only the thing's own pixels are rare elsewhere. A classifier that tells the
mixture from its surroundings gives those the highest scores.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from typing import Any

import cv2
import numpy as np

from annotate_dask.models.regions.perceptron import Perceptron, fit_logistic
from annotate_dask.models.regions.pixel_features import classify, draw_pixels, pixel_features
from annotate_dask.numerics.arrays import Float32s, Pixels

#: The logit that a tenth of the mixture's pixels must reach, for the thing to count as distinct.
LEAST_DISTINCT = 2.8
#: A word is small if it usually covers less than this share of a picture.
SMALL = 0.08
#: A pixel's logit is a sum of the patch model's logit, its patch's contrast, its own score, the
#: logarithm of the word's probability for the picture, and 1, with these weights.
WEIGHTS = 0.5, 4, 3, 1.5, -4.5


@dataclass(frozen=True)
class DistinctPixels:
    """A classifier of the pixels of the word `number`, whose clearest pixels score about 1."""

    pixels: Perceptron
    number: int = 0

    def logits(
        self, features: Float32s, by_patches: Float32s, contrast: Float32s, probability: float
    ) -> Float32s:
        """Correct the patch model's logits of the word, at the pixels of `features`.

        `contrast` is the grid of the patches' `contrasts`, which has a sharper peak than those.
        """
        (scores,) = classify(self.pixels, features)
        contrast = cv2.resize(contrast, scores.shape[::-1], interpolation=cv2.INTER_CUBIC)
        maps = by_patches.clip(max=1), contrast.clip(0, 1), scores.clip(0, 1)
        terms: list[Any] = [*maps, log(probability), 1]
        return np.asarray(sum(weight * term for weight, term in zip(WEIGHTS, terms, strict=True)))


def fit_distinct_pixels(
    previews: Sequence[Pixels], by_patches: Sequence[Float32s]
) -> DistinctPixels | None:
    """Learn a word's pixels from some of its pictures, or return None if they do not stand out.

    `by_patches` has the patch model's logit of the word at each pixel, at `working_shape`.
    """
    if np.mean([np.mean(logits > 0) for logits in by_patches]) > SMALL:
        return None
    inside, outside = [], []
    for features, logits in zip(map(pixel_features, previews), by_patches, strict=True):
        core = (logits > min(0, logits.max() - 0.5)).view(np.uint8)
        distances = cv2.distanceTransform(1 - core, cv2.DIST_C, 3)
        rest = (distances > 6) & (logits < -1.5)
        rows = features.reshape(len(features), -1).T
        inside.append(rows[draw_pixels([core], 600)])
        outside.append(rows[draw_pixels([rest, *[rest & (distances <= 30)] * 2], 200)])
    mixture, others = np.concatenate(inside), np.concatenate(outside)
    targets = np.repeat(np.array([1, 0], np.float32), [len(mixture), len(others)])[:, None]
    pixels = fit_logistic(np.concatenate([mixture, others]), targets)
    clearest = np.quantile(pixels(mixture), 0.9)
    if not len(others) or clearest < LEAST_DISTINCT:
        return None
    return DistinctPixels(Perceptron(pixels.hidden, pixels.output / np.float32(clearest)))
