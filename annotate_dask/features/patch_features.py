"""What all vision networks share: a grid of patches, and the descriptors made from its tokens."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from PIL import Image

from annotate_dask.features.base import Level, Segmented
from annotate_dask.features.network import NetworkFeatures, Tokens
from annotate_dask.features.segment_vectors import segment_vectors
from annotate_dask.neighbours.descriptors import Descriptor, Layout
from annotate_dask.numerics.arrays import (
    Float32s,
    Pixels,
    coarse_directions,
    directions_in_bytes,
    unit_rows,
)
from annotate_storage.shards import Columns

IMAGE_DESCRIPTORS = ("subject", "look", "contents")
PATCH_STEP = 0.7
#: Two patches count as alike to the degree exp(SHARPNESS × (cosine − 1)).
SHARPNESS = 8


@dataclass(frozen=True)
class PatchFeatures(NetworkFeatures):
    """A vision network as a picture encoder. It cuts a picture into about `n_patches` patches.

    `patch_step` says how the shards hold patch tokens. With a step, tokens are rounded to that
    multiple of their root mean square, and segment vectors are computed from them when read. With
    None, tokens use a byte's whole range, and the segment vectors are stored beside them.
    """

    width: int
    n_patches: int
    patch_step: float | None

    @property
    def layouts(self) -> dict[Level, Layout]:
        return {
            "image": tuple(Descriptor(name, self.width, "l2") for name in IMAGE_DESCRIPTORS),
            "segment": (Descriptor("patches", self.width, "l2"),),
        }

    def columns(self, tokens: Tokens, picture: Segmented) -> Columns:
        named = image_descriptors(tokens)
        patches = tokens.patches.reshape(-1, self.width).astype(np.float32, copy=False)
        grid = np.array(tokens.patches.shape[:2])
        columns = {
            "image_vectors": np.concatenate([named[name] for name in IMAGE_DESCRIPTORS])[None],
            "patch_grid": grid,
        }
        if self.patch_step:
            return columns | {
                # The bits beyond float16 are noise, and would not compress.
                "image_vectors": columns["image_vectors"].astype(np.float16).astype(np.float32),
                "patches": coarse_directions(patches, self.patch_step),
            }
        # This record has no `patch_step`, and all shards of one record must have the same columns.
        packed = directions_in_bytes(patches)
        by_segment = segment_vectors(packed, grid, picture.segment_map)
        return columns | {"patches": packed, "segment_vectors": by_segment}


def patch_grid(height: int, width: int, n_patches: int) -> tuple[int, int]:
    """Choose rows and columns for about `n_patches` patches, in the picture's proportions."""
    aspect = max(height, width) / min(height, width)
    short = max(1, round(math.sqrt(n_patches / aspect)))
    # Rounding a panorama's short side up must not multiply the cost.
    long = min(round(math.sqrt(n_patches * aspect)), math.ceil(n_patches / short))
    return (short, long) if height <= width else (long, short)


def resize_to_patches(rgb: Pixels, n_patches: int, patch_side: int) -> Pixels:
    """Resize a picture to its `patch_grid`, with the antialiased cubic filter of pretraining."""
    rows, cols = patch_grid(rgb.shape[0], rgb.shape[1], n_patches)
    size = (cols * patch_side, rows * patch_side)
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC, reducing_gap=3))


def long_side_for(n_patches: int, patch_side: int) -> int:
    """Return the long side in pixels that is enough for a grid of proportions up to 4 : 1."""
    return round(2 * patch_side * n_patches**0.5)


def image_descriptors(tokens: Tokens) -> dict[str, Float32s]:
    """Pool a picture's tokens into three unit vectors of shape (width,), by their stored names.

    ``subject`` is the last block's class token: what the picture is of. ``look`` is the class token
    of three blocks earlier, which keeps more of its texture and setting. ``contents`` is a weighted
    mean of the patches.
    """
    return {
        "subject": unit_rows(tokens.whole[-1]),
        "look": unit_rows(tokens.whole[0]),
        "contents": unit_rows(_balanced_sum(tokens.patches.reshape(-1, tokens.patches.shape[-1]))),
    }


def _balanced_sum(patches: Float32s) -> Float32s:
    """Sum the patches, with similar ones sharing one vote so that a sky does not drown a bird."""
    patches = unit_rows(patches)
    lookalikes = np.exp(SHARPNESS * (patches @ patches.T - 1)).sum(axis=1)
    return (1 / lookalikes) @ patches
