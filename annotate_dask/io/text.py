"""Turning the bytes of a table or a text file into text. The encoding is never guessed."""

import codecs

from annotate_dask.errors import InputError

#: The encoding that each byte-order mark declares. UTF-32 comes first, because its little-endian
#: mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32-LE",
    codecs.BOM_UTF32_BE: "UTF-32-BE",
    codecs.BOM_UTF16_LE: "UTF-16-LE",
    codecs.BOM_UTF16_BE: "UTF-16-BE",
    codecs.BOM_UTF8: "UTF-8",
}


def decode_text(data: bytes, encoding: str | None = None, *, has_setting: bool = True) -> str:
    """Decode `data` as its byte-order mark declares, or else in `encoding`, or else as UTF-8.

    Raises `InputError`, to which the caller adds the file's name. The message offers the setting
    `encoding` only for a kind of file that `has_setting`.
    """
    marked = next((name for bom, name in _BYTE_ORDER_MARKS.items() if data.startswith(bom)), None)
    try:
        return data.decode(marked or encoding or "utf-8").removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        if marked:
            reason = f"starts as {marked} text, but does not go on so: save it again as UTF-8"
        elif encoding:
            reason = f"cannot be read with encoding={encoding}: {error}"
        elif has_setting:
            reason = (
                "not UTF-8 text: save it as UTF-8, or name its encoding, "
                "such as --set encoding=cp1252 for Excel's plain CSV in Western languages"
            )
        else:
            reason = "not UTF-8 text: save it as UTF-8"
        raise InputError(reason) from error
