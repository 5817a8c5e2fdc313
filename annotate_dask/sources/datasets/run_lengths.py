"""Decoding the masks that COCO and Label Studio store as the lengths of runs of pixels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.images.headers import MAX_PIXELS, TOO_MANY_PIXELS

_DAMAGED = "a mask that is damaged, or not of its stated size"
_CHANNELS = 4


def coco_mask(runs: Sequence[int] | str, size: Sequence[float]) -> NDArray[np.bool_]:
    """Decode COCO's runs, which go down the columns, for a picture of this width and height."""
    from pycocotools import mask as coco_masks

    width, height = _checked(size)
    try:
        coded = {"size": [height, width], "counts": runs if isinstance(runs, str) else list(runs)}
        if not isinstance(runs, str):
            coded = coco_masks.frPyObjects(coded, height, width)
        mask = np.array(coco_masks.decode(coded), bool)
    except (ValueError, OverflowError):
        raise InputError(_DAMAGED) from None
    # Runs that end too early leave the other pixels undefined, and so do not encode back the same.
    if coco_masks.area(coded) != mask.sum() or not (
        isinstance(runs, str) or sum(runs) == mask.size
    ):
        raise InputError(_DAMAGED)
    return mask


def brush_mask(code: bytes, size: Sequence[float]) -> NDArray[np.bool_]:
    """Decode Label Studio's runs of RGBA values, for a picture of this width and height.

    The header has the number of values, their width in bits, and four widths for runs' lengths.
    Each run has a bit that says "repeat", two that choose a width, its length, and its values.
    """
    width, height = _checked(size)
    bits, at = (np.unpackbits(np.frombuffer(code, np.uint8)) + ord("0")).tobytes(), 0

    def read(n_bits: int) -> int:
        nonlocal at
        if (at := at + n_bits) > len(bits):
            raise InputError(_DAMAGED)
        return int(bits[at - n_bits : at], 2)

    n_values, value_bits = read(32), read(5) + 1
    if n_values != _CHANNELS * width * height:
        raise InputError(_DAMAGED)
    length_bits = [read(4) + 1 for _ in range(4)]
    values, lengths, n_read = list[int](), list[int](), 0
    while n_read < n_values:
        repeats, length = read(1), read(length_bits[read(2)]) + 1
        values += [read(value_bits) for _ in range(1 if repeats else length)]
        lengths += [length] if repeats else [1] * length
        n_read += length
    # Each pixel's last value is its opacity, so a run covers the pixels whose last value it has.
    n_pixels = np.diff(np.minimum(np.cumsum(lengths), n_values) // _CHANNELS, prepend=0)
    opacity = np.array(values) * (n_pixels > 0)
    return np.repeat(opacity > opacity.max() / 2, n_pixels).reshape(height, width)


def _checked(size: Sequence[float]) -> tuple[int, int]:
    if len(size) != 2 or min(size) < 1:
        raise InputError(_DAMAGED)
    if size[0] * size[1] > MAX_PIXELS:
        raise InputError(f"a mask {TOO_MANY_PIXELS}")
    return int(size[0]), int(size[1])
