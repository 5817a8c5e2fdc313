"""List a store's words with their examples and quality, as `annotate words` shows them."""

from __future__ import annotations

from typing import NamedTuple

from annotate_dask.keywords import normalise
from annotate_dask.snapshot.collection import Collection

#: A word with fewer examples, or a lower average precision, needs more examples.
ENOUGH_EXAMPLES = 10
ENOUGH_QUALITY = 0.6


class WordReport(NamedTuple):
    """How well one word is known, and how people have edited it.

    Attributes
    ----------
    examples : the number of pictures known to show it, including decisions since the last training.
    quality : its average precision out of fold, from 0 to 1, or None if that is unknown.
    chance : the average precision that guessing would have, or None if that is unknown.
    trained : whether the model has it.
    needs_more : whether it has too few examples, or too low a quality.
    search_only : whether it can be searched for, but is never suggested.
    guessed : whether it did no better than chance out of fold.
    failed : whether it is not suggested for that reason. A word on nearly every picture still is.
    threshold : the probability from which it is suggested, if a person has set one.
    merged : the names of the words that have been merged into it.
    description : the text that the language model reads in place of its name, if it has one.
    groups : the numbers, from 1, of its groups of words that exclude each other.
    """

    keyword: str
    examples: int
    quality: float | None
    chance: float | None
    trained: bool
    needs_more: bool
    search_only: bool
    guessed: bool
    failed: bool
    threshold: float | None
    merged: list[str]
    description: str | None
    groups: list[int]


def list_words(collection: Collection, *, with_search_only: bool = False) -> list[WordReport]:
    """Report on each of the store's words, in alphabetical order."""
    snapshot, model = collection.snapshot, collection.snapshot.default_model
    labels = snapshot.labels_with_ignored() if with_search_only else snapshot.labels()
    learned = snapshot.words(model)
    facts = {word: model.card.words[n] for word, n in learned.numbers.items()} if model else {}
    words = (collection.searchable_words() if with_search_only else collection.words()).extended(
        learned.ids
    )
    examples, vocabulary = labels.rows.groupby("word").present.sum(), labels.vocabulary
    groups, reports = list(map(set, vocabulary.groups)), []
    for word, number in words.numbers.items():
        is_hidden = word in vocabulary.edits.search_only or (
            word not in facts and collection.is_search_only(word)
        )
        own = None if is_hidden else facts.get(word)
        n, quality = int(examples.get(word, 0)), own.average_precision if own else None
        is_weak = n < ENOUGH_EXAMPLES or (quality is not None and quality < ENOUGH_QUALITY)
        if with_search_only or not is_hidden:
            reports.append(
                WordReport(
                    words.names[number],
                    n,
                    quality,
                    chance=own.chance if own else None,
                    trained=own is not None,
                    needs_more=is_weak and not is_hidden,
                    search_only=is_hidden,
                    guessed=bool(own and own.guessed),
                    failed=bool(own and own.failed),
                    threshold=vocabulary.edits.thresholds.get(word),
                    merged=vocabulary.merged_into(word),
                    description=vocabulary.edits.descriptions.get(word),
                    groups=[number for number, group in enumerate(groups, 1) if word in group],
                )
            )
    return sorted(reports, key=lambda report: normalise(report.keyword))
