"""Trim the region of a small thing to the pixels whose colour differs from their surroundings.

A patch is wider than a spot or a crack, so a region that comes from patches has a halo. The thing's
edge is about where the difference in colour has fallen to half, as in a full width at half maximum.
"""

from __future__ import annotations

import cv2
import numpy as np
from scipy import ndimage

from annotate_dask.models.regions.patch_grid import resize
from annotate_dask.numerics.arrays import Float32s, Pixels

#: How many pixels a part of the region may grow, and the width of the surroundings beyond those.
GROWTH, SURROUNDINGS = 3, 6
#: The share of a part's pixels that are taken to be the thing itself, because they differ most.
CLEAREST = 0.2
#: The edge's difference in colour, as a share of that of the clearest pixels. A part is left as it
#: is if a third of its surroundings differ by more.
EDGE = 0.4


def trimmed(logits: Float32s, preview: Pixels) -> Float32s:
    """Redraw each connected part of a map of logits that stands out by its colour."""
    parts, n_parts = ndimage.label(logits > 0, np.ones((3, 3)))
    if not n_parts:
        return logits
    smooth = cv2.GaussianBlur(resize(preview, logits.shape), (0, 0), 0.7)
    colours, result = cv2.cvtColor(smooth, cv2.COLOR_RGB2LAB).astype(np.float32), logits.copy()
    margin = GROWTH + SURROUNDINGS
    for number, box in enumerate(ndimage.find_objects(parts), 1):
        window = tuple(slice(max(side.start - margin, 0), side.stop + margin) for side in box)
        inside = parts[window] == number
        distances = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
        around = (distances > GROWTH) & (distances < margin) & (parts[window] == 0)
        if not around.any():
            continue
        own = colours[window]
        differences = np.linalg.norm(own - np.median(own[around], axis=0), axis=-1)
        ranked = np.sort(differences[inside])
        clearest = ranked[int((1 - CLEAREST) * len(ranked)) :].mean()
        if np.quantile(differences[around], 2 / 3) < EDGE * clearest:
            shares = cv2.morphologyEx(differences / clearest, cv2.MORPH_CLOSE, np.ones((3, 3)))
            is_near = distances <= GROWTH
            result[window][is_near] = (8 * (shares[is_near] - EDGE)).clip(max=3)
    return result
