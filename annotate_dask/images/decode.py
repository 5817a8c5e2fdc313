"""Decoding the bytes of an image file into upright sRGB pixels."""

import io
import re
from dataclasses import dataclass
from itertools import islice

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, ImageSequence, ImageStat

from annotate_dask.errors import UnreadableImage
from annotate_dask.images import raw
from annotate_dask.images.colour import named_space, to_srgb
from annotate_dask.images.embedded_preview import matching_preview
from annotate_dask.images.float_tiff import fractions_of_white, to_bytes
from annotate_dask.images.headers import decoders_orientation, file_orientation, open_image
from annotate_dask.images.identity import orientation_showing
from annotate_dask.images.jpeg_end_marker import with_end_marker
from annotate_dask.images.orientation import combined, inverse_orientation, oriented, oriented_size
from annotate_dask.io.limits import require_memory

#: libjpeg's words for lost picture data. It also warns of harmless quirks, like a few spare bytes.
_JPEG_DAMAGE = re.compile(
    r"premature end|bad \w+ code|instead of RST|\d{4} extraneous bytes before marker 0xd", re.I
)
#: A frame is blank if its pixels have a lower standard deviation. The search for a better frame of
#: an animation ends after this many frames or pixels.
_BLANK, _MOST_FRAMES, _MOST_PIXELS = 3, 100, 10**8


@dataclass(frozen=True)
class Picture:
    """Upright sRGB pixels, (h, w, 3), and the size of the upright image before any scaling."""

    rgb: NDArray[np.uint8]
    width: int
    height: int


def decode(data: bytes, max_side: int | None = None, orientation: int | None = None) -> Picture:
    """Decode the first page or frame, scaled down until its long side is at most `max_side`.

    `orientation` is a sidecar's, 1 to 8, and replaces the file's own. Of an animation that
    starts blank, a later frame is taken. A small picture may come from a camera's embedded preview.
    Raises `UnreadableImage` if any of the picture is missing.
    """
    data, cameras_orientation = raw.preview(data) if raw.is_raw(data) else (data, None)
    with open_image(data) as image:
        orientation = orientation or cameras_orientation or file_orientation(image, data)
        orientation = combined(inverse_orientation(decoders_orientation(image, data)), orientation)
        space = named_space(image, data)
        if image.format not in ("JPEG", "MPO") or image.info.get("progressive"):
            pixel_bytes = 1 if image.mode in ("1", "L") else 4
            require_memory(pixel_bytes * image.width * image.height)
        if image.format in ("TIFF", "JXL"):  # Loading may change its size, mode or profile.
            image.load()
        elif image.format in ("GIF", "PNG", "WEBP", "AVIF"):
            _seek_past_fade_in(image)
        profile = image.info.get("icc_profile")
        width, height = image.size
        scale = min(1, max_side / max(width, height)) if max_side else 1
        size = max(1, round(width * scale)), max(1, round(height * scale))
        if image.format in ("JPEG", "MPO"):
            image = matching_preview(image, data, size) or _decode_jpeg(image, data, size)
        # Scaling comes first, to spare the other steps most of the pixels.
        image = _to_8_bits(image).resize(size, Image.Resampling.BICUBIC, reducing_gap=3)
        image = oriented(to_srgb(image, space or profile), orientation)
        return Picture(np.array(image), *oriented_size((width, height), orientation))


def decode_again(data: bytes, picture: str, max_side: int | None) -> Picture:
    """Decode a file whose picture had the id `picture` when scanned, oriented as it was then.

    Raises `UnreadableImage` if the file holds another picture now.
    """
    if (orientation := orientation_showing(data, picture)) is None:
        raise UnreadableImage("changed during the run")
    return decode(data, max_side, orientation)


def _seek_past_fade_in(image: Image.Image) -> None:
    """If an animation starts blank, move on to the early frame with the most contrast."""
    if not getattr(image, "is_animated", False):
        return
    most, contrasts = min(_MOST_FRAMES, _MOST_PIXELS // (image.width * image.height)), list[float]()
    for frame in islice(ImageSequence.Iterator(image), most):
        contrasts.append(max(ImageStat.Stat(frame.convert("RGBA")).stddev))
        if contrasts[0] >= _BLANK:
            break
    image.seek(int(np.argmax(contrasts or [0])))


def _decode_jpeg(image: Image.Image, data: bytes, size: tuple[int, int]) -> Image.Image:
    """Decode at 1/1 to 1/8 of the full size, and no smaller than `size`."""
    if closed := with_end_marker(data):
        image, data = Image.open(io.BytesIO(closed), formats=["JPEG"]), closed
    image.draft(None, size)
    space = {"L": "GRAY"}.get(image.mode, image.mode)
    try:
        # Pillow paints a broken scan grey and says nothing.
        pixels = simplejpeg.decode_jpeg(
            data, space, min_width=image.width, min_height=image.height, strict=True
        )
    except ValueError as error:
        if _JPEG_DAMAGE.search(str(error)):
            raise
        return image
    if image.mode == "CMYK":  # its inks need Pillow's reading of Adobe's conventions
        return image
    return Image.fromarray(pixels[..., 0] if image.mode == "L" else pixels)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Return the image with 8 bits a channel, no palette, and any transparency as alpha."""
    if image.mode.startswith("I;16"):
        return Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode in ("I", "F"):
        return Image.fromarray(to_bytes(fractions_of_white(np.asarray(image))))
    mode = "L" if image.mode in ("1", "L", "LA") else "CMYK" if image.mode == "CMYK" else "RGB"
    if image.has_transparency_data:
        mode += "A"
    return image if image.mode == mode else image.convert(mode)
