"""One picture as a grid of patches, and the ways in which its patches support each other."""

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


@dataclass(frozen=True)
class Patches:
    """The stored patch tokens of one picture, and its regions in the space of texts.

    Attributes
    ----------
    tokens : (rows * columns, width) int8
    grid : (rows, columns)
    regions, region_map : (n_regions, width) and (side * side,), or None without language
    """

    tokens: NDArray[np.int8]
    grid: tuple[int, int]
    regions: NDArray[np.int8] | None = None
    region_map: NDArray[np.uint8] | None = None

    @property
    def directions(self) -> Float32s:
        return unit_rows(self.tokens)

    @property
    def on_border(self) -> NDArray[np.bool_]:
        border = np.ones(self.grid, bool)
        border[1:-1, 1:-1] = False
        return border.ravel()


class PatchGraph:
    """A picture's patches with the cosines between them, which smooth maps over the picture.

    All maps are (n_patches, n). `centre` is the direction of the collection's mean patch.
    """

    def __init__(self, patches: Patches, centre: Float32s, constants: Constants) -> None:
        self.constants = constants
        self.patches, self.directions = patches, patches.directions
        centred = unit_rows(self.directions - centre)
        self._cosines = centred @ centred.T

    def smooth_over_similar(self, values: Float32s) -> Float32s:
        return self._similar @ values

    def smooth_over_neighbours(self, values: Float32s) -> Float32s:
        return self._neighbours @ values

    def matches(self, texts: Float32s) -> Float32s:
        """Return each patch's match with each text. The patches refine the coarse text regions."""
        regions, places = self.patches.regions, self.patches.region_map
        if regions is None or places is None or not len(texts):
            return np.zeros((len(self.directions), len(texts)), np.float32)
        squares = (texts @ unit_rows(regions).T / self.constants.for_language.unit)[:, places]
        side = round(len(places) ** 0.5)
        on_grid = [resize(own.reshape(side, side), self.patches.grid).ravel() for own in squares]
        temperature = self.constants.for_regions.match_temperature
        return softmax(self._cosines / temperature, axis=1) @ np.transpose(on_grid)

    def affinity_to_best(self, merits: Float32s) -> Float32s:
        """Each patch's cosine to the best ones, without what all of the picture's share."""
        own = unit_rows(self.directions - self.directions.mean(axis=0))
        return own @ unit_rows(softmax(merits, axis=0).T @ own).T

    @cached_property
    def _similar(self) -> Float32s:
        return softmax(self._cosines / self.constants.for_regions.prototype_temperature, axis=1)

    @cached_property
    def _neighbours(self) -> Float32s:
        constants = self.constants.for_regions
        places = np.indices(self.patches.grid, np.float32).reshape(2, -1) / constants.neighbourhood
        squares = sum(np.square(np.subtract.outer(axis, axis)) for axis in places)
        return softmax(self._cosines / constants.neighbour_temperature - squares / 2, axis=1)


def resize(values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return cv2.resize(values, (shape[1], shape[0]), interpolation=cv2.INTER_LINEAR)
