"""The changes that people have made to the vocabulary."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import pandas as pd

from annotate_storage.records import content_name

#: The value of a "one_of" edit is the group's name, this mark, and a text that is shared by the
#: words that were added together, so that they can be taken out together.
EDIT_MARK = "/"


def proposal_code(words: Iterable[str]) -> str:
    """Name a proposal by its words' ids, in any order. A hash keeps no erased word readable."""
    return content_name(*sorted(words))[:12]


@dataclass(frozen=True, eq=False)
class Edits:
    """The renames, merges and other changes of words that are in force, each by the word's id.

    Attributes
    ----------
    keywords : each edited word's keyword, as the sources have it.
    merged : the id of the word that each merged word has joined.
    names : the new name of each renamed word.
    search_only : the words that are no longer learned or suggested.
    thresholds : the probability from which a word is suggested, where a person has set one.
    descriptions : the text that the text encoder reads in place of a word's name.
    groups : the name of the group of exclusive words that each word was put in.
    dismissed : the codes of the proposals that a person has turned down, by one of their words.
    ever_renamed : the words that a model may know by a name that has since been undone.
    ever_retired : the words that a model may lack, because they were once merged or search-only.
    """

    keywords: Mapping[str, str] = field(default_factory=dict)
    merged: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    search_only: frozenset[str] = frozenset()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    groups: Mapping[str, str] = field(default_factory=dict)
    dismissed: Mapping[str, list[str]] = field(default_factory=dict)
    ever_renamed: frozenset[str] = frozenset()
    ever_retired: frozenset[str] = frozenset()

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Edits:
        """Read the edits from the latest rows of the journal `WORD_EDITS`."""
        standing = rows.dropna(subset="value")

        def values(aspect: str) -> dict[str, str]:
            own = standing[standing.aspect == aspect]
            return dict(zip(own.key, own.value, strict=True))

        return cls(
            dict(zip(standing.key, standing.keyword, strict=True)),
            values("merged"),
            values("name"),
            frozenset(values("search_only")),
            {word: float(value) for word, value in values("threshold").items()},
            values("description"),
            {word: value.partition(EDIT_MARK)[0] for word, value in values("one_of").items()},
            {word: codes.split() for word, codes in values("dismissed").items()},
            frozenset(rows.key[rows.aspect == "name"]),
            frozenset(rows.key[rows.aspect.isin(["merged", "search_only"])]),
        )

    def after_merges(self, word: str) -> str:
        """Follow a word's merges, and return the id of the word that it has ended up in."""
        passed = []
        while word in self.merged and word not in passed:
            passed.append(word)
            word = self.merged[word]
        # Two people may have merged two words into each other at once.
        return min(passed[passed.index(word) :]) if word in passed else word
