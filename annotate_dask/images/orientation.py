"""The eight EXIF orientations. Each says how to rotate or mirror a stored picture to be upright."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

ORIENTATIONS = range(1, 9)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def oriented(image: Image.Image, orientation: int) -> Image.Image:
    """Return a stored picture as it is shown under `orientation`."""
    return image if orientation == 1 else image.transpose(_TO_UPRIGHT[orientation])


def oriented_size(size: tuple[int, int], orientation: int) -> tuple[int, int]:
    """Return the width and height with which a picture of this stored size is shown."""
    return (size[1], size[0]) if orientation >= 5 else size


def inverse_orientation(orientation: int) -> int:
    """Return the orientation that reverses this one."""
    return {6: 8, 8: 6}.get(orientation, orientation)


def combined(first: int, second: int) -> int:
    """Return the one orientation that has the effect of applying two in a row."""
    corners = Image.frombytes("L", (2, 2), b"abcd")
    result = oriented(oriented(corners, first), second)
    return next(one for one in ORIENTATIONS if oriented(corners, one) == result)


def oriented_points(
    points: ArrayLike, size: tuple[int, int], orientation: int
) -> NDArray[np.float64]:
    """Return where x, y pairs in a stored picture of this `size` are shown, as (n_points, 2)."""
    x, y = np.reshape(np.asarray(points, float), (-1, 2)).T
    x = size[0] - x if orientation in (2, 3, 7, 8) else x
    y = size[1] - y if orientation in (3, 4, 6, 7) else y
    return np.column_stack([y, x] if orientation >= 5 else [x, y])
