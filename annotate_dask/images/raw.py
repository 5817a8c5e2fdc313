"""Recognising camera RAW files, and extracting the preview that stands for their picture."""

import io
import struct

from PIL import Image
from PIL.ExifTags import Base as Tag

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import RAW_SIGNATURES
from annotate_dask.images.headers import MAX_PIXELS, TOO_MANY_PIXELS

#: The values of TIFF's tag PhotometricInterpretation that mean undeveloped sensor data.
_SENSOR_DATA = (32803, 34892)
#: The EXIF orientation for each of LibRaw's flips.
_ORIENTATIONS = (1, 2, 4, 3, 5, 8, 6, 7)


def is_raw(data: bytes) -> bool:
    """Return whether a file's content is in a camera's RAW format.

    Most such formats are TIFF files whose first page is sensor data or only a thumbnail.
    """
    if RAW_SIGNATURES.match(data):
        return True
    if not data.startswith((b"II*\0", b"MM\0*")):
        return False
    tags = Image.Exif()
    try:
        tags.load(data)
        is_thumbnail = tags.get(Tag.NewSubfileType) == 1 or Tag.ImageWidth not in tags
        return (
            Tag.DNGVersion in tags
            or tags.get(Tag.PhotometricInterpretation) in _SENSOR_DATA
            or (is_thumbnail and Tag.SubIFDs in tags and Tag.Make in tags)
        )
    except (SyntaxError, ValueError, OSError, struct.error):
        return False


def preview(data: bytes) -> tuple[bytes, int]:
    """Return a RAW file's largest preview as an image file, and the EXIF orientation to show it in.

    If the file has no preview, its sensor data is developed at half size.
    """
    try:
        import rawpy
    except ImportError:
        raise UnreadableImage("camera RAW needs the `raw` extra: pip install rawpy") from None
    try:
        with rawpy.RawPy() as file:
            file.open_buffer(io.BytesIO(data))
            try:
                picture = file.extract_thumb().data
            except (rawpy.LibRawNoThumbnailError, rawpy.LibRawUnsupportedThumbnailError):
                picture = None
            sizes = file.sizes
            if picture is None:  # Some phones leave it out.
                if sizes.raw_width * sizes.raw_height > MAX_PIXELS:
                    raise UnreadableImage(TOO_MANY_PIXELS)
                picture = file.postprocess(half_size=True, use_camera_wb=True, user_flip=0)
    except rawpy.LibRawError as error:
        raise UnreadableImage("a RAW file that is damaged, or from an unknown camera") from error
    if not isinstance(picture, bytes):
        Image.fromarray(picture.squeeze()).save(bitmap := io.BytesIO(), "BMP")
        picture = bitmap.getvalue()
    return picture, _ORIENTATIONS[sizes.flip % 8]
