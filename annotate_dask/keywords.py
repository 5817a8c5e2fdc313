"""When two spellings are one keyword, and how a keyword names its parents."""

import unicodedata
from collections.abc import Iterable
from functools import lru_cache

LEVEL_MARK = "|"
MAX_LEVELS = 32
#: The parent of all that we suggest. Unlike a field of our own, it survives every photo program.
OUR_BRANCH = "annotate-dask"
_PROGRAMS_BRANCHES = frozenset({OUR_BRANCH, "darktable", "_digikam_internal_tags_"})
# Soft hyphen, zero-width space, word joiner and byte-order mark: they come with pasted text.
_INVISIBLE = dict.fromkeys([0x00AD, 0x200B, 0x2060, 0xFEFF])
#: darktable and Lightroom split a keyword at these signs, so our suggestions have lookalikes.
LOOKALIKES = {",": "\N{SINGLE LOW-9 QUOTATION MARK}", ";": "\N{GREEK QUESTION MARK}"}
_FOLDED = _INVISIBLE | {ord(lookalike): sign for sign, lookalike in LOOKALIKES.items()}


@lru_cache(maxsize=1 << 16)
def normalise(keyword: str) -> str:
    """The key under which case, Unicode form and white space do not split a word."""
    folded = unicodedata.normalize("NFKC", keyword.translate(_FOLDED)).casefold()
    # Folding can decompose a letter again.
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def distinct(keywords: Iterable[str]) -> tuple[str, ...]:
    """Each keyword once, in its first spelling, without blanks."""
    spellings: dict[str, str] = {}
    for keyword in keywords:
        spellings.setdefault(normalise(keyword), keyword.strip())
    return tuple(spelling for key, spelling in spellings.items() if key)


@lru_cache(maxsize=1 << 16)
def levels(keyword: str) -> tuple[str, ...]:
    """The names in a keyword such as ``Animals|Dog``, from the top down."""
    names = (" ".join(name.split()) for name in keyword.split(LEVEL_MARK, MAX_LEVELS - 1))
    return tuple(name for name in names if normalise(name))


def last_name(keyword: str) -> str:
    """The key of the keyword's lowest level."""
    return normalise("".join(levels(keyword)[-1:]))


def names_in(keywords: Iterable[str]) -> set[str]:
    """The keys of all the keywords' levels."""
    return {normalise(name) for keyword in keywords for name in levels(keyword)}


def human_keywords(keywords: Iterable[str]) -> tuple[str, ...]:
    """One photo's keywords, without those of programs and the flat copies of hierarchical ones."""
    paths = [path for path in map(levels, keywords) if path]
    nested = {normalise(name) for path in paths if len(path) > 1 for name in path}
    nested.add(OUR_BRANCH)
    return distinct(
        LEVEL_MARK.join(path)
        for path in paths
        if normalise(path[0]) not in (_PROGRAMS_BRANCHES if len(path) > 1 else nested)
    )
