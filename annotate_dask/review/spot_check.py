"""Spot checks: random yes-or-no questions that measure the suggestions' precision and recall.

A check is of one word, or of all words if `word` is None. `snapshot.thresholds` corrects the
thresholds by its answers.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from annotate_dask.errors import InputError, StaleView
from annotate_dask.models.calibration.spot_check_posterior import Estimate, draw_questions
from annotate_dask.snapshot import thresholds
from annotate_dask.snapshot.collection import Collection
from annotate_storage.decisions import ALL_WORDS, CHECKS, Check
from annotate_storage.records import content_name

USUAL_SIZE, LARGEST_SIZE = 100, 500


class Question(NamedTuple):
    """A question whether a picture shows a word. `question` is the code that its answer names.

    It has no score, so that the model's opinion cannot sway the answer.
    """

    question: str
    image: str
    keyword: str
    path: str
    picture: str


class Figures(NamedTuple):
    """The estimated precision and recall of the suggestions.

    The precision is None if nothing is suggested, and the recall if no picture has a word.
    """

    precision: Estimate | None
    recall: Estimate | None


class Report(NamedTuple):
    """The results of one spot check.

    Attributes
    ----------
    keyword : the checked word, or None for a check of all words.
    wanted : the precision that the thresholds aim at.
    answers : how many answers the figures rest on.
    before, now : the figures before and after the answers have corrected the thresholds.
    change : the factor by which the correction multiplies the thresholds' odds, or None if no
        threshold would reach the wanted precision.
    """

    keyword: str | None
    wanted: float
    answers: int
    before: Figures
    now: Figures
    change: float | None


def draw(collection: Collection, size: int = USUAL_SIZE, word: str | None = None) -> list[Question]:
    """Return up to `size` unanswered questions, and store those that are newly drawn.

    Questions that were drawn earlier and are still open come first.
    """
    if not 0 < size <= LARGEST_SIZE:
        raise InputError(f"a spot check has from 1 to {LARGEST_SIZE} questions, not {size}")
    snapshot, scope, words = collection.snapshot, _scope(collection, word), collection.words()
    if (missing := size - len(open_questions(collection, word))) > 0:
        pairs = thresholds.open_pairs(collection, scope, snapshot.settings.precision)
        drawn = thresholds.checks_of(collection, scope)
        rows, numbers = pairs.pictures.get_indexer(drawn.picture), map(words.numbers.get, drawn.key)
        taken = [
            row * len(words) + n for row, n in zip(rows, numbers, strict=True) if n is not None
        ]
        free = np.flatnonzero(~np.isin(pairs.rows * len(words) + pairs.words, taken))
        rng = np.random.default_rng([snapshot.settings.seed, len(drawn)])
        chosen = free[draw_questions(pairs.margins[free], missing, rng)]
        ids = (words.ids[number] for number in pairs.words[chosen])
        checks = [
            Check(picture, key, words.vocabulary.stored_keyword(key), None, scope)
            for picture, key in zip(pairs.pictures[pairs.rows[chosen]], ids, strict=True)
        ]
        if checks:
            CHECKS.add_placeholders(snapshot.store, checks)
    return open_questions(collection, word)[:size]


def open_questions(collection: Collection, word: str | None = None) -> list[Question]:
    """Return a spot check's unanswered questions, except those that have a label by now."""
    words, labels = collection.words(), collection.snapshot.labels()
    rows = thresholds.checks_of(collection, _scope(collection, word))
    rows = rows[rows.present.isna()]
    at = collection.rows_of(rows.picture)
    rows = rows.merge(collection.files.take(np.unique(at[at >= 0])).to_pandas())
    settled = labels.without_checks.rows.merge(rows[["picture"]].drop_duplicates())
    closed = set(zip(settled.picture, settled.word, strict=True))
    return [
        Question(_code(row), row.image, words.name_of(row.key), row.url, row.picture)
        for row in rows.itertuples()
        if not collection.is_search_only(row.key) and (row.picture, row.key) not in closed
    ]


def answer(
    collection: Collection,
    answers: Mapping[str, bool | None],
    saw: Mapping[str, bool | None] | None = None,
) -> None:
    """Store all `answers`, which are by question code, or none. None withdraws an answer.

    `saw` has the stored answers that the person was shown. If those have changed since, `StaleView`
    is raised.
    """
    if saw and list(map(stored_answers(collection).get, saw)) != list(saw.values()):
        raise StaleView
    store = collection.snapshot.store
    drawn = {_code(row): row for row in CHECKS.latest(store).itertuples()}
    for code in answers.keys() - drawn.keys():
        raise InputError(f"{code!r} is not a question of this store's spot checks")
    changes = [
        Check(row.picture, row.key, row.keyword, present, row.scope)
        for code, present in answers.items()
        if present != (None if pd.isna((row := drawn[code]).present) else row.present)
    ]
    if changes:
        CHECKS.add(store, changes)


def stored_answers(collection: Collection) -> dict[str, bool]:
    """Return the answers of all spot checks, by question code."""
    rows = CHECKS.latest(collection.snapshot.store).dropna(subset="present")
    return {_code(row): row.present for row in rows.itertuples()}


def reports(collection: Collection) -> list[Report]:
    """Report on each spot check that has an answer, starting with the check of all words."""
    wanted, found = collection.snapshot.settings.precision, []
    for scope in thresholds.checked_scopes(collection) if collection.index else ():
        if finding := thresholds.find(collection, scope, wanted):
            now, name = finding.corrected or finding.before, collection.words().name_of(scope)
            before, after = (Figures(o.precision, o.recall) for o in (finding.before, now))
            change = float(np.exp(now.margin)) if np.isfinite(now.margin) else None
            found.append(Report(name or None, wanted, finding.answers, before, after, change))
    return found


def _scope(collection: Collection, word: str | None) -> str:
    collection.snapshot.model()
    if collection.index is None:
        raise InputError("the store has no suggestions to check: `annotate tag SOURCE` makes some")
    if word is None:
        return ALL_WORDS
    words = collection.searchable_words()
    if collection.is_search_only(scope := words.ids[words.find(word)]):
        raise InputError(f"{word} is for search only, and is never suggested")
    return scope


def _code(check: Check) -> str:
    """Make a question's code. It starts with a letter, or a spreadsheet might read a number."""
    return "q" + content_name(check.picture, check.key, check.scope)[:10]
