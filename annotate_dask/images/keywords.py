"""When two spellings are one keyword."""

import unicodedata
from collections.abc import Iterable

# Soft hyphen, zero-width space, word joiner and byte-order mark: they come with pasted text.
_INVISIBLE = dict.fromkeys([0x00AD, 0x200B, 0x2060, 0xFEFF])


def normalise(keyword: str) -> str:
    """The key under which case, Unicode form and white space do not split a word."""
    folded = unicodedata.normalize("NFKC", keyword.translate(_INVISIBLE)).casefold()
    # Folding can decompose a letter again.
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def distinct(keywords: Iterable[str]) -> tuple[str, ...]:
    """Each keyword once, in its first spelling, without blanks."""
    spellings: dict[str, str] = {}
    for keyword in keywords:
        spellings.setdefault(normalise(keyword), keyword.strip())
    return tuple(spelling for key, spelling in spellings.items() if key)
