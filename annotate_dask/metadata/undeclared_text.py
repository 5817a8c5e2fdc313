"""Decoding IPTC and EXIF text, which in most files does not declare its encoding.

Such text is taken as UTF-8 if it is valid as that. Otherwise it is in the code page of the system
that wrote it, which is taken to be Windows' Western one unless the user has named another.
"""

from contextlib import suppress

WESTERN = "cp1252"


def decode_undeclared(data: bytes, encoding: str | None, errors: str = "strict") -> str:
    """Decode `data` as UTF-8, or else in `encoding` with `errors` as for `bytes.decode`."""
    with suppress(UnicodeDecodeError):
        return data.decode()
    return data.decode(encoding or WESTERN, errors)
