"""Checksums that are stored inside JSON and Parquet files, which other programs can still read.

A file is first serialised with the placeholder `BLANK` as its last piece of text. The CRC-32 of all
its bytes then replaces the placeholder's dashes.
"""

import zlib

_NAME = b"annotate-crc32:"
_DASHES = b"--------"
BLANK = (_NAME + _DASHES).decode()


def with_checksum(data: bytes) -> bytes:
    """Return a file's bytes with the checksum filled into its placeholder `BLANK`."""
    before, name, after = data.rpartition(_NAME)
    return before + name + b"%08x" % zlib.crc32(data) + after[len(_DASHES) :]


def is_intact(data: bytes) -> bool:
    """Tell whether a file's bytes match the checksum in them. A file without one passes."""
    before, name, after = data.rpartition(_NAME)
    return not name or with_checksum(before + name + _DASHES + after[len(_DASHES) :]) == data
