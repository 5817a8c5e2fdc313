"""The history of what people did in a store, and undoing any step of it.

A step is one batch of decisions, of answers in a spot check, of changes of words, or of shapes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd

from annotate_dask.errors import InputError
from annotate_dask.keywords import last_name, levels, normalise
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.labels.word_edits import Edits
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import (
    CHECKS,
    COMPLETENESS,
    DECISIONS,
    DRAWN_SHAPES,
    JOURNALS,
    WORD_EDITS,
)
from annotate_storage.journal import FIRST_REAL_TIME, Journal, is_undo_or_redo, undone_steps
from annotate_storage.tables import among, joined

Kind = Literal["decisions", "spot check", "words", "shapes"]

#: The most pictures that a step lists, and the most things that its summary names.
MOST_PICTURES, MOST_NAMED = 6, 4
_KINDS: dict[Journal, Kind] = {
    DECISIONS: "decisions",
    CHECKS: "spot check",
    WORD_EDITS: "words",
    DRAWN_SHAPES: "shapes",
}


class Step(NamedTuple):
    """One thing that a person did.

    Attributes
    ----------
    time : when it was done, such as ``2026-05-01T09:30:00Z``.
    by, undone_by : the names that its author, and whoever undid it, gave.
    summary : a sentence that says what was done.
    pictures : the ids of the first few pictures that it is about.
    replaced : whether later steps have replaced all of it, so that undoing it changes nothing.
    """

    id: str
    time: str
    by: str | None
    kind: Kind
    summary: str
    pictures: list[str]
    undone: bool
    undone_by: str | None
    replaced: bool


class History(NamedTuple):
    """Some `steps`, the latest first, out of a `total`. `authors` has all names that were given."""

    steps: list[Step]
    total: int
    authors: list[str]


def read_history(
    snapshot: Snapshot, limit: int | None = None, offset: int = 0, by: str | None = None
) -> History:
    """Return the steps that everyone took, or those of the person who gave the name `by`."""
    firsts = joined(
        *(
            rows[(rows.time >= FIRST_REAL_TIME) & ~is_undo_or_redo(rows)][["step", "time", "by"]]
            for rows in (journal.rows(snapshot.store) for journal in JOURNALS)
        )
    ).drop_duplicates("step")
    chosen = firsts if by is None else firsts[firsts.by == by]
    ids = chosen.sort_values("time", ascending=False).step.iloc[offset:].iloc[:limit].tolist()
    return History(find_steps(snapshot, ids), len(chosen), sorted(firsts.by.dropna().unique()))


def find_steps(snapshot: Snapshot, ids: Sequence[str]) -> list[Step]:
    """Return the steps with these ids, in that order. Unknown ids are left out."""
    found = {step.id: step for journal in JOURNALS for step in _steps(snapshot, journal, ids)}
    return [found[one] for one in ids if one in found]


def undo(snapshot: Snapshot, ids: Sequence[str]) -> None:
    """Let the store be as if these steps had never been taken. Later steps stay as they are."""
    _turn(snapshot, ids, undo=True)


def redo(snapshot: Snapshot, ids: Sequence[str]) -> None:
    """Bring back steps that were undone, each in its old place in the history."""
    _turn(snapshot, ids, undo=False)


def _turn(snapshot: Snapshot, ids: Sequence[str], *, undo: bool) -> None:
    snapshot.require_store()
    store, due, unknown = snapshot.store, {}, set(ids)
    for journal in JOURNALS:
        rows = journal.rows(store)
        own = rows[among(rows.step, ids) & (rows.time >= FIRST_REAL_TIME) & ~is_undo_or_redo(rows)]
        unknown -= set(own.step)
        undone = undone_steps(rows)
        if steps := [step for step in own.step.unique() if (step in undone) != undo]:
            due[journal] = steps
    if unknown:
        raise InputError(f"the history has no step {min(unknown)!r}")
    if WORD_EDITS in due:
        _require_distinct_names(snapshot, due[WORD_EDITS], undo)
    for journal, steps in due.items():
        journal.turn(store, steps, undo=undo)


def _require_distinct_names(snapshot: Snapshot, steps: Sequence[str], undo: bool) -> None:
    """Raise `InputError` if a word would get back a name that another has taken since."""
    rows, vocabulary = WORD_EDITS.rows(snapshot.store), snapshot.labels_with_ignored().vocabulary
    undone = undone_steps(rows).keys() ^ set(steps)
    then = Edits.of(
        WORD_EDITS.settle(rows[~is_undo_or_redo(rows) & ~among(rows.step, list(undone))])
    )
    for word in rows.key[among(rows.step, steps) & (rows.aspect == "name")]:
        name = then.names.get(word) or levels(vocabulary.stored_keyword(word))[-1]
        is_new_name_of_another = any(
            other != word and normalise(own) == normalise(name) for other, own in then.names.items()
        )
        is_taken = word in then.names and vocabulary.has_name(name)
        if is_new_name_of_another or (is_taken and vocabulary.unmerged_id(name) != word):
            raise InputError(
                f"that cannot be {'undone' if undo else 'done again'}, because another word is now "
                f"called {name}: rename that one first"
            )


def _steps(snapshot: Snapshot, journal: Journal, ids: Sequence[str]) -> list[Step]:
    everything = journal.rows(snapshot.store)
    if not among(everything.step, ids).any():
        return []
    undone, standing = undone_steps(everything), set(journal.latest(snapshot.store).step)
    rows = everything[~is_undo_or_redo(everything)]
    rows = rows.assign(is_change=rows.duplicated(list(journal.subject)))
    rows, images = rows[among(rows.step, ids)], {}
    if journal is not WORD_EDITS:
        files = snapshot.catalogue.files_showing(rows.picture)
        images = dict(zip(files.picture, files.image, strict=True))
    by_step, vocabulary = defaultdict(list), snapshot.labels().vocabulary
    for row in rows.itertuples():
        by_step[row.step].append(row)

    def as_step(own: list[Any]) -> Step:
        first, pictures = own[0], []
        if journal is WORD_EDITS:
            summary = _summary_of_edit(own, vocabulary)
        else:
            # An edited photo has its answers under its old picture too.
            own = [row for row in own if row.picture in images] or own
            pictures = list(dict.fromkeys(row.picture for row in own if row.picture in images))
            summary = _summary_on_pictures(journal, own, vocabulary, images)
        return Step(
            first.step,
            f"{pd.Timestamp(first.time):%Y-%m-%dT%H:%M:%SZ}",
            None if pd.isna(first.by) else first.by,
            _KINDS[journal],
            f"{summary[0].upper()}{summary[1:]}.",
            pictures[:MOST_PICTURES],
            first.step in undone,
            undone.get(first.step),
            first.step not in undone and first.step not in standing,
        )

    return list(map(as_step, by_step.values()))


def _summary_on_pictures(
    journal: Journal, rows: list[Any], vocabulary: Vocabulary, images: dict[str, str]
) -> str:
    """Say what some rows on pictures did, such as "said yes to “cow” in 3 pictures"."""
    pictures = defaultdict(list)
    for row in rows:
        word = _name(vocabulary, row.key, row.keyword)
        pictures[_deed(journal, row), word].append(row.picture)
    parts = []
    for (deed, word), own in pictures.items():
        (picture, n), *others = Counter(own).most_common()
        name = images.get(picture, "a picture that has left").partition("?")[0].rpartition("/")[2]
        times = f" ({n} times)" * (n > 1 and not others)
        parts.append(
            f"{deed} {word} in {f'{len(others) + 1:,} pictures' if others else name}{times}"
        )
    return "in a spot check, " * (journal is CHECKS) + _listed(parts, "; ")


def _deed(journal: Journal, row: Any) -> str:
    present = None if pd.isna(row.present) else bool(row.present)
    if journal is not DRAWN_SHAPES:
        return {True: "said yes to", False: "said no to", None: "withdrew the answer on"}[present]
    if row.kind == COMPLETENESS:
        return "said that there is no more" if present else "said that there may be more"
    verb = "deleted" if present is None else "changed" if row.is_change else "drew"
    shape = "an outline" if row.kind == "outline" else f"a {row.kind}"
    return f"{verb} {shape} {'that is not' if present is False else 'of'}"


def _summary_of_edit(rows: list[Any], vocabulary: Vocabulary) -> str:
    key, keyword, aspect, value = (getattr(rows[0], name) for name in WORD_EDITS.columns)
    word = _name(vocabulary, key, keyword)
    if aspect == "name":
        first = f"“{levels(keyword)[-1]}”"
        return (
            f"gave {first} its first name back"
            if pd.isna(value)
            else f"renamed {first} to “{value}”"
        )
    if pd.isna(value):
        return (
            f"removed the description of {word}"
            if aspect == "description"
            else f"took back a change of {word}"
        )
    words = _listed([_name(vocabulary, row.key, row.keyword) for row in rows], ", ")
    return {
        "merged": f"merged {word} into “{vocabulary.name_of(value)}”",
        "search_only": f"kept {words} for search only",
        "threshold": f"set the threshold of {word} to {value}",
        "description": f"described {word} as “{value}”",
        "one_of": f"put {words} in a group of words that exclude each other",
    }.get(aspect, f"dismissed a proposal on {word}")


def _name(vocabulary: Vocabulary, word: str, keyword: str) -> str:
    """Quote a word's name of today, or its stored one if only undone answers have the word."""
    name = vocabulary.name_of(word)
    is_only_an_id = name == word and last_name(keyword) == word.rstrip("+")
    return f"“{levels(keyword)[-1] if is_only_an_id else name}”"


def _listed(parts: list[str], separator: str) -> str:
    more = [f"and {len(parts) - MOST_NAMED:,} more"] * (len(parts) > MOST_NAMED)
    return separator.join([*parts[:MOST_NAMED], *more])
