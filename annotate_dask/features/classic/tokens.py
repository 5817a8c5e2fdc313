"""Token features: the size, position, colour and shape of each segment."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Pixels = NDArray[np.uint8]


def token_features(rgb: Pixels, lab: Pixels, segment_map: Pixels) -> NDArray[np.float64]:
    """(n_segments, 18), not yet standardised.

    The columns are relative area; relative x and y; the means, then the deviations, of R, G, B,
    L, a and b; area to squared perimeter; eccentricity; and area to that of the convex hull.
    """
    height, width = segment_map.shape
    colours = np.dstack([rgb, lab])
    features = []
    for number, (rows, columns) in enumerate(ndimage.find_objects(segment_map + 1)):
        mask = (segment_map[rows, columns] == number).view(np.uint8)
        moments = cv2.moments(mask, binaryImage=True)
        area = moments["m00"]
        x = (columns.start + moments["m10"] / area + 0.5) / width
        y = (rows.start + moments["m01"] / area + 0.5) / height
        means, deviations = cv2.meanStdDev(colours[rows, columns], mask=mask)
        features.append(
            [
                area / segment_map.size,
                x,
                y,
                *means.ravel(),
                *deviations.ravel(),
                *_shape(mask, moments),
            ]
        )
    return np.array(features)


def _shape(mask: Pixels, moments: dict[str, float]) -> tuple[float, float, float]:
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    # Outlines run through pixel centres; the terms added to them reach the pixels' edges.
    perimeter = sum(cv2.arcLength(outline, closed=True) for outline in outlines) + 4
    hull = cv2.convexHull(np.concatenate(outlines))
    hull_area = cv2.contourArea(hull) + cv2.arcLength(hull, closed=True) / 2 + 1
    spread = moments["mu20"] + moments["mu02"]
    stretch = np.hypot(moments["mu20"] - moments["mu02"], 2 * moments["mu11"])
    eccentricity = np.sqrt(2 * stretch / max(spread + stretch, 1e-12))
    return moments["m00"] / perimeter**2, eccentricity, moments["m00"] / hull_area
