"""The words of a model or an index, in their order, and finding one by what a person typed."""

from __future__ import annotations

import difflib
import re
from collections.abc import Sequence
from functools import cached_property

from annotate_dask.errors import InputError
from annotate_dask.keywords import normalise
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_storage.schema import ModelCard

#: Two swapped letters in four.
NEAR_MISS = 0.75


class WordList:
    """`ids` are those of today's `vocabulary`."""

    def __init__(self, names: Sequence[str], ids: Sequence[str], vocabulary: Vocabulary) -> None:
        self.names, self.ids, self.vocabulary = list(names), list(ids), vocabulary
        #: By id. Of words that have since become one, that of its name counts, or else the first.
        self.numbers: dict[str, int] = {}
        for number, word in enumerate(ids):
            if word not in self.numbers or names[number] == vocabulary.name_of(word):
                self.numbers[word] = number
        self._by_key = {
            normalise(name): self.numbers[w] for name, w in zip(names, ids, strict=True)
        }

    @classmethod
    def of(cls, card: ModelCard | None, vocabulary: Vocabulary) -> WordList:
        stored = [(w.id or normalise(w.keyword), w.keyword) for w in (card.words if card else ())]
        ids = [(word, *vocabulary.lineage_today(word, name))[-1] for word, name in stored]
        edits, own_ids = vocabulary.edits, {word for word, _ in stored}
        names = [
            vocabulary.name_of(today)
            if (today in edits.ever_renamed and word == today)
            or (word in edits.merged and today not in own_ids)
            else name
            for (word, name), today in zip(stored, ids, strict=True)
        ]
        return cls(names, ids, vocabulary)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def retired(self) -> list[int]:
        """The numbers of those that are now for search only, or part of another word."""
        hidden = self.vocabulary.edits.search_only
        return [n for n, word in enumerate(self.ids) if word in hidden or self.numbers[word] != n]

    @cached_property
    def ignored(self) -> list[int]:
        """The numbers of the words that the setting `ignore` has excluded since the training."""
        words = enumerate(zip(self.ids, self.names, strict=True))
        return [n for n, (word, name) in words if not self.vocabulary.lineage_today(word, name)]

    @cached_property
    def most_parts(self) -> int:
        """No way of typing a word has more pieces."""
        texts = (
            text
            for name in self.names
            for text in (self.vocabulary.keyword(name), *self.vocabulary.texts(name))
        )
        return 2 * max((len(re.findall(r"[^\s,;|]+|[,;|]", text)) for text in texts), default=1)

    def extended(self, ids: Sequence[str]) -> WordList:
        new = [word for word in dict.fromkeys(ids) if word not in self.numbers]
        names = [*self.names, *map(self.vocabulary.name_of, new)]
        return WordList(names, [*self.ids, *new], self.vocabulary)

    def name_of(self, word: str) -> str:
        """Of any id."""
        number = self.numbers.get(word)
        return self.vocabulary.name_of(word) if number is None else self.names[number]

    def number(self, typed: str) -> int | None:
        if (key := normalise(typed)) in self._by_key:
            return self._by_key[key]
        # In `sea Animals|Cow`, only the last two are a word with its parent.
        lineage = self.vocabulary.lineage(typed)
        is_known = lineage and all(map(self.vocabulary.has, lineage))
        return self.numbers.get(lineage[-1]) if is_known else None

    def has(self, typed: str) -> bool:
        return self.number(typed) is not None

    def find(self, typed: str) -> int:
        """The word's number, or an error with the nearest known words."""
        if (number := self.number(typed)) is None:
            raise self.unknown(typed)
        return number

    def near_miss(self, typed: str) -> str | None:
        near = difflib.get_close_matches(normalise(typed), self._by_key, n=1, cutoff=NEAR_MISS)
        return self.names[self._by_key[near[0]]] if near else None

    def unknown(self, typed: str) -> InputError:
        key, keys = normalise(typed), list(self._by_key)
        containing = [known for known in keys if key and key in known]
        nearest = dict.fromkeys(difflib.get_close_matches(key, keys, n=3) + containing)
        nearest = nearest or dict.fromkeys(difflib.get_close_matches(key, keys, n=3, cutoff=0))
        hints = ", ".join(self.names[self._by_key[known]] for known in list(nearest)[:3])
        return InputError(f"unknown word {typed!r}" + f"; the nearest known: {hints}" * bool(hints))
