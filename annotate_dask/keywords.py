"""Keywords as text: comparing spellings, and splitting hierarchies such as ``Animals|Dog``."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

#: The separator between the levels of a hierarchical keyword.
LEVEL_MARK = "|"
MAX_LEVELS = 32
#: The parent keyword of all suggestions that we write. Unlike a metadata field of our own, a
#: keyword survives every photo program.
OUR_BRANCH = "annotate-dask"
#: The top-level keywords under which programs, and not people, write theirs.
_PROGRAMS_BRANCHES = frozenset({OUR_BRANCH, "darktable", "_digikam_internal_tags_"})
# Soft hyphen, zero-width space, word joiner and byte-order mark: they come with pasted text.
_INVISIBLE = dict.fromkeys([0x00AD, 0x200B, 0x2060, 0xFEFF])
#: The characters that replace commas and semicolons in our suggestions, because darktable and
#: Lightroom would split a keyword at those.
LOOKALIKES = {",": "\N{SINGLE LOW-9 QUOTATION MARK}", ";": "\N{GREEK QUESTION MARK}"}
_FOLDED = _INVISIBLE | {ord(lookalike): sign for sign, lookalike in LOOKALIKES.items()}
#: The accents of Latin, Greek and Cyrillic letters. The marks of other scripts make other letters.
_ACCENTS = re.compile("[\u0300-\u036f]")
#: The letters and signs that Unicode does not take apart, with what people type for them.
_AS_TYPED = str.maketrans(
    dict(zip("øłđðıħ‘’ʼ`“”„‐‑–—−", "olddih''''\"\"\"-----", strict=True))
    | {"æ": "ae", "œ": "oe", "þ": "th"}
)


@lru_cache(maxsize=1 << 16)
def normalise(keyword: str) -> str:
    """Return a key for comparing keywords that ignores case, Unicode form and extra white space."""
    folded = unicodedata.normalize("NFKC", keyword.translate(_FOLDED)).casefold()
    # Folding can decompose a letter again.
    return " ".join(unicodedata.normalize("NFKC", folded).split())


def fold(text: str) -> str:
    """Return a text as one might type it in a search: in lower case, and without accents."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFKD", text.replace("´", "'").translate(_INVISIBLE)).casefold()
    return unicodedata.normalize("NFC", _ACCENTS.sub("", apart)).translate(_AS_TYPED)


def distinct(keywords: Iterable[str]) -> tuple[str, ...]:
    """Drop repeated and blank keywords, keeping the first spelling of each."""
    spellings: dict[str, str] = {}
    for keyword in keywords:
        spellings.setdefault(normalise(keyword), keyword.strip())
    return tuple(spelling for key, spelling in spellings.items() if key)


@lru_cache(maxsize=1 << 16)
def levels(keyword: str) -> tuple[str, ...]:
    """Split a keyword such as ``Animals|Dog`` into its names, from the top level down."""
    names = (" ".join(name.split()) for name in keyword.split(LEVEL_MARK, MAX_LEVELS - 1))
    return tuple(name for name in names if normalise(name))


def last_name(keyword: str) -> str:
    """Return the normalised name of a keyword's lowest level: "dog" for ``Animals|Dog``."""
    return normalise("".join(levels(keyword)[-1:]))


def names_in(keywords: Iterable[str]) -> set[str]:
    """Collect the normalised names at all levels of these keywords."""
    return {normalise(name) for keyword in keywords for name in levels(keyword)}


def human_keywords(keywords: Iterable[str]) -> tuple[str, ...]:
    """Keep the keywords of one photo that a person chose.

    This drops the branches that programs write, including our own suggestions. It also drops the
    flat copies that photo programs add, such as "Dog" beside ``Animals|Dog``.
    """
    paths = [path for path in map(levels, keywords) if path]
    nested = {normalise(name) for path in paths if len(path) > 1 for name in path}
    nested.add(OUR_BRANCH)
    return distinct(
        LEVEL_MARK.join(path)
        for path in paths
        if normalise(path[0]) not in (_PROGRAMS_BRANCHES if len(path) > 1 else nested)
    )
