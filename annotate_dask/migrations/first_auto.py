"""The `auto` model of format 1. It still predicts, but none is trained any more.

It blends votes into its keyword scores, and its regions give every pixel some word.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from annotate_dask.annotators.auto import image_vectors
from annotate_dask.annotators.auto_on_segments import RidgeAuto
from annotate_dask.annotators.base import Inputs, RegionAnnotator, Size
from annotate_dask.annotators.pictures import patches_of
from annotate_dask.models.auto.kernel_ridge import kernel
from annotate_dask.models.auto.keyword_ridge import KeywordRidge
from annotate_dask.models.regions.guided_filter import GuidedFilter
from annotate_dask.models.regions.masks_and_boxes import EDGE_RIDGE, Located, label_map
from annotate_dask.models.regions.patch_grid import Patches, resize
from annotate_dask.numerics.arrays import Float32s, Float64s, Pixels, unit_rows
from annotate_storage.persistence import Kinded

# The most words in one label map, which bounds the work for any vocabulary.
MAX_WORDS_IN_MAP = 32


@dataclass(frozen=True)
class VotedRidge(KeywordRidge, Kinded, kind="voted-ridge"):
    """Format 1's keyword model: kernel ridge regression blended with a nearest-neighbour vote.

    The voters are the ridge's landmarks, which are training images. A landmark's vote counts by its
    similarity to the image, and by how well its words fit the ridge's guess.
    """

    voters: NDArray[np.intp]
    cooccurrence: bool

    def _log_odds(self, cosines: Float32s) -> NDArray[np.floating]:
        labels, guesses = self.landmarks.examples.labels, kernel(cosines) @ self.coefficients
        emphasis = np.maximum(labels.present.sum(axis=0), 1) ** -0.25
        lengths = np.sqrt(np.maximum(labels.present @ emphasis**2, 1e-12))
        agreement = (unit_rows(np.maximum(guesses, 0) * emphasis) * emphasis) @ labels.present.T
        weights = np.exp(10 * cosines + 6 * agreement / lengths)
        settled = labels.present.multiply(~labels.complete[:, None]) + labels.rejected
        turnout = (weights @ labels.complete.astype(np.float32))[:, None] + weights @ settled
        shares = (weights @ labels.present) / np.maximum(turnout, 1e-30)
        return 0.8 * super()._log_odds(cosines) + 0.2 * (1.5 * np.log(shares + 1e-4) + 1)


@dataclass(frozen=True)
class PatchClassifier:
    """A linear softmax classifier of patches, on their unit vectors minus `centre`."""

    centre: Float32s
    weights: Float32s
    biases: Float32s


@dataclass(frozen=True)
class RegionMapper:
    """Turns the patch classifier's probabilities into maps of pixels.

    Attributes
    ----------
    image_weight : patch probabilities are multiplied by the image's to this power.
    smoothing : each patch averages all patches' probabilities, by ``exp(cosine / smoothing)``.
    edge_radius : the radius of the guided filter, in patches.
    """

    classifier: PatchClassifier
    image_weight: float
    smoothing: float
    edge_radius: float

    def label_map(
        self, patches: Patches, preview: Pixels, probabilities: Float64s, shape: tuple[int, int]
    ) -> NDArray[np.uint16]:
        """Return a map of the given `shape` with each pixel's word, numbered from 1."""
        chances = self._chances(patches, probabilities)
        words, areas = np.unique(chances.argmax(axis=1), return_counts=True)
        words = words[np.argsort(-areas, kind="stable")[:MAX_WORDS_IN_MAP]]
        return label_map(self._to_pixels(patches, preview, chances[:, words]), words + 1, shape)

    def word_map(
        self, patches: Patches, preview: Pixels, probabilities: Float64s, word: int
    ) -> Float32s:
        """Map the probability of `word` over the preview, supposing that the picture has it."""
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


@dataclass(frozen=True)
class FirstPatchAuto(RidgeAuto, RegionAnnotator, kind="patch-auto"):
    """Format 1's `auto` model on patch tokens, which gives every pixel some word."""

    mapper: RegionMapper

    def log_scores(self, inputs: Inputs) -> Float64s:
        return self.blend.log_scores(image_vectors(inputs.batch))

    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size]
    ) -> Iterator[Located]:
        pictures = patches_of(inputs.batch), inputs.batch.previews(), probabilities
        shapes = (size[::-1] for size in sizes)
        return map(Located, map(self.mapper.label_map, *pictures, shapes), probabilities)

    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> NDArray[np.floating]:
        (patches,), (preview,) = patches_of(inputs.batch[[0]]), inputs.batch[[0]].previews()
        return self.mapper.word_map(patches, preview, probabilities[0], word)
