"""Knowing an image by its picture, whatever its name and keywords."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from PIL import Image, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from annotate_dask.images import heif, raw
from annotate_dask.images.colour import named_space
from annotate_dask.images.containers import (
    JPEG_METADATA,
    gif_blocks,
    jpeg_segments,
    png_chunks,
    webp_chunks,
)
from annotate_dask.images.headers import (
    decoders_orientation,
    exif_orientation,
    file_orientation,
    open_image,
    stored_size,
)
from annotate_dask.images.orientation import ORIENTATIONS, combined, oriented_size

_PNG_PICTURE = frozenset({b"IHDR", b"PLTE", b"tRNS", b"IDAT"})
_WEBP_PICTURE = frozenset({b"VP8 ", b"VP8L", b"ALPH", b"ANMF"})
#: The last is the extension that makes a colour transparent.
_GIF_PICTURE = frozenset({b"screen", b",", b"!\xf9"})
#: The tags that say how a TIFF's bytes become colours.
_TIFF_PICTURE = (
    *(Tag.BitsPerSample, Tag.Compression, Tag.PhotometricInterpretation, Tag.SampleFormat),
    *(Tag.PlanarConfiguration, Tag.Predictor, Tag.ColorMap, Tag.JPEGTables),
)


class _Identity(NamedTuple):
    """All that an id is made from, and the `orientation` that the picture is seen under."""

    header: tuple[tuple[int, int], int, object]
    parts: list[bytes | memoryview]
    orientation: int

    def id(self) -> str:
        digest = hashlib.sha256(repr(self.header).encode())
        for part in self.parts:
            digest.update(part)
        return digest.hexdigest()[:32]


def picture_id(data: bytes, orientation: int | None = None) -> str:
    """32 hex digits from the image data, orientation and colour space. No pixel is decoded.

    `orientation` is a sidecar's, 1 to 8, and replaces the file's own.
    """
    return _identities(data, orientation)[0][0].id()


def shows(data: bytes, picture: str) -> bool:
    """Whether the file has this id under any orientation, or had it in release 0.1.0."""
    return orientation_showing(data, picture) is not None


def orientation_showing(data: bytes, picture: str) -> int | None:
    """The orientation under which the file `shows` this id, if there is one."""
    return next((orientation for found, orientation in _ids(data) if found == picture), None)


def _ids(data: bytes) -> Iterator[tuple[str, int]]:
    """The likeliest first, since each takes a pass over the file."""
    current, released = _identities(data)
    candidates = [current[0], *released[:1], *current[1:], *released[1:]]
    for index, identity in enumerate(candidates):
        if identity not in candidates[:index]:
            yield identity.id(), identity.orientation


def _identities(
    data: bytes, orientation: int | None = None
) -> tuple[list[_Identity], list[_Identity]]:
    """The file's identities under each orientation, and those of release 0.1.0. Its own come first.

    That release knew HEIC, AVIF and GIF by all their bytes, and ignored a named colour space.
    """
    data, cameras_orientation = raw.preview(data) if raw.is_raw(data) else (data, None)
    with open_image(data) as image:
        own = cameras_orientation or file_orientation(image, data)
        orientations = list(dict.fromkeys([orientation or own, *ORIENTATIONS]))
        sizes = dict.fromkeys(ORIENTATIONS, stored_size(image, data))
        if image.format == "TIFF":  # Stored ids hold the size that Pillow gives, which is upright.
            sizes = {t: oriented_size(size, t) for t, size in sizes.items()} | {own: image.size}
        parts = list(_image_data(image, data))
        profile = image.info.get("icc_profile") or b""
        space = named_space(image, data)
        colours = tuple(space) if space else profile
        current = [_Identity((sizes[t], t, colours), parts, t) for t in orientations]
        if image.format not in (*heif.FORMATS, "GIF"):
            return current, [_Identity((sizes[t], t, profile), parts, t) for t in orientations]
        reported = exif_orientation(image)
        seen = combined(decoders_orientation(image, data), reported)
        return current, [_Identity((image.size, reported, profile), [data], seen)]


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
