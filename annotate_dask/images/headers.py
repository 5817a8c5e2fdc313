"""Opening an image file: its format, size and orientation, before any pixel is decoded."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from pi_heif import register_heif_opener
from PIL import ExifTags, Image, UnidentifiedImageError

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.images.containers import png_chunks

MAX_PIXELS = 500_000_000
TOO_MANY_PIXELS = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
# Pillow knows many more, and starts other programs for some.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP", "AVIF", "HEIF")

register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
# Pillow's own limit is below real panoramas, and cannot be set for one call.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS)
# Its complaints about metadata name no file. What makes an image unusable is raised.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


@contextmanager
def open_image(data: bytes) -> Iterator[Image.Image]:
    """The first page or frame, not yet decoded. Any failure in the block is `UnreadableImage`."""
    if not data:
        raise UnreadableImage("the file is empty")
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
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


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, 1 to 8. Where it is missing or damaged, the image is upright."""
    try:
        # PNG's override of this method decodes the pixels.
        value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    except (SyntaxError, ValueError, OSError, struct.error):
        return 1
    return int(value) if value in range(1, 9) else 1
