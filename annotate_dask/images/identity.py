"""A picture's id: a hash of its image data, which stays when the file is renamed or retagged."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from annotate_dask.images import heif, jpeg_xl, raw
from annotate_dask.images.colour import named_space
from annotate_dask.images.containers import (
    JPEG_METADATA,
    gif_blocks,
    jpeg_segments,
    png_chunks,
    webp_chunks,
)
from annotate_dask.images.headers import (
    file_orientation,
    open_image,
    stored_size,
)
from annotate_dask.images.orientation import ORIENTATIONS, oriented_size
from annotate_dask.migrations.picture_ids import former_identities

_PNG_PICTURE = frozenset({b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"fdAT"})
_WEBP_PICTURE = frozenset({b"VP8 ", b"VP8L", b"ALPH", b"ANMF"})
#: The blocks that make a GIF's picture. The last is the extension that makes a colour transparent.
_GIF_PICTURE = frozenset({b"screen", b",", b"!\xf9"})
#: The tags that say how a TIFF's bytes become colours.
_TIFF_PICTURE = (
    *(Tag.BitsPerSample, Tag.Compression, Tag.PhotometricInterpretation, Tag.SampleFormat),
    *(Tag.PlanarConfiguration, Tag.Predictor, Tag.ColorMap, Tag.JPEGTables),
)


class Identity(NamedTuple):
    """All that goes into a picture's id, for one `orientation` in which it may be shown.

    `header` has the size, the orientation and the colour space, and `parts` the coded image data.
    """

    header: tuple[tuple[int, int], int, object]
    parts: list[bytes | memoryview]
    orientation: int

    def id(self) -> str:
        """Return the picture's id, as 32 hex digits."""
        digest = hashlib.sha256(repr(self.header).encode())
        for part in self.parts:
            digest.update(part)
        return digest.hexdigest()[:32]


def picture_id(data: bytes, orientation: int | None = None) -> str:
    """Return the id of an image file's picture, without decoding any pixel.

    The id is 32 hex digits of a hash of the image data, the orientation and the colour space.
    `orientation` is a sidecar's, 1 to 8, and replaces the file's own.
    """
    data, cameras_orientation = _picture_file(data)
    with open_image(data) as image:
        return _identities(image, data, cameras_orientation, orientation)[0].id()


def shows(data: bytes, picture: str) -> bool:
    """Return whether an image file holds the picture with the id `picture`.

    Any orientation counts, and so does an id that an older store has for the same file.
    """
    return orientation_showing(data, picture) is not None


def orientation_showing(data: bytes, picture: str) -> int | None:
    """Return the orientation in which an image file has the id `picture`, or None if in none."""
    return next((orientation for found, orientation in _ids(data) if found == picture), None)


def _ids(data: bytes) -> Iterator[tuple[str, int]]:
    """Yield each id that a file may have, with its orientation.

    The likeliest comes first, because each takes a pass over the data.
    """
    data, cameras_orientation = _picture_file(data)
    with open_image(data) as image:
        todays = _identities(image, data, cameras_orientation)
        former = former_identities(image, data, todays)
    candidates = [todays[0], *former[:1], *todays[1:], *former[1:]]
    for index, identity in enumerate(candidates):
        if identity not in candidates[:index]:
            yield identity.id(), identity.orientation


def _picture_file(data: bytes) -> tuple[bytes, int | None]:
    """Return a RAW file's preview and the camera's orientation, or any other file and None."""
    return raw.preview(data) if raw.is_raw(data) else (data, None)


def _identities(
    image: Image.Image, data: bytes, cameras_orientation: int | None, first: int | None = None
) -> list[Identity]:
    """Return the file's identity in each orientation, beginning with `first` or else its own."""
    own = cameras_orientation or file_orientation(image, data)
    orientations = dict.fromkeys([first or own, *ORIENTATIONS])
    sizes = dict.fromkeys(ORIENTATIONS, stored_size(image, data))
    if image.format == "TIFF":  # Stored ids hold the size that Pillow gives, which is upright.
        sizes = {o: oriented_size(size, o) for o, size in sizes.items()} | {own: image.size}
    parts = list(_image_data(image, data))
    profile = image.info.get("icc_profile") or b""
    space = named_space(image, data)
    colours = tuple(space) if space else profile
    return [Identity((sizes[o], o, colours), parts, o) for o in orientations]


def _image_data(image: Image.Image, data: bytes) -> Iterable[bytes | memoryview]:
    match image.format:
        case "JPEG" | "MPO":
            return (part for name, part in jpeg_segments(data) if name not in JPEG_METADATA)
        case "PNG":
            return (part for name, part in png_chunks(data) if name in _PNG_PICTURE)
        case "WEBP":
            return (part for name, part in webp_chunks(data) if name in _WEBP_PICTURE)
        case "GIF":
            return (part for name, part in gif_blocks(data) if name in _GIF_PICTURE)
        case "AVIF" | "HEIF":
            return heif.Heif(data).image_data()
        case jpeg_xl.FORMAT:
            return jpeg_xl.codestream(data)
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return _tiff_data(image.tag_v2, data)
    return [data]


def _tiff_data(
    tags: TiffImagePlugin.ImageFileDirectory_v2, data: bytes
) -> Iterator[bytes | memoryview]:
    yield repr([tags.get(tag) for tag in _TIFF_PICTURE]).encode()
    starts = tags.get(Tag.TileOffsets) or tags[Tag.StripOffsets]
    sizes = tags.get(Tag.TileByteCounts) or tags.get(Tag.StripByteCounts)
    if not sizes:  # some scanners leave them out
        starts, sizes = [0], [len(data)]
    for start, size in zip(starts, sizes, strict=False):
        yield memoryview(data)[start : start + size]
