"""The whole region model of `auto`: what keywords have taught, and what people's shapes have."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.constants import Constants
from annotate_dask.models.regions.distinct_pixels import DistinctPixels
from annotate_dask.models.regions.drawn_words import DrawnWord
from annotate_dask.models.regions.masks_and_boxes import Located, refine_to_pixels
from annotate_dask.models.regions.patch_grid import Patches, resize
from annotate_dask.models.regions.patch_model import PatchModel, Words, contrasts, with_background
from annotate_dask.models.regions.patch_space import View
from annotate_dask.models.regions.pixel_features import pixel_features, pixel_logits
from annotate_dask.models.regions.trimming import trimmed
from annotate_dask.numerics.arrays import Float32s, Float64s, Pixels

#: The names of common backgrounds. One that means the same as a word of the vocabulary is dropped.
BACKDROPS = (
    *("sky", "grass", "ground", "floor", "wall", "ceiling", "road", "pavement", "water", "snow"),
    *("sand", "trees", "building", "mountain", "field", "fence", "window", "rocks", "curtain"),
    *("cabinet", "shelf", "bushes"),
)
#: The probabilities that a word must exceed to get a region: for the picture, and for some patch.
LEAST_PROBABILITY, LEAST_CHANCE = 0.15, 0.3
#: The most words that are located in one picture, which bounds the work for any vocabulary.
MOST_WORDS = 32


class Picture(NamedTuple):
    """What a store holds of a picture, with the constants of the backbones that described it."""

    patches: Patches
    preview: Pixels
    constants: Constants


@dataclass(frozen=True)
class Locator:
    """A model that finds the pixels of a picture's words, and leaves the rest as background.

    Its methods take each word's probability for the whole picture, where 0 rules a word out.

    Attributes
    ----------
    patches : the model of patches, which has learned from keywords.
    distinct : the classifiers of pixels that keywords alone have taught, for small things.
    drawn : the words that people have drawn. Their numbers may lie beyond those of `patches`.
    unplaced : for each word, why its keywords do not tell where it is, or "" if they do.
    """

    patches: PatchModel
    distinct: tuple[DistinctPixels, ...] = ()
    drawn: tuple[DrawnWord, ...] = ()
    unplaced: tuple[str, ...] = ()

    @property
    def words(self) -> Words:
        """The words as their keywords have taught them."""
        return self.patches.words

    def locate(self, picture: Picture, probabilities: Float64s, shape: tuple[int, int]) -> Located:
        """Find the regions of a picture's words, at the height and width `shape`."""
        view = self.patches.view(picture.patches, picture.constants)
        probabilities = probabilities.copy()
        for word, own in self._drawn.items():
            if word < len(probabilities) and probabilities[word] > 0:
                probabilities[word] = max(probabilities[word], own.probability(view))
        words = _likely(probabilities)
        chances = self._chances(view, words, probabilities[words])
        # A classifier of pixels may find what is too small to show in any patch.
        is_seen = (chances[:, 1:].max(axis=0) > LEAST_CHANCE) | np.isin(words, list(self._fine))
        seen = words[is_seen].tolist()
        chances = chances[:, [True, *is_seen]] + 1e-6
        maps = refine_to_pixels(
            chances, picture.patches.grid, picture.preview, self.patches.edge_radii
        )
        maps, centres = self._sharpened(maps, seen, probabilities[seen], view, picture.preview)
        rules = {word: self._drawn[word].rule for word in seen if word in self._drawn}
        return replace(Located.of(maps, seen, probabilities, shape), rules=rules, centres=centres)

    def heat_map(self, picture: Picture, probabilities: Float64s, word: int) -> Float32s:
        """Map the probability that each pixel of the preview shows a word that the picture has."""
        view = self.patches.view(picture.patches, picture.constants)
        rivals = np.setdiff1d(_likely(probabilities), word)
        own = self._chances(view, np.append(word, rivals), np.append(1, probabilities[rivals]))[
            :, 1
        ]
        chances = np.column_stack([1.00001 - own, own])
        maps = refine_to_pixels(
            chances, picture.patches.grid, picture.preview, self.patches.edge_radii
        )
        return self._sharpened(maps, [word], np.ones(1), view, picture.preview)[0][1]

    def text_map(self, picture: Picture, text: Float32s) -> Float32s:
        """Map how much each pixel of the preview shows a text, which is given as its vector.

        The model's words do not compete for the pixels, because the text may mean one of them.
        """
        alone = Locator(self.patches.for_text(text, picture.constants.for_language))
        return alone.heat_map(picture, np.ones(1), 0)

    @cached_property
    def _drawn(self) -> dict[int, DrawnWord]:
        return {own.number: own for own in self.drawn}

    @cached_property
    def _fine(self) -> dict[int, DistinctPixels | DrawnWord]:
        """The words that have a classifier of pixels. One from keywords gives way to outlines."""
        outlined = {own.number for own in self.drawn if own.has_extent}
        distinct = (own for own in self.distinct if own.number not in outlined)
        both: list[DistinctPixels | DrawnWord] = [*distinct, *self.drawn]
        return {own.number: own for own in both if own.pixels}

    def _chances(self, view: View, words: NDArray[np.intp], probabilities: Float64s) -> Float32s:
        """Return each patch's probability of the background, and then of each of `words`."""
        rows = self.words[np.minimum(words, len(self.words) - 1)]
        drawn = {n: self._drawn[word] for n, word in enumerate(words) if word in self._drawn}
        for place, own in drawn.items():
            for name, values in vars(rows).items():
                values[place] = getattr(own.word, name)[0]
        logits = self.patches.logits(view, rows, probabilities)
        for place, own in drawn.items():
            logits[:, place] += own.offset + own.nudges(view)
        # People's outlines have shown where their words end, in a scene too.
        outlined = sum(own.word.outlined[0] for own in drawn.values()) / max(len(words), 1)
        return with_background(logits - (1 - outlined) * self.patches.background)

    def _sharpened(
        self,
        maps: Float32s,
        words: Sequence[int],
        probabilities: Float64s,
        view: View,
        preview: Pixels,
    ) -> tuple[Float32s, dict[int, Float32s]]:
        """Redraw the `maps` of the words with a classifier of pixels, and map their centres."""
        fine = [n for n, word in enumerate(words, 1) if word in self._fine]
        if not fine:
            return maps, {}
        features, rest, centres = pixel_features(preview), np.delete(maps, fine, axis=0).sum(0), {}
        for n in fine:
            own = self._fine[words[n - 1]]
            logits = pixel_logits(maps[n] / (maps[n] + rest), features.shape[1:])
            if isinstance(own, DistinctPixels):
                contrast = contrasts(view.vectors @ self.words.prototypes[own.number])
                grid = contrast.reshape(view.graph.patches.grid)
                logits = trimmed(own.logits(features, logits, grid, probabilities[n - 1]), preview)
            else:
                logits, centres[own.number] = own.maps(view, features, logits, probabilities[n - 1])
            maps[n] = rest * np.exp(resize(logits, rest.shape).clip(-15, 15))
        return maps / maps.sum(axis=0), centres


def _likely(probabilities: Float64s) -> NDArray[np.intp]:
    """Return the numbers of the words that are likely enough to get a region, likeliest first."""
    words = np.argsort(-probabilities, kind="stable")[:MOST_WORDS]
    return words[probabilities[words] > LEAST_PROBABILITY]
