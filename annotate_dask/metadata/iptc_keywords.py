"""Reading the keywords in IPTC and in Windows' EXIF field, which both came before XMP.

Programs often repeat the XMP's keywords there, cut short or garbled. Such repeats are left out.
"""

from collections.abc import Iterable
from contextlib import suppress

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import limits
from annotate_dask.keywords import OUR_BRANCH, normalise
from annotate_dask.metadata.embedded import Embedded
from annotate_dask.metadata.keyword_fields import split_joined
from annotate_dask.metadata.undeclared_text import WESTERN, decode_undeclared

#: The length at which programs cut an IPTC keyword short.
_IPTC_BYTES = 64
#: The encodings in which programs have written IPTC without declaring it, by the system's language.
_CODE_PAGES = (
    *("utf-8", "cp1250", "cp1251", WESTERN, "cp1253", "cp1254", "cp1255", "cp1256", "cp1257"),
    *("cp1258", "cp874", "cp932", "cp936", "cp949", "cp950", "koi8-r", "mac-roman"),
)


def iptc_repeats(items: Iterable[bytes], keywords: Iterable[str]) -> list[bytes]:
    """Return the IPTC `items` that are copies of `keywords`, perhaps cut short or garbled."""
    forms = {
        keyword.encode(page, "replace")[:_IPTC_BYTES].lower()
        for keyword in keywords
        for page in (_CODE_PAGES if not keyword.isascii() else _CODE_PAGES[:1])
    }
    return [item for item in items if item.strip(b"\0 ").lower() in forms]


def iptc_and_windows_keywords(
    embedded: Embedded, known: Iterable[str], separator: str | None, encoding: str | None
) -> list[str]:
    """Return the keywords in IPTC and in Windows' field that are not `known` from the XMP.

    Raises `UnreadableImage` if the encoding of an IPTC keyword is in doubt, or over a limit.
    """
    for items in (embedded.iptc, embedded.windows.split(";")):
        limits.check_keywords(items)
    known = [*known, OUR_BRANCH]
    keys, repeats = set(map(normalise, known)), set(iptc_repeats(embedded.iptc, known))
    lists = [[text] for text in embedded.windows.split(";")]
    for item in embedded.iptc:
        if item not in repeats and not _is_joined_repeat(item, known):
            text = _decoded(item.strip(b"\0"), "utf-8" if embedded.iptc_is_utf8 else encoding)
            parts = [text] if normalise(text) in keys else split_joined(text, separator)
            # The last of several is cut short where the field is full.
            lists.append(parts[:-1] if len(item) == _IPTC_BYTES and len(parts) > 1 else parts)
    return [keyword for parts in lists for keyword in parts if normalise(keyword) not in keys]


def _is_joined_repeat(item: bytes, known: list[str]) -> bool:
    """Return whether an IPTC item is just several `known` keywords joined into one text."""
    parts = item.replace(b";", b",").split(b",")
    whole = parts[:-1] if len(item) == _IPTC_BYTES else parts
    return len(parts) > 1 and iptc_repeats(whole, known) == whole


def _decoded(item: bytes, encoding: str | None) -> str:
    """Decode a keyword, or refuse it: a garbled keyword would be learned as a word."""
    may_end_within_a_letter = encoding == "utf-8" and len(item) == _IPTC_BYTES
    with suppress(UnicodeDecodeError):
        text = decode_undeclared(item, encoding, "ignore" if may_end_within_a_letter else "strict")
        if encoding or text.encode() == item or _looks_western(text):
            return text
    raise UnreadableImage(
        f"its IPTC keywords are not in {encoding or 'UTF-8 or a Western encoding'}: "
        "name theirs, as in --set encoding=cp1251"
    )


def _looks_western(text: str) -> bool:
    """Return whether text that was decoded as cp1252 is plausible in a Western language.

    No word of such a language consists almost wholly of accented letters.
    """
    letters = list(filter(str.isalpha, text))
    return len(letters) < 2 or 4 * sum(map(str.isascii, letters)) > len(letters)
