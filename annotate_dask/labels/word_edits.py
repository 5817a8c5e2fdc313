"""The changes that people have made to the vocabulary."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd


@dataclass(frozen=True, eq=False)
class Edits:
    """Each by the id of a word.

    Attributes
    ----------
    keywords : of the edited words, as the sources have them.
    merged : the id of the word that it has joined.
    names : its new name.
    ever_renamed : a model may know these by a name that has since been taken back.
    ever_retired : a model may lack these, as they have been merged away or for search only.
    """

    keywords: Mapping[str, str] = field(default_factory=dict)
    merged: Mapping[str, str] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    search_only: frozenset[str] = frozenset()
    thresholds: Mapping[str, float] = field(default_factory=dict)
    ever_renamed: frozenset[str] = frozenset()
    ever_retired: frozenset[str] = frozenset()

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Edits:
        """From the journal `WORD_EDITS`."""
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
            frozenset(rows.key[rows.aspect == "name"]),
            frozenset(rows.key[rows.aspect.isin(["merged", "search_only"])]),
        )

    def after_merges(self, word: str) -> str:
        """The word that all merges have made of it."""
        passed = []
        while word in self.merged and word not in passed:
            passed.append(word)
            word = self.merged[word]
        # Two people may have merged two words into each other at once.
        return min(passed[passed.index(word) :]) if word in passed else word
