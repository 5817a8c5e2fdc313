"""The screen-sized preview that many cameras append to a JPEG file, and whether it can be trusted.

Decoding a JPEG at a small size still has to read all of its Huffman codes, so a preview is many
times quicker. Only previews in the Multi-Picture Format (CIPA DC-007) are used. Editors often keep
an old thumbnail within the EXIF data, but one that encodes the picture anew either drops a preview
of this kind or leaves its index pointing at nothing.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from annotate_dask.images.containers import jpeg_spans

#: A picture that is wanted larger than this is for people to look at, and comes from the original.
LONGEST_SIDE = 640
#: The largest share of the original's width that a preview has. Half a stereo pair has more.
_LARGEST_SHARE = 0.5
#: By what share the proportions may differ. 1616 × 1080 is a usual preview of 3 : 2.
_PROPORTION_TOLERANCE = 0.01
#: The shares of the original's height that are decoded to check a preview. The larger is only
#: tried if the smaller is too plain to tell, such as a clear sky.
_CHECKED_SHARES = (1 / 32, 1 / 6)
#: The check compares the mean colours of square cells, with this many cells to a row.
_CELLS_PER_ROW = 64
#: The largest mean difference of the cells, and that of any one cell, in levels of 255.
_MEAN_TOLERANCE, _CELL_TOLERANCE = 2.0, 24.0
#: A strip tells pictures apart if the mirrored preview differs from it by this many times as much.
_CLEAR_RATIO = 3
_INDEX_TAG = 0xB002
_FRAME_MARKERS = (b"\xc0", b"\xc1", b"\xc2")


def matching_preview(image: Image.Image, data: bytes, size: tuple[int, int]) -> Image.Image | None:
    """Decode a JPEG file's preview, if one has at least this `size` and shows the same picture.

    `image` is the opened file. The result is turned as the file's pixels are stored, and is in the
    file's colour space.
    """
    if image.format != "MPO" or image.mode != "RGB" or max(size) > LONGEST_SIDE:
        return None
    # Whatever is wrong with a preview or its index, the original can still be decoded.
    with suppress(ValueError, KeyError, TypeError, OSError, SyntaxError):
        if _says_it_was_edited(image):
            return None
        for jpeg in sorted(_further_images(image, data), key=len):
            height, width, _, _ = simplejpeg.decode_jpeg_header(jpeg)
            is_large_enough = width >= size[0] and height >= size[1]
            has_proportions = (
                abs(width * image.height / (height * image.width) - 1) <= _PROPORTION_TOLERANCE
            )
            if is_large_enough and has_proportions and width <= _LARGEST_SHARE * image.width:
                pixels = simplejpeg.decode_jpeg(jpeg, min_width=size[0], min_height=size[1])
                preview = Image.fromarray(pixels)
                return preview if _begins_alike(preview, data, image.height) else None
    return None


def _says_it_was_edited(image: Image.Image) -> bool:
    exif = image.getexif()
    changed, taken = (
        exif.get(Tag.DateTime),
        exif.get_ifd(ExifTags.IFD.Exif).get(Tag.DateTimeOriginal),
    )
    return bool(changed and taken and changed != taken)


def _further_images(image: Image.Image, data: bytes) -> Iterator[bytes]:
    """Yield the images after the first, from where the file's index says that they are."""
    origin = next(
        start + 6
        for marker, start, _ in jpeg_spans(data)
        if marker == b"\xe2" and data.startswith(b"MPF\0", start + 2)
    )
    for entry in getattr(image, "mpinfo")[_INDEX_TAG][1:]:  # noqa: B009
        start = origin + entry["DataOffset"]
        yield data[start : start + entry["Size"]]


def _begins_alike(preview: Image.Image, data: bytes, height: int) -> bool:
    """Tell whether a preview's top matches the original's, which is all that is quick to read.

    The match must be one that the preview would miss if it were mirrored, so it cannot come from
    two pictures that merely both begin blank.
    """
    for share in _CHECKED_SHARES:
        strip_height = 16 * max(1, round(share * height / 16))
        strip = _top_strip(data, strip_height, share)
        box = 0, 0, preview.width, preview.height * min(1, strip_height / height)
        found = _mean_colours(preview.resize(strip.size, Image.Resampling.BILINEAR, box))
        expected = _mean_colours(strip)
        difference, if_mirrored = np.abs(found - expected), np.abs(found[:, ::-1] - expected)
        if difference.mean() > _MEAN_TOLERANCE or difference.max() > _CELL_TOLERANCE:
            return False
        if if_mirrored.mean() > _CLEAR_RATIO * max(difference.mean(), 0.5):
            return True
    return False


def _top_strip(data: bytes, height: int, share: float) -> Image.Image:
    """Decode a JPEG's first `height` rows, which are about this `share` of all, at 1/8 size."""
    at = next(start + 3 for marker, start, _ in jpeg_spans(data) if marker in _FRAME_MARKERS)
    # libjpeg would read past all unused codes, so most of them are cut off.
    codes = memoryview(data)[at + 2 : at + round(2.5 * share * len(data))]
    shortened = b"".join([data[:at], height.to_bytes(2), codes, b"\xff\xd9"])
    pixels = simplejpeg.decode_jpeg(shortened, min_width=1, min_height=1, strict=False)
    return Image.fromarray(pixels)


def _mean_colours(strip: Image.Image) -> NDArray[np.float32]:
    cells = _CELLS_PER_ROW, max(1, round(_CELLS_PER_ROW * strip.height / strip.width))
    return np.asarray(strip.resize(cells, Image.Resampling.BILINEAR), np.float32)
