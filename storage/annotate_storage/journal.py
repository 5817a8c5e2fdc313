"""Journals: logs of people's answers, which can be written at any time without the store's lock.

Each batch of rows is one small Parquet file. Every row carries its time, and the latest row on a
subject wins. The files can therefore be read in any order, and any writer may merge them into one.

A journal is also the history of what people did. The rows of one batch are a *step*, and they are
kept when later rows supersede them. Undoing a step adds rows that name it, and the journal then
reads as if the step had never been taken.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from annotate_storage.changes import ANSWERED, note_answers, unless_changed
from annotate_storage.store import Damaged, Store, StoreError, new_id

T = TypeVar("T")

#: A writer that finds this many files in a journal merges them first.
MOST_FILES = 32
#: The folder for damaged files. Nothing reads or removes them.
SET_ASIDE = "set-aside"
#: The last columns of every journal. `time` is when a person said it, in nanoseconds since 1970.
#: `loaded` is when the row came from a file of saved answers, or 0 if it was said in this store.
#: `step` is the id of the row's batch, and `by` the name that its author gave. A row that `undoes`
#: or `redoes` a step has that step's id there, and says nothing itself.
HISTORY = [
    *((name, pa.int64()) for name in ("time", "loaded")),
    *((name, pa.string()) for name in ("step", "by", "undoes", "redoes")),
]
#: A file leaves out those of these columns that have nothing but their default.
_DEFAULTS = {"loaded": 0, "step": None, "by": None, "undoes": None, "redoes": None}
#: The lowest `time` that is a real time. A lower one is the serial number of a placeholder row,
#: which any real row supersedes.
FIRST_REAL_TIME = 10**12
#: The form of a step's id.
STEP_ID = "[0-9A-Za-z_-]{1,64}"


class Signature(NamedTuple):
    """The author's name and the id for the rows that are added, and the `steps` taken so far."""

    by: str | None
    step: str | None
    steps: list[str]


_SIGNATURE: ContextVar[Signature | None] = ContextVar("signature", default=None)


@contextmanager
def signed(by: str | None, step: str | None = None) -> Iterator[Signature]:
    """Record the author's name, and perhaps a step's id, with the rows added in this block."""
    signature = Signature(" ".join((by or "").split()) or None, step, [])
    token = _SIGNATURE.set(signature)
    try:
        yield signature
    finally:
        _SIGNATURE.reset(token)


class DamagedJournal(Damaged):
    """A file of people's answers cannot be read."""

    def __str__(self) -> str:
        return (
            f"{super().__str__()}. It holds people's answers. Put back a copy of it, or go on "
            "without it: `annotate answers --set-aside` keeps the file, and says what may be lost"
        )


@dataclass(frozen=True, eq=False)
class Journal:
    """The layout of one journal, with the methods that read and write it in a store.

    `subject` names the columns that say what a row is about, such as a picture and a word. A later
    row on the same subject supersedes an earlier one. `values` names the columns that hold what is
    said of it. `schema` must end with `HISTORY`. With `keeps_subjects`, a subject whose rows are
    all undone is still listed, with null values.
    """

    folder: str
    schema: pa.Schema
    subject: tuple[str, ...]
    values: tuple[str, ...]
    keeps_subjects: bool = False

    @property
    def columns(self) -> list[str]:
        """The names of the journal's own columns, which come before `HISTORY`."""
        return list(self.schema.names[: -len(HISTORY)])

    def latest(self, store: Store) -> pd.DataFrame:
        """Return the latest row on each subject that has not been undone, oldest first.

        The frame is cached until the journal changes, so callers must not modify it.
        """
        return self._with_listing(store, lambda names: _latest(self, store, names))

    def rows(self, store: Store) -> pd.DataFrame:
        """Return all rows, oldest first, even superseded and undone ones. They are cached too."""
        return self._read(store)[1]

    def settle(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return what `latest` would, if the journal had only these of its `rows`."""
        if (is_turn := is_undo_or_redo(rows)).any():
            undone, rows = list(undone_steps(rows)), rows[~is_turn]
            is_undone = rows.step.isin(undone)
            blanks = self._blanked(rows[is_undone & self.keeps_subjects]).assign(time=0)
            rows = pd.concat([blanks, rows[~is_undone]])
        rows = rows.drop(columns=["by", "undoes", "redoes"])
        return rows.drop_duplicates(list(self.subject), keep="last")

    def add(self, store: Store, rows: Iterable[Sequence[Any]]) -> None:
        """Store a batch of rows atomically, as one step at this time. The rows lack `HISTORY`."""
        self._add_step(store, pd.DataFrame(rows, columns=self.columns))

    def turn(self, store: Store, steps: Sequence[str], *, undo: bool) -> None:
        """Undo some of the journal's steps, or bring them back."""
        rows = self.rows(store)
        # Each subject gets a row, so that dropping some subjects leaves the others undone.
        own = self._blanked(rows[rows.step.isin(steps)])
        self._add_step(
            store, own[self.columns].assign(**{"undoes" if undo else "redoes": own.step})
        )

    def add_placeholders(self, store: Store, rows: Iterable[Sequence[Any]]) -> None:
        """Store rows dated before any real answer, so that none replaces one, even a loaded one."""
        times = self._times_before_adding(store)
        serial_number = times[times < FIRST_REAL_TIME].max(initial=0) + 1
        self.write(store, pd.DataFrame(rows, columns=self.columns).assign(time=serial_number))

    def write(self, store: Store, rows: pd.DataFrame) -> str:
        """Store rows that already have their times as a new file, and return the file's name."""
        name = f"{new_id()}.parquet"
        left_out = {own for own in _DEFAULTS if own not in rows or not any(rows[own].dropna())}
        schema = pa.schema(field for field in self.schema if field.name not in left_out)
        table = pa.Table.from_pandas(rows, schema, preserve_index=False)
        store.write_table(f"{self.folder}/{name}", table)
        note_answers(store)
        return name

    def salvage(self, store: Store) -> tuple[pd.DataFrame, list[DamagedJournal]]:
        """Read all files without the cache, and skip those that are damaged.

        Returns the `rows`, and an error for each damaged file.
        """
        while True:
            names, tables, damage = self._list(store), [], []
            for name in names:
                try:
                    tables.append(self._read_file(store, name))
                except DamagedJournal as error:
                    damage.append(error)
            # A file that another writer has merged away is not damaged.
            if not damage or names == self._list(store):
                return self._join(tables), damage

    def set_aside(self, store: Store) -> dict[str, DamagedJournal]:
        """Move the damaged files out of the journal. Returns their errors, by their new paths."""
        moved = {}
        for error in self.salvage(store)[1]:
            path = f"{SET_ASIDE}/{error.path}"
            while store.exists(path):
                path += ".again"
            store.write_bytes(path, store.fs.cat_file(store.url(error.path)))
            store.remove(error.path)
            note_answers(store)
            moved[path] = error
        return moved

    def merge(self, store: Store) -> None:
        """Replace all of the journal's files by one that holds their rows."""
        names, rows = self._read(store)
        if names:
            self._replace(store, names, rows)

    def drop(self, store: Store, is_dropped: Callable[[pd.DataFrame], ArrayLike]) -> None:
        """Permanently remove the rows that `is_dropped` selects, including superseded ones.

        `is_dropped` takes a frame of rows and returns a boolean mask. Only the files that hold such
        a row are rewritten, so other writers may go on meanwhile.
        """

        def remainders(names: Sequence[str]) -> dict[str, pd.DataFrame]:
            files = {name: _as_frame(_file(self, store, name)) for name in names}
            masks = {name: np.asarray(is_dropped(rows), bool) for name, rows in files.items()}
            return {name: files[name][~mask] for name, mask in masks.items() if mask.any()}

        # Look again each time: another writer may have merged the rows into a new file.
        while kept := self._with_listing(store, remainders):
            self._replace(store, tuple(kept), pd.concat(kept.values()))

    def _replace(self, store: Store, names: Sequence[str], rows: pd.DataFrame) -> None:
        """Replace the journal files `names` by one with `rows`, unless another writer is first."""
        written = [self.write(store, rows)] if len(rows) else []
        # The other writer may have dropped rows, which our file would bring back.
        was_overtaken = not set(names) <= set(self._list(store))
        for name in written if was_overtaken else names:
            store.remove(f"{self.folder}/{name}")
        note_answers(store)

    def _read(self, store: Store) -> tuple[tuple[str, ...], pd.DataFrame]:
        return self._with_listing(store, lambda names: (names, _rows(self, store, names)))

    def _with_listing(self, store: Store, read: Callable[[tuple[str, ...]], T]) -> T:
        """Call `read` with the files' names, and again if another writer merges them meanwhile."""
        names = unless_changed(store, ANSWERED, self.folder, lambda: self._list(store))
        while True:
            try:
                return read(names)
            except StoreError:
                listed, names = names, self._list(store)
                if names == listed:
                    raise

    def _list(self, store: Store) -> tuple[str, ...]:
        return tuple(name for name in store.children(self.folder) if name.endswith(".parquet"))

    def _times_before_adding(self, store: Store) -> NDArray[np.int64]:
        if len(self._list(store)) >= MOST_FILES:
            self.merge(store)
        return np.asarray(self.rows(store).time, np.int64)

    def _add_step(self, store: Store, rows: pd.DataFrame) -> None:
        times = self._times_before_adding(store)
        by, step, steps = _SIGNATURE.get() or Signature(None, None, [])
        # A clock that was set back must not put an undo before what it undoes.
        now = max(time.time_ns(), times.max(initial=0) + 1, FIRST_REAL_TIME)
        self.write(store, rows.assign(time=now, step=step, by=by))
        if not {"undoes", "redoes"} & set(rows):
            steps.append(step or f"{self.folder[0]}{now}")

    def _blanked(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(**{name: rows[name].mask(rows.time >= 0) for name in self.values})

    def _read_file(self, store: Store, name: str) -> pa.Table:
        path = f"{self.folder}/{name}"
        try:
            table = store.read_table(path)
        except Damaged as damage:
            raise DamagedJournal(store, path, damage.cause.rstrip(". \n")) from None
        for own, default in _DEFAULTS.items():
            if own not in table.column_names:
                value = pa.scalar(default, self.schema.field(own).type)
                table = table.append_column(own, pa.repeat(value, len(table)))
        if len(table.schema) != len(self.schema) or set(table.schema) != set(self.schema):
            raise DamagedJournal(store, path, "it has the wrong columns")
        # A step that was given no id is named after its journal and its time.
        by_time = pc.binary_join_element_wise(self.folder[0], table["time"].cast(pa.string()), "")
        steps = pc.coalesce(table["step"], by_time)
        return table.drop_columns("step").append_column("step", steps).select(self.schema.names)

    def _join(self, tables: Iterable[pa.Table]) -> pd.DataFrame:
        rows = _as_frame(pa.concat_tables([self.schema.empty_table(), *tables]).sort_by("time"))
        is_superseded = rows.duplicated(list(self.subject), keep="last")
        rows = rows[(rows.time >= FIRST_REAL_TIME) | ~is_superseded]
        # Two writers that merge at once may both leave a copy of a row.
        return rows.drop_duplicates([*self.subject, "time", "undoes", "redoes"], keep="last")


def is_undo_or_redo(rows: pd.DataFrame) -> pd.Series:
    """Mark those of a journal's `rows` that only undo a step or bring one back."""
    return rows.undoes.notna() | rows.redoes.notna()


def undone_steps(rows: pd.DataFrame) -> dict[str, str | None]:
    """Return the ids of the undone steps in a journal's `rows`, each with who undid it."""
    turns = rows[is_undo_or_redo(rows)]
    undone = turns[
        ~turns.undoes.fillna(turns.redoes).duplicated(keep="last") & turns.undoes.notna()
    ]
    return {row.undoes: None if pd.isna(row.by) else row.by for row in undone.itertuples()}


def arrival_times(rows: pd.DataFrame) -> pd.Series:
    """Return when each journal row reached this store, in nanoseconds since 1970.

    A model that was trained before that time has not learned from the row.
    """
    return rows.time.mask(rows.loaded > 0, rows.loaded).astype(np.int64)


@lru_cache(maxsize=12)
def _latest(journal: Journal, store: Store, names: tuple[str, ...]) -> pd.DataFrame:
    return journal.settle(_rows(journal, store, names))


@lru_cache(maxsize=8)
def _rows(journal: Journal, store: Store, names: tuple[str, ...]) -> pd.DataFrame:
    return journal._join(_file(journal, store, name) for name in names)


@lru_cache(maxsize=4 * MOST_FILES)
def _file(journal: Journal, store: Store, name: str) -> pa.Table:
    return journal._read_file(store, name)


def _as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
