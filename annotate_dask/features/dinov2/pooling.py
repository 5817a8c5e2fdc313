"""Pooling DINOv2's tokens for one picture into its image descriptors."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from annotate_dask.features.dinov2.network import Tokens
from annotate_dask.numerics.arrays import unit_rows

# Two patches count as alike to the degree exp(SHARPNESS × (cosine − 1)).
SHARPNESS = 8


def image_descriptors(tokens: Tokens) -> dict[str, NDArray[np.float32]]:
    """Pool a picture's tokens into three unit vectors of shape (width,), by their stored names.

    ``subject`` is the last block's class token: what the picture is of. ``look`` is the class token
    of three blocks earlier, which keeps more of its texture and setting. ``contents`` is a weighted
    mean of the patches.
    """
    return {
        "subject": unit_rows(tokens.class_tokens[-1]),
        "look": unit_rows(tokens.class_tokens[0]),
        "contents": unit_rows(_balanced_sum(tokens.patches.reshape(-1, tokens.patches.shape[-1]))),
    }


def _balanced_sum(patches: NDArray[np.float32]) -> NDArray[np.float32]:
    """Sum the patches, with similar ones sharing one vote so that a sky does not drown a bird."""
    patches = unit_rows(patches)
    lookalikes = np.exp(SHARPNESS * (patches @ patches.T - 1)).sum(axis=1)
    return (1 / lookalikes) @ patches
