"""Resizing pictures to whole patches, and running DINOv2 on them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from annotate_dask.features.dinov2.weights import PATCH_SIDE
from annotate_dask.features.onnx.runner import Runner

N_PATCHES = 320


@dataclass(frozen=True)
class Tokens:
    """DINOv2's output tokens for one picture, after the final layer norm.

    Attributes
    ----------
    class_tokens : (4, width) float32
        The class token of each of the last four blocks, the last block last.
    patches : (rows, cols, width) float32
    """

    class_tokens: NDArray[np.float32]
    patches: NDArray[np.float32]


class Network(Runner):
    """Runs DINOv2's ONNX graph, as `graph.build_graph` makes it, on pictures of any size."""

    def embed_all(self, photos: Sequence[NDArray[np.uint8]], n_patches: int) -> list[Tokens]:
        """Return the tokens of each picture, after resizing it to about `n_patches` patches."""
        pictures = [resize_to_patches(rgb, n_patches) for rgb in photos]
        return [
            Tokens(class_tokens, patches.reshape(len(own) // PATCH_SIDE, -1, patches.shape[1]))
            for own, (class_tokens, patches) in zip(pictures, self.run(pictures), strict=True)
        ]


def patch_grid(height: int, width: int, n_patches: int = N_PATCHES) -> tuple[int, int]:
    """Choose rows and columns for about `n_patches` patches, in the picture's proportions."""
    aspect = max(height, width) / min(height, width)
    short = max(1, round(math.sqrt(n_patches / aspect)))
    # Rounding a panorama's short side up must not multiply the cost.
    long = min(round(math.sqrt(n_patches * aspect)), math.ceil(n_patches / short))
    return (short, long) if height <= width else (long, short)


def resize_to_patches(rgb: NDArray[np.uint8], n_patches: int = N_PATCHES) -> NDArray[np.uint8]:
    """Resize a picture to its `patch_grid`, with the antialiased cubic filter of pretraining."""
    rows, cols = patch_grid(rgb.shape[0], rgb.shape[1], n_patches)
    size = (cols * PATCH_SIDE, rows * PATCH_SIDE)
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC, reducing_gap=3))
