"""What all image-and-text networks share: vectors of a picture and its regions, to match texts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from annotate_dask.features.base import Level, Segmented
from annotate_dask.features.network import NetworkFeatures, Tokens
from annotate_dask.neighbours.descriptors import Layout
from annotate_dask.numerics.arrays import Float32s, Pixels, coarse_directions, unit_rows
from annotate_storage.shards import Columns

#: The number of regions into which a picture's patches are merged. They locate a word nearly as
#: well as all patches do, in a sixth of the space.
N_REGIONS = 32
#: The step to which a region's vector is rounded, as a multiple of its root mean square.
REGION_STEP = 0.5


@dataclass(frozen=True)
class LanguageFeatures(NetworkFeatures):
    """The picture tower of an image-and-text network, which takes squares of `side` pixels."""

    side: int

    @property
    def layouts(self) -> dict[Level, Layout]:
        return {}

    @property
    def decode_size(self) -> int:
        # Enough for the network's input up to proportions of 2 : 1.
        return max(self.working_size, 2 * self.side)

    def network_input(self, rgb: Pixels) -> Pixels:
        # A photo is squashed and not cropped, so that the patches cover all of it.
        square = Image.fromarray(rgb).resize((self.side, self.side), Image.Resampling.BILINEAR)
        return np.asarray(square)

    def columns(self, tokens: Tokens, picture: Segmented) -> Columns:
        return language_columns(tokens)


def language_columns(tokens: Tokens) -> Columns:
    """Merge a picture's patches into regions, and return them with the picture's own vector."""
    patches = unit_rows(tokens.patches.reshape(-1, tokens.patches.shape[-1]))
    regions = _group(patches)
    sums = np.equal.outer(np.arange(regions.max() + 1), regions).astype(np.float32) @ patches
    return {
        "language_vector": unit_rows(tokens.whole),
        "language_regions": coarse_directions(sums, REGION_STEP),
        "language_map": regions,
    }


def _group(patches: Float32s) -> NDArray[np.intp]:
    """Cluster the patches into at most `N_REGIONS` regions, and return each patch's region.

    Ward's method is used because it keeps a small object apart if it is unlike all else.
    """
    if len(patches) <= N_REGIONS:
        return np.arange(len(patches))
    cosines = squareform(patches @ patches.T, checks=False)
    tree = linkage(np.sqrt(np.maximum(2 - 2 * cosines, 0)), "ward")
    return np.asarray(fcluster(tree, N_REGIONS, "maxclust") - 1)
