"""Save all that people did in a store to one file, even if the store is damaged."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.io.atomic_write import replacing
from annotate_dask.io.permissions import create_private
from annotate_dask.keywords import last_name, normalise
from annotate_dask.review.answers_file import (
    LISTS,
    SAVED_SETTINGS,
    AnswersFile,
    Entry,
    SavedChange,
    SavedCheck,
    SavedDecision,
    SavedGeometry,
    SavedShape,
    from_nanoseconds,
    to_nanoseconds,
)
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store, StoreError
from annotate_storage.decisions import (
    ALL_WORDS,
    CHECKS,
    COMPLETENESS,
    DECISIONS,
    JOURNALS,
    MERGE_TARGET,
    WORD_EDITS,
)
from annotate_storage.journal import FIRST_REAL_TIME, SET_ASIDE, Journal
from annotate_storage.schema import MANIFEST, Manifest
from annotate_storage.store import Damaged


class Saved(NamedTuple):
    """The outcome of `save_answers`: how many entries it wrote, and what it could not read."""

    decisions: int
    checks: int
    word_changes: int
    shapes: int
    unreadable: list[str]


def save_answers(location: str, path: str) -> Saved:
    """Write a store's answers to a file that only its owner can read.

    An existing file is replaced only if it has saved answers, and none of them would be lost.
    """
    store = _open_even_if_damaged(location)
    if not path or files.is_remote(path):
        raise InputError(f"answers are saved on a disk: name a file there, not {path!r}")
    saved, target = collect_answers(store), Path(path).expanduser()
    with files.naming(path):
        if target.exists():
            _require_replaceable(target, saved, store)
            target.chmod(0o600)
        with replacing(target) as draft:
            if not draft.exists():
                create_private(draft)
            draft.write_bytes(saved.to_bytes())
    counts = len(saved.decisions), len(saved.checks), len(saved.word_changes), len(saved.shapes)
    return Saved(*counts, saved.unreadable)


def collect_answers(store: Store) -> AnswersFile:
    """Gather all of a store's answers that can still be read, even withdrawn and undone ones."""
    journals, errors = zip(*(journal.salvage(store) for journal in JOURNALS), strict=True)
    decisions, checks, _, shapes = journals
    unreadable = [
        f"{error.path}: {error.cause}. The answers in it are missing."
        for damage in errors
        for error in damage
    ]
    store_id, settings, known, images = None, {}, {}, {}
    try:
        snapshot = Snapshot(store)
        snapshot.require_store()
        store_id, settings = snapshot.manifest.id, _settings_of(snapshot.manifest)
        known = dict(snapshot.catalogue.words.to_numpy().tolist())
        pictures = pd.concat([decisions.picture, checks.picture, shapes.picture])
        shown = snapshot.catalogue.files_showing(pictures)
        images = dict(zip(shown.picture, map(_without_server, shown.image), strict=True))
    except Damaged as error:
        unreadable.append(f"{error.path}: {error.cause}. Only the photos' names are missing.")
    keywords = {row.key: row.keyword for rows in journals for row in rows.itertuples()} | known

    def keyword_of(row: Any) -> str:
        # The word may have other parents than when the answer was given.
        today = keywords[row.key]
        return str(row.keyword if normalise(row.keyword) == normalise(today) else today)

    def on_picture(row: Any) -> dict[str, Any]:
        return _history_of(row) | {
            "image": images.get(row.picture),
            "keyword": keyword_of(row),
            "present": None if pd.isna(row.present) else bool(row.present),
            "picture": row.picture,
        }

    def as_entry(journal: Journal, row: Any) -> Entry:
        time = from_nanoseconds(row.time)
        if journal is DECISIONS:
            return SavedDecision(**on_picture(row), time=time)
        if journal is CHECKS:
            return SavedCheck(
                **on_picture(row),
                drawn_for="all words" if row.scope == ALL_WORDS else "this word",
                time=time if row.time >= FIRST_REAL_TIME else None,
            )
        if journal is WORD_EDITS:
            said: dict[str, Any] = {"keyword": keyword_of(row), "value": _value_of(row, keywords)}
            return SavedChange(**_history_of(row) | said, change=row.aspect, time=time)
        return SavedShape(
            **on_picture(row),
            id=None if row.kind == COMPLETENESS else row.id,
            kind=row.kind,
            geometry=None
            if pd.isna(row.geometry)
            else SavedGeometry.model_validate_json(row.geometry),
            time=time,
        )

    lists: dict[str, Any] = {}
    for name, journal, rows in zip(LISTS, JOURNALS, journals, strict=True):
        rows = rows[rows.aspect != MERGE_TARGET] if journal is WORD_EDITS else rows
        holds = _says_what_holds(journal, rows)
        lists[name] = [as_entry(journal, row) for row in rows[holds].itertuples()]
        lists[f"earlier_{name}"] = [as_entry(journal, row) for row in rows[~holds].itertuples()]
    return AnswersFile(store=store_id, unreadable=unreadable, settings=settings, **lists)


def _says_what_holds(journal: Journal, rows: pd.DataFrame) -> NDArray[np.bool_]:
    """Mark one row on each subject: the one that stands, or else the one that undid the last."""
    standing = journal.settle(rows).query("time > 0")
    chosen = pd.concat([rows, standing]).drop_duplicates(list(journal.subject), keep="last")
    return np.asarray(rows.index.isin(chosen.index))


def _history_of(row: Any) -> dict[str, Any]:
    names = ("step", "by", "undoes", "redoes") if row.time >= FIRST_REAL_TIME else ()
    return {name: getattr(row, name) for name in names if pd.notna(getattr(row, name))}


def _settings_of(manifest: Manifest) -> dict[str, Any]:
    """Return the settings that are saved with the answers.

    The sources may be elsewhere when the file is loaded, so their exclusions become one list.
    """
    holders = manifest.settings, *(facts.settings for facts in manifest.sources.values())
    exclude = sorted({pattern for own in holders for pattern in own.get("exclude") or ()})
    stored = manifest.settings | {"exclude": exclude}
    return {name: stored[name] for name in SAVED_SETTINGS if stored.get(name)}


def _open_even_if_damaged(location: str) -> Store:
    try:
        return Store.open(location)
    except Damaged as damage:
        return damage.store
    except StoreError:
        store = Store(files.resolve(os.getcwd(), os.path.expanduser(location)))
        is_local_store = not files.is_remote(location) and any(
            os.path.isdir(store.url(journal.folder)) for journal in JOURNALS
        )
        if is_local_store and not store.exists(MANIFEST):
            return store
        raise


def _without_server(image: str) -> str:
    """Reduce a URL to its file's name, since the rest may hold a password or a signature."""
    return image.partition("?")[0].rpartition("/")[2] if files.is_remote(image) else image


def _value_of(edit: Any, keywords: dict[str, str]) -> bool | float | str | None:
    if pd.isna(edit.value):
        return None
    match edit.aspect:
        case "merged":
            # Without the catalogue we have only the id, which is the word's first name.
            return keywords.get(edit.value) or str(edit.value)
        case "threshold":
            return float(edit.value)
        case "search_only":
            return True
    return str(edit.value)


def _require_replaceable(target: Path, saved: AnswersFile, store: Store) -> None:
    """Raise `InputError` if replacing the file `target` by `saved` would lose anything."""
    if not target.is_file():
        raise InputError("it is a folder" if target.is_dir() else "it is not a file")
    if not (data := target.read_bytes()):
        return
    try:
        earlier = AnswersFile.from_bytes(data)
    except InputError as error:
        raise InputError(f"it was not overwritten, so name a new file ({error})") from None
    times = dict(sorted((subject, time) for _, subject, time in _statements(saved)))
    lost = [entry for entry, subject, time in _statements(earlier) if times.get(subject, -1) < time]
    is_whole = not saved.unreadable and not store.children(SET_ASIDE)
    if lost and is_whole and earlier.store == saved.store:
        # `clean` erases departed photos' shapes, and the answers on words that only those had.
        catalogue = Snapshot(store).catalogue
        names, shown = set(map(last_name, catalogue.words.keyword)), set(catalogue.files.picture)
        lost = [entry for entry in lost if last_name(entry.keyword) in names]
        lost = [e for e in lost if not isinstance(e, SavedShape) or e.picture in shown]
    if lost:
        raise InputError(
            f"it was not overwritten, because the store lacks {len(lost):,} of its answers. Name a "
            "new file, or first load this one with `annotate answers --load`"
        )


def _statements(saved: AnswersFile) -> Iterator[tuple[Entry, tuple[str, ...], int]]:
    """Yield each entry of `saved`, with a key for what it is about, and its time.

    The key names the word without its parents, which may have changed between two files.
    """
    saved = saved.with_history()
    for decision in saved.decisions:
        subject = decision.picture, last_name(decision.keyword)
        yield decision, subject, to_nanoseconds(decision.time)
    for check in saved.checks:
        if check.time:
            question = check.picture, last_name(check.keyword), check.drawn_for
            yield check, question, to_nanoseconds(check.time)
    for change in saved.word_changes:
        yield change, (change.change, last_name(change.keyword)), to_nanoseconds(change.time)
    for shape in saved.shapes:
        drawn = "shape", shape.picture, shape.id or f"{shape.kind}:{last_name(shape.keyword)}"
        yield shape, drawn, to_nanoseconds(shape.time)
