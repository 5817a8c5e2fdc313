"""Turn any shape into polygons, for the formats that have nothing else."""

from __future__ import annotations

from functools import reduce

import cv2
import numpy as np
from scipy.spatial import KDTree
from skimage.measure import find_contours

from annotate_dask.labels.shapes import Shape
from annotate_dask.numerics.arrays import Float64s

#: How many pixels a polygon may stray from the edge of its mask.
TOLERANCE = 0.7


def polygons(shape: Shape) -> list[Float64s]:
    """Return the corners, (n_corners, 2), of each part of a shape. A mask's holes are filled."""
    if shape.kind == "outline":
        return [np.reshape(polygon, (-1, 2)) for polygon in shape.outline]
    if shape.kind == "box":
        left, top, right, bottom = shape.box.corners
        return [np.array([[left, top], [right, top], [right, bottom], [left, bottom]])]
    (rows, columns), found = shape.slices, []
    for contour in find_contours(np.pad(shape.inside, 1), 0.5, fully_connected="high"):
        points = contour[:-1, ::-1].astype(np.float32)
        if cv2.contourArea(points, oriented=True) > 0:  # A hole's edge runs the other way round.
            fewer = cv2.approxPolyDP(points, TOLERANCE, closed=True)[:, 0]
            # Contours count from the centre of the padding's first pixel.
            corner = np.array([columns.start, rows.start]) - 0.5
            found.append((fewer if len(fewer) > 3 else points) + corner)
    return found


def one_polygon(shape: Shape) -> Float64s:
    """Return a shape as one polygon, whose parts are joined by lines without any width."""
    return reduce(_joined, polygons(shape))


def _joined(first: Float64s, second: Float64s) -> Float64s:
    distances, nearest = KDTree(first).query(second)
    here, there = nearest[distances.argmin()], distances.argmin()
    return np.vstack([first[: here + 1], second[there:], second[: there + 1], first[here:]])
