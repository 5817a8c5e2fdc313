"""JPEG files that hold every pixel but lack the end marker, as some phones' panoramas do."""

import re

import simplejpeg

from annotate_dask.images.containers import END_OF_IMAGE, JPEG_METADATA, START_OF_SCAN, jpeg_spans

_START, _END = b"\xff\xd8", b"\xff" + END_OF_IMAGE
#: The markers of frames with Huffman codes. Only these can be checked, since arithmetic codes
#: decode to the last pixel wherever they are cut.
_SEQUENTIAL, _PROGRESSIVE = (b"\xc0", b"\xc1"), b"\xc2"
#: How the header of a complete scan ends: coefficients 0 to 63, and no bits left out.
_FULL_SCAN = bytes([0, 63, 0])
#: Any marker at which libjpeg ends a scan.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker")
#: The runs of zeros that a broken copy leaves at a file's end and within it. Zeros are valid codes,
#: so the decoder does not notice them.
_ZEROED_END, _ZEROED_BLOCK = bytes(12), bytes(4096)


def with_end_marker(data: bytes) -> bytes | None:
    """Repair a JPEG file that lacks its end marker, by closing it after its last pixel.

    Returns None if the file has the marker already, or if some of its pixels may be missing.
    """
    frame, pieces = b"", [_START]
    missing: set[tuple[int, int]] = set()
    for name, start, end in jpeg_spans(data):
        header_end = start + int.from_bytes(data[start : start + 2])
        header = data[start:header_end]
        if name in (*_SEQUENTIAL, _PROGRESSIVE):
            frame, missing = name, {(part, k) for part in header[8::3] for k in range(64)}
        if name == START_OF_SCAN:
            if frame in _SEQUENTIAL:  # Some phones write zeros, which libjpeg would warn of first.
                header = header[:-3] + _FULL_SCAN
            missing -= _finished_by(header)
            if frame and not missing:
                if data.startswith(_END, end):
                    return None
                marker = _MARKER.search(data, header_end)
                codes = data[header_end : marker.start() if marker else None].rstrip(b"\xff")
                used = _codes_used(b"".join([*pieces, b"\xff", name, header]), codes)
                return data[:start] + header + used + _END if used else None
        if name not in JPEG_METADATA:
            pieces += [b"\xff", name, header, data[header_end:end]]
    return None


def _finished_by(scan_header: bytes) -> set[tuple[int, int]]:
    """Return the pairs of component and coefficient whose last bit a scan supplies."""
    first, last, bits = scan_header[-3:].rjust(3, b"\xff")
    components = () if bits % 16 else scan_header[3:-3:2]
    return {(part, k) for part in components for k in range(first, last + 1)}


def _codes_used(head: bytes, codes: bytes) -> bytes | None:
    """Return a JPEG's final compressed data without trailing bytes, or None if it may be cut off.

    `codes` is the data of the last scan, and `head` is all of the file before it.
    """
    try:
        simplejpeg.decode_jpeg(head + codes + _END, "GRAY", min_width=1, min_height=1, strict=True)
    except ValueError as error:
        if not (spare := _SPARE_BYTES.search(str(error))):
            return None
        # libjpeg reads up to 8 bytes ahead, so that many of the trailer may stay.
        codes = codes[: -int(spare[1])]
        if codes.endswith(_ZEROED_END) or _ZEROED_BLOCK in codes:
            return None
    return codes
