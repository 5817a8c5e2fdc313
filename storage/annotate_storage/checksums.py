"""Checksums within JSON and Parquet files, which other programs can read all the same.

A file is written with `BLANK` as its last piece of text. The CRC-32 of all its bytes then takes the
place of the dashes.
"""

import zlib

_NAME = b"annotate-crc32:"
_DASHES = b"--------"
BLANK = (_NAME + _DASHES).decode()


def with_checksum(data: bytes) -> bytes:
    """Fill in the checksum of a file that was written with `BLANK`."""
    before, name, after = data.rpartition(_NAME)
    return before + name + b"%08x" % zlib.crc32(data) + after[len(_DASHES) :]


def is_intact(data: bytes) -> bool:
    """Whether a file matches its checksum. One that has no checksum passes."""
    before, name, after = data.rpartition(_NAME)
    return not name or with_checksum(before + name + _DASHES + after[len(_DASHES) :]) == data
