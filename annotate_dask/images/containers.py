"""The segments, chunks and boxes of image files, found without decoding or copying."""

import re
from collections.abc import Iterator

import numpy as np

#: The name and content of each part of a file.
Parts = Iterator[tuple[bytes, memoryview]]

# Within a scan, 0xFF may also precede a stuffed zero, a restart marker or more padding.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
START_OF_SCAN, END_OF_IMAGE = b"\xda", b"\xd9"
JPEG_METADATA = frozenset(bytes([marker]) for marker in [*range(0xE0, 0xF0), 0xFE])
_SEARCHED_AT_ONCE = 1 << 17
_GIF_IMAGE, _GIF_EXTENSION = b",", b"!"


def jpeg_segments(data: bytes) -> Parts:
    """Yield the marker and content of each segment of a JPEG file's first image.

    The content starts with its two bytes of length, and that of a scan includes the compressed
    data.
    """
    return ((name, memoryview(data)[start:end]) for name, start, end in jpeg_spans(data))


def jpeg_spans(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield each JPEG segment's marker, and the offsets at which its content starts and ends."""
    marker = _JPEG_MARKER.search(data)
    while marker and (name := marker[0][1:]) != END_OF_IMAGE:
        start = marker.end()
        end = start + int.from_bytes(data[start : start + 2])
        if name == START_OF_SCAN:
            marker = _marker_after_codes(data, end)
            end = marker.start() if marker else len(data)
        else:
            marker = _JPEG_MARKER.search(data, end)
        yield name, start, end


def _marker_after_codes(data: bytes, start: int) -> re.Match[bytes] | None:
    """Find the next JPEG marker, which may be megabytes away. NumPy skips those far faster."""
    for at in range(start, len(data), _SEARCHED_AT_ONCE):
        block = np.frombuffer(memoryview(data)[at : at + _SEARCHED_AT_ONCE + 1], np.uint8)
        # A marker is 0xFF and a byte from 0xC0 on, other than the restart markers.
        found = np.flatnonzero((block[:-1] == 0xFF) & (block[1:] >= 0xC0))
        if len(found := found[block[found + 1] & 0xF8 != 0xD0]):
            return _JPEG_MARKER.search(data, at + int(found[0]))
    return None


def png_chunks(data: bytes) -> Parts:
    """Yield the type and content of each chunk of a PNG file, before the closing one."""
    start = 8
    while start < len(data) and (name := data[start + 4 : start + 8]) != b"IEND":
        end = start + 8 + int.from_bytes(data[start : start + 4])
        yield name, memoryview(data)[start + 8 : end]
        start = end + 4  # a checksum


def webp_chunks(data: bytes) -> Parts:
    """Yield the type and content of each chunk of a WebP file."""
    start = 12
    while start < len(data):
        end = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        yield data[start : start + 4], memoryview(data)[start + 8 : end]
        start = end + end % 2


def gif_blocks(data: bytes) -> Parts:
    """Yield the name and content of each block of a GIF file.

    The header with its palette is named ``screen``, an image ``,``, and an extension ``!`` followed
    by its label.
    """
    start = 13 + _gif_palette_size(data[10:11])
    yield b"screen", memoryview(data)[6:start]
    while start < len(data) and (name := data[start : start + 1]) != b";":
        if name == _GIF_IMAGE:
            end = start + 11 + _gif_palette_size(data[start + 9 : start + 10])
        elif name == _GIF_EXTENSION:
            name, end = data[start : start + 2], start + 2
        else:  # a stray byte, which decoders pass over
            start += 1
            continue
        while end < len(data) and data[end]:
            end += data[end] + 1
        yield name, memoryview(data)[start:end]
        start = end + 1


def iso_boxes(data: memoryview) -> Parts:
    """Yield the type and content of each box at one level of a HEIC, AVIF or JPEG XL file."""
    while len(data) >= 8:
        size, header = int.from_bytes(data[:4]) or len(data), 8
        if size == 1:
            size, header = int.from_bytes(data[8:16]), 16
        if size < header:
            return
        yield bytes(data[4:8]), data[header:size]
        data = data[size:]


def _gif_palette_size(flags: bytes) -> int:
    bits = int.from_bytes(flags)
    return 6 << (bits & 7) if bits & 0x80 else 0
