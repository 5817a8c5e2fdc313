"""Teach a word by active learning: choose pictures to ask a person about, and store the answers."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.errors import InputError, StaleView
from annotate_dask.keywords import levels
from annotate_dask.models.auto.single_word import Vectors
from annotate_dask.models.constants import Constants
from annotate_dask.numerics.arrays import Float32s, smallest
from annotate_dask.snapshot.collection import Collection, Hit
from annotate_storage.decisions import DECISIONS, Decision
from annotate_storage.tables import among

#: Questions are picked from a shortlist of this many uncertain pictures for each question.
CANDIDATES_PER_QUESTION = 20


class Questions(NamedTuple):
    """The `pictures` to ask a person about for one word.

    `examples` and `rejected` count the files that are already known to have the word, and to lack
    it.
    """

    keyword: str
    examples: int
    rejected: int
    pictures: list[Hit]


class Answer(NamedTuple):
    """A yes or no on one word in one picture. `present` is None to withdraw a decision."""

    picture: str
    keyword: str
    present: bool | None


class Answers(NamedTuple):
    """The labels of one word: whether it is `present` in some pictures, by their ids.

    `examples` and `rejected` count all files that are known to have the word, and to lack it.
    """

    keyword: str
    examples: int
    rejected: int
    present: dict[str, bool]


class _Target(NamedTuple):
    """The word under which an answer is stored.

    Attributes
    ----------
    key, keyword : its id and keyword, as the journal stores them.
    name : a text that finds this word again, for undoing the answer.
    earlier : by picture, the answers in force on this word and on the words merged with it.
    """

    key: str
    keyword: str
    name: str
    earlier: dict[str, list[Decision]]


def ask(collection: Collection, typed: str, n: int, skip: Sequence[str] = ()) -> Questions:
    """Choose up to `n` pictures whose answers would teach most about a word, other than `skip`.

    Until the word has an example, these are the pictures that best match its name, or random ones
    if the store has no text encoder.
    """
    (word, name), labels = _find(collection, typed), collection.snapshot.labels()
    said = labels.where("word", word)
    yes, no = _yes_and_no(collection, said)
    is_open = collection.is_first_copy & ~(yes | no | collection.showing(skip))
    if said.listed.any():
        # A keyword list without the word has answered already, if less surely.
        unlisted = is_open & ~collection.showing(labels.with_lists)
        is_open = unlisted if unlisted.any() else is_open
    if word in collection.words().numbers:
        log_odds = collection.word_scores(word).log_odds
        vectors = collection.similarity(for_new_words=True)[1]
        constants = collection.snapshot.backbones.constants
        rows = choose_questions(vectors, log_odds, is_open, n, constants)
        scores = expit(log_odds[rows])
    elif collection.language:
        log_odds = collection.language.log_odds(labels.vocabulary.texts(name)[0])
        rows = np.flatnonzero(is_open)[smallest(-log_odds[is_open], n)]
        scores = expit(log_odds[rows])
    else:
        # Pictures are named by a hash, so their order is a random one.
        rows = np.flatnonzero(is_open)[smallest(collection.keys[is_open], n)]
        scores = np.zeros(len(rows))
    return Questions(name, int(yes.sum()), int(no.sum()), collection.hits(rows, scores, False))


def choose_questions(
    vectors: Vectors, log_odds: Float32s, unsettled: NDArray[np.bool_], n: int, constants: Constants
) -> NDArray[np.intp]:
    """Choose up to `n` pictures to ask about, which are close to even odds and unlike each other.

    Each picture has a row in `vectors`, its embedding, and in `log_odds`, its score for the word.
    `unsettled` marks the rows that may be asked about. The result has row numbers, with the most
    probable picture first.
    """
    rows = np.flatnonzero(unsettled)
    rows = rows[smallest(np.abs(log_odds[rows]), CANDIDATES_PER_QUESTION * n)]
    uncertainty, repetition = -np.abs(log_odds[rows]), np.zeros(len(rows))
    candidates, chosen = vectors[rows], []
    for _ in range(min(n, len(rows))):
        best = np.argmax(uncertainty - constants.teaching.repetition_cost * repetition)
        chosen.append(best)
        uncertainty[best] = -np.inf
        repetition = np.maximum(repetition, candidates @ candidates[best])
    return rows[chosen][np.argsort(-log_odds[rows[chosen]], kind="stable")]


def decide(collection: Collection, answers: Sequence[Answer]) -> list[Answer]:
    """Store all of `answers` or none, and return the answers that would undo them.

    An answer is stored under the word that it names, even if that has been merged into another
    word. A withdrawal takes back the picture's answers on all of the merged words. A yes takes back
    the picture's yes to any word that excludes this one.
    """
    snapshot, asked = collection.snapshot, pd.Series([answer.picture for answer in answers])
    for picture in asked[~among(asked, snapshot.catalogue.files.picture)]:
        raise InputError(f"the store has no picture {picture}")
    targets = {
        typed: _target(collection, typed, asked)
        for typed in dict.fromkeys(answer.keyword for answer in answers)
    }
    decisions, undo = [], []
    for picture, typed, present in answers:
        key, keyword, name, earlier_by_picture = targets[typed]
        earlier = earlier_by_picture.get(picture, [])
        others = [one for one in earlier if one.key != key]
        if present is None:
            decisions += [one._replace(present=None) for one in others]
        decisions.append(Decision(picture, key, keyword, present))
        if len(others) == len(earlier):
            undo.append(Answer(picture, name, None))
        undo += [Answer(picture, name if e.key == key else e.keyword, e.present) for e in earlier]
    replaced = _replaced_yeses(collection, answers)
    DECISIONS.add(snapshot.store, [*(one._replace(present=None) for one in replaced), *decisions])
    return [*undo, *(Answer(one.picture, one.keyword, True) for one in replaced)]


def answers_on(collection: Collection, typed: str, pictures: Sequence[str]) -> Answers:
    """Return a word's current labels in the `pictures`, and its counts in the whole store."""
    word, name = _find(collection, typed)
    said = collection.snapshot.labels().where("word", word)
    yes, no = _yes_and_no(collection, said)
    own = said[among(said.picture, list(pictures))]
    present = dict(zip(own.picture, own.present.tolist(), strict=True))
    return Answers(name, int(yes.sum()), int(no.sum()), present)


def current_labels(collection: Collection, answers: Sequence[Answer]) -> list[bool | None]:
    """Return the current label of each answer's picture and word, or None where there is none."""
    pictures = [answer.picture for answer in answers]
    words = {answer.keyword for answer in answers}
    said = {typed: answers_on(collection, typed, pictures).present for typed in words}
    return [said[answer.keyword].get(answer.picture) for answer in answers]


def require_current(collection: Collection, seen: Sequence[Answer]) -> None:
    """Raise `StaleView` if the labels that a person has `seen` have changed since."""
    if current_labels(collection, seen) != [answer.present for answer in seen]:
        raise StaleView


def check_spelling(typed: str) -> None:
    """Raise `InputError` if a text cannot be a keyword: it is blank or has control characters."""
    if not levels(typed) or any(unicodedata.category(c) == "Cc" for c in "".join(typed.split())):
        raise InputError("a keyword needs some letters, and no control characters")


def stored_word(collection: Collection, typed: str) -> tuple[str, str]:
    """Return the id and the keyword with which to store an answer on a typed word, new or not."""
    return _target(collection, typed, [])[:2]


def _replaced_yeses(collection: Collection, answers: Sequence[Answer]) -> list[Decision]:
    """Return the stored yes answers on words that a yes among the new `answers` excludes."""
    vocabulary = collection.snapshot.labels().vocabulary
    if not vocabulary.groups:
        return []
    excluded: dict[str, set[str]] = defaultdict(set)
    for picture, typed, _ in (answer for answer in answers if answer.present):
        excluded[picture].update(*map(vocabulary.rivals, vocabulary.lineage(typed)))
    for picture, typed, _ in answers:  # A new answer on a word replaces the earlier one anyway.
        excluded[picture].discard(vocabulary.id_of(typed) or "")
    rows = DECISIONS.latest(collection.snapshot.store)
    rows = rows[among(rows.picture, list(excluded)) & rows.present.fillna(False)]
    return [
        Decision(row.picture, row.key, vocabulary.stored_keyword(row.key), True)
        for row in rows.itertuples()
        if excluded[row.picture].intersection(vocabulary.lineage_today(row.key, row.keyword))
    ]


def _yes_and_no(collection: Collection, said: pd.DataFrame) -> list[NDArray[np.bool_]]:
    """Return masks of the files that have a word and that lack it, from its label rows."""
    return [collection.showing(said.picture[said.present == answer]) for answer in (True, False)]


def _target(collection: Collection, typed: str, pictures: Sequence[str]) -> _Target:
    (word, name), labels = _find(collection, typed), collection.snapshot.labels()
    earlier: dict[str, list[Decision]] = defaultdict(list)
    for row in labels.answers_behind(word, pictures).itertuples():
        if pd.isna(row.present):
            earlier[row.picture].clear()
        else:
            keyword = labels.vocabulary.stored_keyword(row.key)
            earlier[row.picture].append(Decision(row.picture, row.key, keyword, bool(row.present)))
    part = labels.vocabulary.as_typed(typed)
    if part and part[0] != word == labels.vocabulary.id_of(typed):
        return _Target(*part, typed, earlier)
    return _Target(word, labels.vocabulary.keyword_before_renaming(name), name, earlier)


def _find(collection: Collection, typed: str) -> tuple[str, str]:
    """Return the id and name of a typed word. The name of a new word includes its parents."""
    words, vocabulary = collection.words(), collection.snapshot.labels().vocabulary
    if (number := words.number(typed)) is not None:
        return words.ids[number], words.names[number]
    check_spelling(typed)
    if (word := vocabulary.id_of(typed)) is None:
        raise InputError(f"{typed!r} is left out by the store's `ignore` setting")
    return word, words.name_of(word) if vocabulary.has(word) else vocabulary.keyword(typed)
