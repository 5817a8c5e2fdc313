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


class WordList:
    """An ordered list of words, such as the columns of a model's scores.

    A word's *number* is its position in the list. `ids` are those of the current `vocabulary`, so
    two positions have the same id if their words have been merged since the training.
    """

    def __init__(self, names: Sequence[str], ids: Sequence[str], vocabulary: Vocabulary) -> None:
        self.names, self.ids, self.vocabulary = list(names), list(ids), vocabulary
        #: Each id's number. Of merged words, the one with the current name counts, or the first.
        self.numbers: dict[str, int] = {}
        for number, word in enumerate(ids):
            if word not in self.numbers or names[number] == vocabulary.name_of(word):
                self.numbers[word] = number
        self._by_key = {
            normalise(name): self.numbers[w] for name, w in zip(names, ids, strict=True)
        }

    @classmethod
    def of(cls, card: ModelCard | None, vocabulary: Vocabulary) -> WordList:
        """List the words in a model's `card`, with current ids and names. None gives no words."""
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
        """The numbers of the words that are now search-only, or merged into another in the list."""
        hidden = self.vocabulary.edits.search_only
        return [n for n, word in enumerate(self.ids) if word in hidden or self.numbers[word] != n]

    @cached_property
    def ignored(self) -> list[int]:
        """The numbers of the words that the setting `ignore` has excluded since the training."""
        words = enumerate(zip(self.ids, self.names, strict=True))
        return [n for n, (word, name) in words if not self.vocabulary.lineage_today(word, name)]

    @cached_property
    def most_parts(self) -> int:
        """An upper bound on how many tokens of a query one word can take up."""
        texts = (
            text
            for name in self.names
            for text in (self.vocabulary.keyword(name), *self.vocabulary.all_names(name))
        )
        return 2 * max((len(re.findall(r"[^\s,;|]+|[,;|]", text)) for text in texts), default=1)

    def extended(self, ids: Sequence[str]) -> WordList:
        """Return a list that also has those of the `ids` that this one lacks, at its end."""
        new = [word for word in dict.fromkeys(ids) if word not in self.numbers]
        names = [*self.names, *map(self.vocabulary.name_of, new)]
        return WordList(names, [*self.ids, *new], self.vocabulary)

    def name_of(self, word: str) -> str:
        """Return the name of the word with this id, whether or not it is in the list."""
        number = self.numbers.get(word)
        return self.vocabulary.name_of(word) if number is None else self.names[number]

    def number(self, typed: str) -> int | None:
        """Return the number of the word that a person typed, or None if the list lacks it.

        The word may be in any spelling, with its parents, or a synonym.
        """
        if (key := normalise(typed)) in self._by_key:
            return self._by_key[key]
        # In `sea Animals|Cow`, only the last two are a word with its parent.
        lineage = self.vocabulary.lineage(typed)
        is_known = lineage and all(map(self.vocabulary.has, lineage))
        return self.numbers.get(lineage[-1]) if is_known else None

    def has(self, typed: str) -> bool:
        """Return whether the list has the word that a person typed."""
        return self.number(typed) is not None

    def find(self, typed: str) -> int:
        """Return a typed word's number, or raise an `InputError` that names the nearest words."""
        if (number := self.number(typed)) is None:
            raise self.unknown(typed)
        return number

    def unknown(self, typed: str) -> InputError:
        """Make the error for an unknown word, which names up to three similar known ones."""
        key, keys = normalise(typed), list(self._by_key)
        containing = [known for known in keys if key and key in known]
        nearest = dict.fromkeys(difflib.get_close_matches(key, keys, n=3) + containing)
        nearest = nearest or dict.fromkeys(difflib.get_close_matches(key, keys, n=3, cutoff=0))
        hints = ", ".join(self.names[self._by_key[known]] for known in list(nearest)[:3])
        return InputError(f"unknown word {typed!r}" + f"; the nearest known: {hints}" * bool(hints))
