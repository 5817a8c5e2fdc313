"""A picture as a grid of patches, and the smoothing of values over similar patches."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from annotate_dask.models.constants import (
    Constants,
)
from annotate_dask.numerics.arrays import Float32s, unit_rows

#: Two patches count as alike to the degree exp(RARITY_SHARPNESS × (cosine − 1)).
RARITY_SHARPNESS = 6


@dataclass(frozen=True)
class Patches:
    """The stored patch tokens of one picture, and the coarser regions that texts are compared with.

    Attributes
    ----------
    tokens : (rows * columns, width) int8
        A vector for each patch, row by row.
    grid : (rows, columns)
    regions : (n_regions, text_width) int8, or None without a text encoder
        A vector for each region, in the same space as the vectors of texts.
    region_map : (side * side,), or None without a text encoder
        The region of each cell in a square grid over the picture.
    """

    tokens: NDArray[np.int8]
    grid: tuple[int, int]
    regions: NDArray[np.int8] | None = None
    region_map: NDArray[np.uint8] | None = None

    @property
    def directions(self) -> Float32s:
        """The patch tokens, scaled to unit length."""
        return unit_rows(self.tokens)

    @property
    def on_border(self) -> NDArray[np.bool_]:
        """A mask of the patches at the edge of the picture, of shape (n_patches,)."""
        border = np.ones(self.grid, bool)
        border[1:-1, 1:-1] = False
        return border.ravel()


class PatchGraph:
    """A picture's patches and the cosines between them, by which maps are smoothed.

    A map has shape (n_patches, n). `centre` is the collection's mean patch, which is subtracted
    before the cosines are taken.
    """

    def __init__(self, patches: Patches, centre: Float32s, constants: Constants) -> None:
        self.constants = constants
        self.patches, self.directions = patches, patches.directions
        centred = unit_rows(self.directions - centre)
        self._cosines = centred @ centred.T

    def smooth_over_similar(self, values: Float32s) -> Float32s:
        """Average each patch's values over similar patches anywhere in the picture."""
        return self._similar @ values

    def smooth_over_neighbours(self, values: Float32s) -> Float32s:
        """Average each patch's values over the patches that are both near and similar."""
        return self._neighbours @ values

    def matches(self, texts: Float32s) -> Float32s:
        """Return each patch's match with each text vector, of shape (n_patches, n_texts).

        They are 0 if the picture has no coarse regions to compare texts with.
        """
        if self.patches.regions is None or not len(texts):
            return np.zeros((len(self.directions), len(texts)), np.float32)
        cosines = unit_rows(self.patches.regions) @ texts.T
        unit = self.constants.for_language.unit
        return np.asarray(self.region_shares @ cosines / unit, np.float32)

    @cached_property
    def region_shares(self) -> Float32s:
        """How much each coarse region counts for each patch, of shape (n_patches, n_regions).

        The regions' square map is resized to the grid, and smoothed over similar patches.
        """
        regions, places = self.patches.regions, self.patches.region_map
        assert regions is not None
        assert places is not None
        side = round(len(places) ** 0.5)
        squares = np.eye(len(regions), dtype=np.float32)[places].reshape(side, side, -1)
        on_grid = resize(squares, self.patches.grid).reshape(len(self.directions), -1)
        return self._weights(self.constants.for_regions.match_temperature) @ on_grid

    @property
    def rarities(self) -> Float32s:
        """A weight for each patch, such that alike patches share one vote. They add up to 1."""
        votes = 1 / np.exp(RARITY_SHARPNESS * (self._cosines - 1)).sum(axis=1)
        return votes / votes.sum()

    def affinity_to_best(self, merits: Float32s) -> Float32s:
        """Return each patch's cosine with the best patches, for each column of `merits`.

        A softmax over the column picks the best patches. The picture's mean patch is subtracted
        first, so that what all its patches share does not count.
        """
        own = unit_rows(self.directions - self.directions.mean(axis=0))
        return own @ unit_rows(softmax(merits, axis=0).T @ own).T

    def _weights(self, temperature: float) -> Float32s:
        return softmax(self._cosines / temperature, axis=1)

    @cached_property
    def _similar(self) -> Float32s:
        return self._weights(self.constants.for_regions.prototype_temperature)

    @cached_property
    def _neighbours(self) -> Float32s:
        constants = self.constants.for_regions
        places = np.indices(self.patches.grid, np.float32).reshape(2, -1) / constants.neighbourhood
        squares = sum(np.square(np.subtract.outer(axis, axis)) for axis in places)
        return softmax(self._cosines / constants.neighbour_temperature - squares / 2, axis=1)


def resize(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Resize a map bilinearly to `shape`, which starts with the height and the width."""
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)
