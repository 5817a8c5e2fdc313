"""Reading the masks in which people have labelled each pixel."""

import numpy as np
from numpy.typing import NDArray

from annotate_dask.drawing.label_maps import is_our_label_map
from annotate_dask.errors import InputError
from annotate_dask.images.headers import open_image
from annotate_dask.images.image_files import read_image_file
from annotate_dask.io.files import naming, read_bytes
from annotate_dask.io.limits import CLASS_LIST
from annotate_dask.io.text import decode_text

#: The class that stands for no word, unless a word has this name.
BACKGROUND = "background"


def read_classes(url: str) -> list[str]:
    """Read a ``classes.txt``, whose line n names the value n of a mask."""
    with naming(url):
        text = decode_text(read_bytes(url, CLASS_LIST), has_setting=False)
        classes = [line.strip() for line in text.rstrip().splitlines()]
        if not classes:
            raise InputError("names no classes")
        if "" in classes:
            raise InputError(f"line {classes.index('') + 1} is blank: line n names mask value n")
    return classes


def read_mask(
    url: str, *, size: tuple[int, ...], n_classes: int, as_labels: bool = False
) -> NDArray[np.uint16]:
    """Read the mask of an upright image of `size` (width, height).

    Returns class numbers of shape (height, width), where 0 means unlabelled. A mask that is read
    `as_labels` to learn from must not be one that a model of ours has made.
    """
    with naming(url), open_image(read_image_file(url)) as image:
        if as_labels and is_our_label_map(image):
            raise InputError("a model made this mask, so it is not learned from: blank its cell")
        if image.size != tuple(size):
            raise InputError(
                f"the mask is {image.width}×{image.height} and its image {size[0]}×{size[1]}"
            )
        mask = np.array(image.convert("RGB") if len(image.getbands()) > 1 else image)
        if mask.ndim == 3:
            if (mask != mask[..., :1]).any():
                raise InputError("the mask holds colours: save class numbers, as grey or a palette")
            mask = mask[..., 0]
        unknown = mask[~np.isin(mask, np.arange(n_classes + 1))]
        if unknown.size:
            raise InputError(f"the mask has the value {unknown[0]}, with only {n_classes} classes")
    return mask.astype(np.uint16)
