"""Opening an image file: its format, size and orientation, before any pixel is decoded."""

import io
import struct
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import pi_heif
from PIL import ExifTags, Image, PngImagePlugin, TiffImagePlugin, UnidentifiedImageError

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.images import heif
from annotate_dask.images.containers import png_chunks
from annotate_dask.images.float_tiff import DeepTiff
from annotate_dask.images.formats import PILLOW_FORMATS
from annotate_dask.images.jpeg_xl import JpegXlImage
from annotate_dask.images.orientation import ORIENTATIONS, oriented_size
from annotate_dask.io import limits

MAX_PIXELS, TOO_MANY_PIXELS = limits.PIXELS.most * 10**6, limits.PIXELS.refusal
_MAX_PNG_TEXT = 64 << 20
#: libavif's own limits, which cannot be raised through Pillow.
_MAX_AVIF_PIXELS, _MAX_AVIF_SIDE = 16384**2, 32768

pi_heif.register_heif_opener(
    thumbnails=False, depth_images=False, aux_images=False, decode_threads=1
)
# A panorama has more tiles than libheif's 1,000, and its limits can only be lifted together.
pi_heif.options.DISABLE_SECURITY_LIMITS = True
# An editor's history outgrows the megabyte that Pillow unpacks.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, _MAX_PNG_TEXT)
# Pillow's own limit is below real panoramas, and cannot be set for one call.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Pillow's warnings about metadata name no file, and whatever makes an image unusable is raised.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


@contextmanager
def open_image(data: bytes) -> Iterator[Image.Image]:
    """Open an image file's first page or frame, without decoding its pixels.

    Any failure, also within the ``with`` block, is raised as `UnreadableImage`.
    """
    if not data:
        raise UnreadableImage("the file is empty")
    try:
        with _open(data) as image:
            if image.width * image.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            if image.format == "PNG":  # Pillow finds EXIF that follows the pixels only by decoding
                image.info.update(("exif", bytes(c)) for n, c in png_chunks(data) if n == b"eXIf")
            yield image
    except InputError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableImage(TOO_MANY_PIXELS) from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("not an image in a known format, or its header is damaged") from error
    except MemoryError as error:
        raise UnreadableImage("too large for the memory that is free") from error
    except Exception as error:  # each decoder has exceptions of its own
        raise UnreadableImage(f"truncated or damaged ({' '.join(str(error).split())})") from error


def file_orientation(image: Image.Image, data: bytes) -> int:
    """Return the EXIF orientation, 1 to 8, that the file itself states.

    A HEIC or AVIF file has boxes that rotate or mirror its image. Its EXIF or XMP counts only
    without those. In JPEG XL, only the header counts.
    """
    if isinstance(image, JpegXlImage):
        return image.header.orientation
    if image.format not in heif.FORMATS:
        return exif_orientation(image)
    file, as_stored = heif.Heif(data), Image.Image()
    # A picture's id depends on this, so what counts must never change: only the metadata that is
    # linked to the image, and no XMP that is compressed.
    for item in file.metadata_items():
        if item.is_linked:
            as_stored.info.setdefault("exif" if item.is_exif else "xmp", item.stored)
    return file.orientation() or exif_orientation(as_stored)


def exif_orientation(image: Image.Image) -> int:
    """Return the orientation that Pillow reports, or 1 where it is missing or damaged."""
    try:
        # PNG's override of this method decodes the pixels.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, OSError, struct.error):
        return 1
    return int(value) if value in ORIENTATIONS else 1


def decoders_orientation(image: Image.Image, data: bytes) -> int:
    """Return the orientation that the decoder applies by itself when it loads the image."""
    if image.format == "HEIF":
        return heif.Heif(data).orientation() or 1
    return exif_orientation(image) if type(image) is TiffImagePlugin.TiffImageFile else 1


def stored_size(image: Image.Image, data: bytes) -> tuple[int, int]:
    """Return the width and height before any orientation is applied."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return image.tag_v2[ExifTags.Base.ImageWidth], image.tag_v2[ExifTags.Base.ImageLength]
    return oriented_size(image.size, decoders_orientation(image, data))


def _open(data: bytes) -> Image.Image:
    if data.startswith(b"\x89PNG"):
        data = _without_excess_text(data)
    elif data[4:8] == b"ftyp":
        _check_sizes(data)
    try:
        return Image.open(io.BytesIO(data), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        with suppress(SyntaxError):
            if data.startswith(tuple(TiffImagePlugin.PREFIXES)):
                return DeepTiff(io.BytesIO(data))
        raise


def _check_sizes(data: bytes) -> None:
    """Refuse a HEIC or AVIF file if its image or any tile is too large.

    libheif's own limits are turned off, and libavif would report a large file as damaged.
    """
    for width, height in heif.Heif(data).sizes():
        if width * height > MAX_PIXELS:
            raise UnreadableImage(TOO_MANY_PIXELS)
        is_large = width * height > _MAX_AVIF_PIXELS or max(width, height) > _MAX_AVIF_SIDE
        if is_large and data[8:12] in (b"avif", b"avis"):
            raise UnreadableImage("over AVIF's limit of 268 megapixels, or 32,768 pixels a side")


def _without_excess_text(png: bytes) -> bytes:
    """Return a PNG file without the text past our limit, for which Pillow would refuse it."""
    room, start, kept, copied = _MAX_PNG_TEXT, 8, [], 0
    for name, content in png_chunks(png):
        end = start + len(content) + 12
        if (size := _text_size(name, content, room)) > room:
            kept.append(png[copied:start])
            copied = end
        else:
            room -= size
        start = end
    return b"".join([*kept, png[copied:]]) if kept else png


def _text_size(name: bytes, content: memoryview, limit: int) -> int:
    """Return the size of a PNG chunk's text, decompressing no more than just past `limit` bytes."""
    if name not in (b"tEXt", b"zTXt", b"iTXt"):
        return 0
    text = bytes(content).partition(b"\0")[2]
    if name == b"zTXt":
        packed = text[1:]
    elif name == b"iTXt" and text[:1] == b"\1":
        packed = text[2:].split(b"\0", 2)[-1]
    else:
        return len(text)
    try:
        return len(zlib.decompressobj().decompress(packed, limit + 1))
    except zlib.error:
        return 0
