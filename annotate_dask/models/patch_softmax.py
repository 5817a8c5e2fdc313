"""The regions of format 1, in which every pixel has some word. None is trained any more."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from annotate_dask.models.regions.guided_filter import GuidedFilter
from annotate_dask.models.regions.masks_and_boxes import EDGE_RIDGE, likeliest
from annotate_dask.models.regions.patch_grid import Patches, resize
from annotate_dask.numerics.arrays import Float32s, Float64s, Pixels, unit_rows

# Bounds the work of a label map, whatever the vocabulary.
MAX_WORDS_IN_MAP = 32


@dataclass(frozen=True)
class PatchClassifier:
    """A linear softmax on the directions of patch tokens, less the `centre`."""

    centre: Float32s
    weights: Float32s
    biases: Float32s


@dataclass(frozen=True)
class RegionMapper:
    """
    Attributes
    ----------
    image_weight : patch probabilities are multiplied by the image's to this power.
    smoothing : each patch takes the mean verdict of all, weighted by ``exp(cosine / smoothing)``.
    edge_radius : that of the guided filter, in patches.
    """

    classifier: PatchClassifier
    image_weight: float
    smoothing: float
    edge_radius: float

    def label_map(
        self, patches: Patches, preview: Pixels, probabilities: Float64s, shape: tuple[int, int]
    ) -> NDArray[np.uint16]:
        """Each pixel's word, counted from 1."""
        chances = self._chances(patches, probabilities)
        words, areas = np.unique(chances.argmax(axis=1), return_counts=True)
        words = words[np.argsort(-areas, kind="stable")[:MAX_WORDS_IN_MAP]]
        return likeliest(self._to_pixels(patches, preview, chances[:, words]), words + 1, shape)

    def word_map(
        self, patches: Patches, preview: Pixels, probabilities: Float64s, word: int
    ) -> Float32s:
        """The probability of `word` at each pixel of the preview, given that the picture has it."""
        supposed = probabilities.copy()
        supposed[word] = 1
        return self._to_pixels(patches, preview, self._chances(patches, supposed)[:, [word]])[0]

    def _chances(self, patches: Patches, probabilities: Float64s) -> Float32s:
        prior = self.image_weight * np.log(np.maximum(probabilities, 1e-30, dtype=np.float32))
        centred = patches.directions - self.classifier.centre
        chances = softmax(
            centred @ self.classifier.weights + self.classifier.biases + prior, axis=1
        )
        return softmax(unit_rows(centred) @ unit_rows(centred).T / self.smoothing, axis=1) @ chances

    def _to_pixels(self, patches: Patches, preview: Pixels, chances: Float32s) -> Float32s:
        maps = [resize(own.reshape(patches.grid), preview.shape) for own in chances.T]
        if radius := round(self.edge_radius * math.sqrt(maps[0].size / len(chances))):
            maps = list(map(GuidedFilter(preview, radius, EDGE_RIDGE), maps))
        return np.clip(maps, 0, 1)
