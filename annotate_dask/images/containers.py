"""The named parts of JPEG, PNG and WebP files, found without decoding or copying them."""

import re
from collections.abc import Iterator

Parts = Iterator[tuple[bytes, memoryview]]

# Within a scan, 0xFF may also precede a stuffed zero, a restart marker or more padding.
_JPEG_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")
_START_OF_SCAN, _END_OF_IMAGE = b"\xda", b"\xd9"


def jpeg_segments(data: bytes) -> Parts:
    """Each marker of the first image, with its content. A scan includes its compressed data."""
    marker = _JPEG_MARKER.search(data)
    while marker and (name := marker[0][1:]) != _END_OF_IMAGE:
        start = marker.end()
        end = start + int.from_bytes(data[start : start + 2])
        marker = _JPEG_MARKER.search(data, end)
        if name == _START_OF_SCAN:
            end = marker.start() if marker else len(data)
        yield name, memoryview(data)[start:end]


def png_chunks(data: bytes) -> Parts:
    start = 8
    while start < len(data) and (name := data[start + 4 : start + 8]) != b"IEND":
        end = start + 8 + int.from_bytes(data[start : start + 4])
        yield name, memoryview(data)[start + 8 : end]
        start = end + 4  # a checksum


def webp_chunks(data: bytes) -> Parts:
    start = 12
    while start < len(data):
        end = start + 8 + int.from_bytes(data[start + 4 : start + 8], "little")
        yield data[start : start + 4], memoryview(data)[start + 8 : end]
        start = end + end % 2
