"""Reading an image file whole, unless it is larger than any image of its format could be."""

import re

from annotate_dask.images.formats import RAW_SIGNATURES
from annotate_dask.io import files, limits

#: How the files start whose pixels may be stored without compression: TIFF, PNG and BMP.
_PLAIN = re.compile(rb"II[*+]\0|MM\0[*+]|\x89PNG|BM")
#: How JPEG, WebP, GIF, HEIC, AVIF and JPEG XL files start.
_COMPRESSED = re.compile(rb"\xff\xd8\xff|RIFF|GIF8|.{4}ftyp|\xff\n|.{4}JXL ", re.DOTALL)


def read_image_file(url: str) -> bytes:
    """Return an image file's bytes. Raises `UnreadableImage`, also if the file is too large."""
    size, limit = files.file_size(url), limits.UNKNOWN_IMAGE
    if size > limit.most:
        with files.open_file(url) as file:
            start = file.part(0, 16)
        if _PLAIN.match(start):
            limit = limits.IMAGE
        elif _COMPRESSED.match(start) or RAW_SIGNATURES.match(start):
            limit = limits.COMPRESSED_IMAGE
    return files.read_bytes(url, limit, size)
