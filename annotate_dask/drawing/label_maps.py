"""Label maps: PNG files whose pixel values are the numbers of words, for other programs to read."""

import io
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from annotate_dask.drawing.colours import palette

#: The text by which a file says who wrote it. An editor that saves it again drops or replaces that.
_SOFTWARE = "Software", "annotate-dask"


def label_map_png(labels: NDArray[np.integer], vocabulary: Sequence[str]) -> bytes:
    """Encode (h, w) labels as a PNG file, where 0 is unlabelled and n is ``vocabulary[n - 1]``.

    Up to 255 words, the file is a palette image, which viewers show in the words' colours. With
    more words, it is 16-bit grey.
    """
    highest = min(len(vocabulary), 2**16 - 1)
    if labels.min() < 0 or labels.max() > highest:
        raise ValueError(f"labels must lie between 0 and {highest}")
    if len(vocabulary) <= 255:
        image = Image.fromarray(labels.astype(np.uint8, copy=False))
        # A full palette keeps the file at 8 bits a pixel.
        image.putpalette(palette(255).tobytes())
    else:
        image = Image.fromarray(labels.astype(np.uint16, copy=False))
    (text := PngImagePlugin.PngInfo()).add_text(*_SOFTWARE)
    image.save(file := io.BytesIO(), "PNG", pnginfo=text)
    return file.getvalue()


def is_our_label_map(image: Image.Image) -> bool:
    """Return whether an opened image is a label map as `label_map_png` wrote it."""
    return _SOFTWARE in image.info.items()
