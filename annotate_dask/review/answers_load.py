"""Merge a file of saved answers into a store."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import pandas as pd

from annotate_dask.errors import InputError
from annotate_dask.io import files, limits
from annotate_dask.keywords import LEVEL_MARK, last_name, levels, normalise
from annotate_dask.labels.vocabulary import unused_id
from annotate_dask.review.answers_file import (
    AnswersFile,
    Entry,
    SavedChange,
    SavedShape,
    to_nanoseconds,
)
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.decisions import ALL_WORDS, JOURNALS, MERGE_TARGET, WORD_EDITS, DrawnShape
from annotate_storage.journal import FIRST_REAL_TIME, Journal
from annotate_storage.lock import writing
from annotate_storage.schema import MANIFEST, Manifest


class Loaded(NamedTuple):
    """How many decisions, spot check questions, word changes and shapes were new to the store.

    Attributes
    ----------
    already_there : the entries that the store had, or on whose subject it had a later one.
    missing_pictures : the pictures that the file names and the store lacks. Their answers are kept.
    unreadable : what could not be read in the store from which the file was saved.
    """

    decisions: int
    checks: int
    word_changes: int
    shapes: int
    already_there: int
    missing_pictures: int
    unreadable: list[str]


def load_answers(location: str, path: str) -> Loaded:
    """Merge a file into a store, which is made with the saved settings if it is not there yet."""
    with files.naming(path):
        saved = AnswersFile.from_bytes(files.read_bytes(path, limits.ANSWERS))
    store = Store.at(location)
    if not store.exists(MANIFEST):
        with writing(store, "answers"):
            if not store.exists(MANIFEST):  # A run may have made it before we got the lock.
                store.publish(Manifest(settings=saved.settings))
    return merge_answers(Snapshot(store), saved)


def merge_answers(snapshot: Snapshot, saved: AnswersFile) -> Loaded:
    """Store all entries of `saved` that are new to the store, or none if writing fails.

    Where the file and the store both have an entry on one subject, the later one wins, and the
    other stays in the history.
    """
    snapshot.require_store()
    saved = saved.with_history()
    _require_same_sizes(snapshot, saved.shapes)
    store, now = snapshot.store, time.time_ns()
    given = [
        pd.DataFrame(rows, columns=[*journal.columns, "time", "step", "by", "undoes", "redoes"])
        for journal, rows in zip(JOURNALS, _as_rows(snapshot, saved), strict=True)
    ]
    stored = [journal.rows(store) for journal in JOURNALS]
    new = [_new_rows(*own, now) for own in zip(JOURNALS, given, stored, strict=True)]
    on_pictures = (
        entry.picture for own in (saved.decisions, saved.checks, saved.shapes) for entry in own
    )
    pictures = pd.Series(on_pictures, dtype=str)
    missing = set(pictures) - set(snapshot.catalogue.files_showing(pictures).picture)
    with ExitStack() as undo:
        for journal, rows in zip(JOURNALS, new, strict=True):
            if len(rows):
                undo.callback(store.remove, f"{journal.folder}/{journal.write(store, rows)}")
        undo.pop_all()
    are_later = [_are_later(*own) for own in zip(JOURNALS, given, stored, strict=True)]
    decisions, checks, edits, shapes = map(sum, are_later)
    n_known = sum(own.count(False) for own in are_later)
    return Loaded(decisions, checks, edits, shapes, n_known, len(missing), saved.unreadable)


def _require_same_sizes(snapshot: Snapshot, shapes: Sequence[SavedShape]) -> None:
    places = snapshot.catalogue.places([shape.picture for shape in shapes])
    sizes = {row.picture: [row.width, row.height] for row in places.itertuples()}
    for number, shape in enumerate(shapes, start=1):
        if shape.geometry and sizes.get(shape.picture, shape.geometry.size) != shape.geometry.size:
            raise InputError(
                f"the saved answers are damaged: shapes, entry {number}: its size is not the "
                f"picture's, which is {sizes[shape.picture]}"
            )


def _as_rows(snapshot: Snapshot, saved: AnswersFile) -> list[list[tuple[Any, ...]]]:
    """Convert saved entries to rows of each of the `JOURNALS`, with this store's ids."""
    merges = [c for c in saved.word_changes if c.change == "merged" and c.value is not None]
    targets = list(dict.fromkeys(str(merge.value) for merge in merges))
    entries: list[Entry] = [*saved.decisions, *saved.checks, *saved.word_changes, *saved.shapes]
    ids = _word_ids(snapshot, [*(entry.keyword for entry in entries), *targets])
    decisions = [
        (d.picture, ids[d.keyword], d.keyword, d.present, *_history_of(d)) for d in saved.decisions
    ]
    checks = [
        (
            *(check.picture, ids[check.keyword], check.keyword, check.present),
            ALL_WORDS if check.drawn_for == "all words" else ids[check.keyword],
            *_history_of(check, serial_number),
        )
        for serial_number, check in enumerate(saved.checks, 1)
    ]
    edits: list[tuple[Any, ...]] = [
        (ids[c.keyword], c.keyword, c.change, _stored_value(c, ids), *_history_of(c))
        for c in saved.word_changes
    ]
    known = set(snapshot.catalogue.words["id"])
    edits += [
        (ids[k], k, MERGE_TARGET, None, 1, *[None] * 4) for k in targets if ids[k] not in known
    ]
    shapes = [(*_as_drawn(s, ids[s.keyword]), *_history_of(s)) for s in saved.shapes]
    return [decisions, checks, edits, shapes]


def _history_of(entry: Entry, serial_number: int = 0) -> tuple[Any, ...]:
    said = to_nanoseconds(entry.time) if entry.time else serial_number
    return said, entry.step, entry.by, entry.undoes, entry.redoes


def _as_drawn(shape: SavedShape, key: str) -> DrawnShape:
    said = key, shape.keyword, shape.present
    if shape.id is None:
        return DrawnShape.completeness(shape.picture, *said)
    return DrawnShape(shape.picture, shape.id, *said, shape.kind, shape.stored_geometry())


def _stored_value(change: SavedChange, ids: Mapping[str, str]) -> str | None:
    if change.value is None:
        return None
    if change.change == "search_only":
        return "yes"
    return ids[str(change.value)] if change.change == "merged" else str(change.value)


def _word_ids(snapshot: Snapshot, keywords: Iterable[str]) -> dict[str, str]:
    """Find this store's id for each keyword, or make a new one. Two words never share an id."""
    vocabulary = snapshot.labels_with_ignored().vocabulary
    stored = vocabulary.rows()
    for journal in JOURNALS:
        rows = journal.rows(snapshot.store)[["key", "keyword"]].drop_duplicates()
        stored += rows.itertuples(index=False, name=None)
    exact = {_spelling(keyword): word for word, keyword in reversed(stored)}
    spellings = {keyword: _spelling(keyword) for keyword in keywords}
    ids = {spelling: exact[spelling] for spelling in spellings.values() if spelling in exact}
    given, taken = set(ids.values()), {word for word, _ in stored}
    for spelling in (s for s in spellings.values() if s not in ids):
        # The store may have the word under other parents, or by another name.
        found, name = vocabulary.as_typed(spelling), last_name(spelling)
        if found and found[0] in taken and found[0] not in given:
            word = found[0]
        else:
            word = unused_id(spelling if name in taken else name, taken)
        ids[spelling] = word
        given.add(word)
        taken.add(word)
    return {keyword: ids[spelling] for keyword, spelling in spellings.items()}


def _spelling(keyword: str) -> str:
    return normalise(LEVEL_MARK.join(levels(keyword)))


def _new_rows(
    journal: Journal, given: pd.DataFrame, stored: pd.DataFrame, now: int
) -> pd.DataFrame:
    """Return the `given` rows that are not among the `stored`, marked as loaded at the time `now`.

    An open question is new only if the store has no row on its subject.
    """
    given, times = given.sort_values("time", kind="stable"), _times_by_subject(journal, stored)
    is_new = [
        own not in times or (said not in times[own] and said >= FIRST_REAL_TIME)
        for own, said in zip(_subjects(journal, given), given.time, strict=True)
    ]
    rows = given.loc[is_new]
    # The rows' times of arrival keep the order in which the answers were given.
    return rows.assign(loaded=now + pd.factorize(rows.time)[0])


def _are_later(journal: Journal, given: pd.DataFrame, stored: pd.DataFrame) -> list[bool]:
    """Tell for each subject of the `given` rows whether they say something later than the store."""
    given = given[given.aspect != MERGE_TARGET] if journal is WORD_EDITS else given
    times = _times_by_subject(journal, stored)
    return [
        own not in times or max(said) > max(FIRST_REAL_TIME - 1, *times[own])
        for own, said in _times_by_subject(journal, given).items()
    ]


def _times_by_subject(journal: Journal, rows: pd.DataFrame) -> dict[Any, set[int]]:
    times = defaultdict(set)
    for own, said in zip(_subjects(journal, rows), rows.time, strict=True):
        times[own].add(said)
    return dict(times)


def _subjects(journal: Journal, rows: pd.DataFrame) -> Iterable[Any]:
    """Yield what each row is about, such as one picture and word."""
    return rows[list(journal.subject)].itertuples(index=False, name=None)
