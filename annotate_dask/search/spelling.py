"""Find the known word that a person meant: through plurals, accents, punctuation and typos."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Protocol

from annotate_dask.keywords import fold, levels
from annotate_dask.labels.word_list import WordList

#: The endings of English singulars and their plurals.
_ENDINGS = (
    *(("", "s"), ("s", "ses"), ("x", "xes"), ("z", "zes"), ("ch", "ches"), ("sh", "shes")),
    *(("o", "oes"), ("y", "ies"), ("f", "ves"), ("fe", "ves"), ("man", "men"), ("mouse", "mice")),
    *(("person", "people"), ("child", "children"), ("foot", "feet"), ("tooth", "teeth")),
    *(("goose", "geese"), ("cactus", "cacti"), ("fungus", "fungi"), ("larva", "larvae")),
)
#: Nouns that are no plural of what they look like, or whose singular is another thing.
_NOT_PLURALS = frozenset({"news", "shorts", "glasses", "goods", "woods"})
#: A typo is one wrong letter in a word of at least the first length, or two from the second.
_SHORTEST_WITH_TYPO, _SHORTEST_WITH_TWO = 3, 7


class Language(Protocol):
    """What a text encoder can tell about a spelling. See `FreeTextScorer`."""

    def is_a_word(self, typed: str) -> bool: ...

    def is_meaningless(self, text: str) -> bool: ...

    def mean_the_same(self, one: str, other: str) -> bool: ...


@dataclass(frozen=True)
class Speller:
    """Looks up typed texts among `words`, and gives the words' numbers.

    `language` is None for a store without a text encoder.
    """

    words: WordList
    language: Language | None

    def exact(self, typed: str) -> int | None:
        """Return the word with this name or synonym. Any parents that are typed must be its own."""
        number = self.words.number(typed)
        if number is not None and len(levels(typed)) > 1:
            lineage = self.words.vocabulary.lineage
            if not set(lineage(typed)) <= set(lineage(self.words.names[number])):
                return None
        return number

    def meant(self, typed: str) -> int | None:
        """Return the word of which `typed` is another form, or else a misspelling."""
        number = self.other_form(typed)
        return self.corrected(typed) if number is None else number

    def other_form(self, typed: str) -> int | None:
        """Return the word that differs only in number, accents, spaces or punctuation."""
        by_letters = _by_letters(self.words)
        for form in _forms(re.sub(r"'s$", "", fold(typed))):
            # Only `exact` knows the synonyms.
            for number in (self.exact(form), by_letters.get(_letters(form))):
                if number is not None:
                    return number
        return None

    def corrected(self, typed: str, *, only_if_sure: bool = False) -> int | None:
        """Return the word of which `typed` is a misspelling.

        One wrong letter also turns ``boat`` into ``coat``, so the text encoder is asked whether the
        text means something else. Without an encoder, nothing is corrected. With `only_if_sure`,
        only the slips count that seldom make another word: swapped, dropped or doubled letters.
        """
        if (language := self.language) is None:
            return None
        near = self.near(typed)
        sure = [number for number in near if _is_slip(_letters(typed), self._key(number))]
        if len(sure) == 1 and not language.is_a_word(typed):
            return sure[0]
        if only_if_sure:
            return None
        likeliest = sure or near
        if len(likeliest) == 1 and language.is_meaningless(typed):
            return likeliest[0]
        return next((n for n in near if language.mean_the_same(typed, self.words.names[n])), None)

    def near(self, typed: str) -> list[int]:
        """Return the words, three at most, that are the fewest typos away from `typed`."""
        from rapidfuzz import distance, process

        key, by_letters = _letters(typed), _by_letters(self.words)
        # ``item 41`` is no misspelling of ``item 42``.
        if len(key) < _SHORTEST_WITH_TYPO or re.search(r"\d", key):
            return []
        most = 1 + (len(key) >= _SHORTEST_WITH_TWO)
        found = process.extract(
            key, list(by_letters), scorer=distance.OSA.distance, score_cutoff=most, limit=3
        )
        # Two letters at an end make another word, as in ``biplane`` and ``skateboarder``.
        return [
            by_letters[known]
            for known, n_typos, _ in found
            if n_typos == found[0][1]
            and (n_typos < 2 or (key[0] == known[0] and key[:-2] != known))
        ]

    def _key(self, number: int) -> str:
        return _letters(self.words.names[number])


@lru_cache(2)
def _by_letters(words: WordList) -> dict[str, int]:
    """Index the words by their letters alone. Words that differ in nothing else are left out."""
    found: dict[str, set[int]] = {}
    for name, word in zip(words.names, words.ids, strict=True):
        found.setdefault(_letters(name), set()).add(words.numbers[word])
    return {key: numbers.pop() for key, numbers in found.items() if key and len(numbers) == 1}


def _letters(text: str) -> str:
    return re.sub(r"[\s_.'-]+", "", fold(text))


def _forms(text: str) -> Iterator[str]:
    """Yield a text, then what could be its singular, and then what could be its plural."""
    yield text
    for old, new in (*((many, one) for one, many in _ENDINGS), *_ENDINGS):
        form = text.removesuffix(old) + new
        shorter, longer = sorted([form, text], key=len)
        # ``bass`` is not the plural of ``bas``.
        is_plural = longer not in _NOT_PLURALS and not longer.endswith("ss") and len(shorter) > 1
        if text.endswith(old) and is_plural:
            yield form


def _is_slip(typed: str, known: str) -> bool:
    """Return whether a near miss has only swapped, dropped or doubled letters, or f for ph."""
    remaining = iter(known)
    has_dropped = typed[0] == known[0] and all(letter in remaining for letter in typed)
    spoken = (re.sub(r"(.)\1", r"\1", text.replace("ph", "f")) for text in (typed, known))
    return has_dropped or sorted(typed) == sorted(known) or len(set(spoken)) == 1
