"""Copying a JPEG or PNG file without its metadata, and without compressing its pixels again.

Only the parts that are known to make up the picture are copied. All else stays behind, wherever a
camera or a program has put it: EXIF, XMP, IPTC, comments, thumbnails, further pictures, and
whatever follows the end of the image, such as a motion photo's video.
"""

import struct
import zlib

from PIL import ExifTags, Image

from annotate_dask.images.colour import Space, named_space
from annotate_dask.images.containers import jpeg_segments, png_chunks
from annotate_dask.images.headers import open_image
from annotate_dask.images.jpeg_end_marker import with_end_marker

#: The markers of frames, coding tables, scans, the number of lines and the restart interval.
_JPEG_PICTURE = frozenset({*range(0xC0, 0xD0), *range(0xDA, 0xDE)}) - {0xC8}
_APP0, _APP1, _APP2, _APP14 = 0xE0, 0xE1, 0xE2, 0xEE
#: A JFIF header that says version 1.1, square pixels and no thumbnail.
_PLAIN_JFIF = b"JFIF\0\1\1\0\0\1\0\1\0\0"
_ADOBE_HEADER_BYTES = 12
_PROFILE_BYTES_PER_SEGMENT = 65_519
_PNG_PICTURE = frozenset({b"IHDR", b"tRNS", b"IDAT"})
_PNG_COLOURS = frozenset({b"gAMA", b"cHRM", b"sRGB", b"cICP", b"sBIT", b"mDCV", b"cLLI"})
_EXIF_UNCALIBRATED = 0xFFFF

_ICC_HEADER_BYTES = 128
#: The tags of an ICC profile that define its colours.
_ICC_COLOURS = frozenset(
    {b"wtpt", b"bkpt", b"chad", b"chrm", b"lumi", b"cicp", b"gamt"}
    | {b"rXYZ", b"gXYZ", b"bXYZ", b"rTRC", b"gTRC", b"bTRC", b"kTRC"}
    | {b"%s%d" % (table, n) for table in (b"A2B", b"B2A", b"D2B", b"B2D") for n in range(4)}
)
#: The other tags of published profiles, such as sRGB, Adobe RGB and Display P3.
_ICC_USUAL = frozenset({b"desc", b"cprt", b"dmnd", b"dmdd", b"vued", b"view", b"meas", b"tech"})


def without_metadata(data: bytes) -> tuple[str, bytes] | None:
    """Return the suffix and content of a copy of an image with only its pixels and colour space.

    The copy has no orientation either. Returns None unless the file is a JPEG or a PNG of RGB or
    grey pixels, which every reader of datasets understands.
    """
    if not data.startswith((b"\xff\xd8", b"\x89PNG")):
        return None
    with open_image(data) as image:
        if image.mode not in ("RGB", "L"):
            return None
        profile = _anonymous_profile(image.info.get("icc_profile") or b"")
        is_adobe_rgb = named_space(image, data) == Space("Adobe RGB", "Adobe RGB")
        exif = _adobe_rgb_exif() if is_adobe_rgb else b""
        if image.format == "PNG":
            return ".png", _stripped_png(data, profile, exif)
        return ".jpg", _stripped_jpeg(with_end_marker(data) or data, profile, exif)


def _stripped_jpeg(data: bytes, profile: bytes, exif: bytes) -> bytes:
    # JFIF's and Adobe's segments tell a decoder whether the components are RGB or YCbCr.
    headers: dict[int, bytes] = {_APP1: exif} if exif else {}
    picture: list[bytes | memoryview] = []
    for (marker,), segment in jpeg_segments(data):
        if marker in _JPEG_PICTURE:
            picture += [bytes([0xFF, marker]), segment]
        elif marker == _APP0 and segment[2:7] == b"JFIF\0":
            headers[marker] = _PLAIN_JFIF
        elif marker == _APP14 and segment[2:7] == b"Adobe":
            headers[marker] = bytes(segment[2 : 2 + _ADOBE_HEADER_BYTES])
    segments = [_jpeg_segment(marker, content) for marker, content in sorted(headers.items())]
    starts = range(0, len(profile), _PROFILE_BYTES_PER_SEGMENT)
    for number, start in enumerate(starts, start=1):
        part = profile[start : start + _PROFILE_BYTES_PER_SEGMENT]
        segments.append(_jpeg_segment(_APP2, b"ICC_PROFILE\0%c%c%s" % (number, len(starts), part)))
    return b"".join([b"\xff\xd8", *segments, *picture, b"\xff\xd9"])


def _jpeg_segment(marker: int, content: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(content) + 2) + content


def _stripped_png(data: bytes, profile: bytes, exif: bytes) -> bytes:
    kept = _PNG_PICTURE | _PNG_COLOURS
    header, *others = ((name, bytes(chunk)) for name, chunk in png_chunks(data) if name in kept)
    chunks = [header]
    if profile:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)))
    if exif:
        chunks.append((b"eXIf", exif.removeprefix(b"Exif\0\0")))
    chunks += [*others, (b"IEND", b"")]
    return data[:8] + b"".join(_png_chunk(name, content) for name, content in chunks)


def _png_chunk(name: bytes, content: bytes) -> bytes:
    return len(content).to_bytes(4) + name + content + zlib.crc32(name + content).to_bytes(4)


def _adobe_rgb_exif() -> bytes:
    """Return EXIF that says only that the picture is in Adobe RGB, as cameras say it."""
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {
        ExifTags.Base.ColorSpace: _EXIF_UNCALIBRATED,
        ExifTags.IFD.Interop: {ExifTags.Interop.InteropIndex: "R03"},
    }
    return exif.tobytes()


def _anonymous_profile(profile: bytes) -> bytes:
    """Return an ICC profile without what could identify a person, or nothing if it is damaged.

    A published profile stays as it is. One that was measured for a screen, as in a screenshot, has
    further tags with the serial number and often the owner's name. Of such a profile, only the
    colours are kept.
    """
    try:
        (n_tags,) = struct.unpack_from(">I", profile, _ICC_HEADER_BYTES)
        table = profile[_ICC_HEADER_BYTES + 4 :][: 12 * n_tags]
        entries = struct.iter_unpack(">4sII", table)
        tags = {name: profile[start : start + size] for name, start, size in entries}
    except struct.error:
        return b""
    if tags.keys() <= _ICC_COLOURS | _ICC_USUAL:
        return profile
    tags = {name: content for name, content in tags.items() if name in _ICC_COLOURS}
    tags[b"desc"] = _icc_description("Colour profile", version=profile[8])
    start = _ICC_HEADER_BYTES + 4 + 12 * len(tags)
    table, contents = len(tags).to_bytes(4), b""
    for name, content in tags.items():
        table += struct.pack(">4sII", name, start + len(contents), len(content))
        contents += content + bytes(-len(content) % 4)
    header = bytearray(_ICC_HEADER_BYTES)
    header[:4] = (start + len(contents)).to_bytes(4)
    # The version and the colour spaces, the signature, and the intent with the illuminant.
    for field in (slice(8, 24), slice(36, 40), slice(64, 80)):
        header[field] = profile[field]
    return bytes(header) + table + contents


def _icc_description(text: str, version: int) -> bytes:
    """Return the content of the tag `desc`, which every ICC profile must have."""
    if version < 4:  # The ASCII text is followed by empty Unicode and Macintosh texts.
        return struct.pack(">4s4xI", b"desc", len(text) + 1) + text.encode() + bytes(79)
    wide = text.encode("utf-16-be")
    return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(wide), 28) + wide
