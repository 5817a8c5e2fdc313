"""Journals: logs of people's answers, which can be written at any time without the store's lock.

Each batch of rows is one small Parquet file. Every row carries its time, and the latest row on a
subject wins. The files can therefore be read in any order, and any writer may merge them into one.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from annotate_storage.store import Damaged, Store, StoreError, new_id

T = TypeVar("T")

#: A writer that finds this many files in a journal merges them first.
MOST_FILES = 32
#: The folder for damaged files. Nothing reads or removes them.
SET_ASIDE = "set-aside"
#: The last columns of every journal, in nanoseconds since 1970. `time` is when a person said it.
#: `loaded` is when the row came from a file of saved answers, or 0 if it was said in this store.
TIMES = [("time", pa.int64()), ("loaded", pa.int64())]
#: The lowest `time` that is a real time. A lower one is the serial number of a placeholder row,
#: which any real row supersedes.
FIRST_REAL_TIME = 10**12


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
    row on the same subject supersedes an earlier one. `schema` must end with `TIMES`.
    """

    folder: str
    schema: pa.Schema
    subject: tuple[str, ...]

    def latest(self, store: Store) -> pd.DataFrame:
        """Return the latest row on each subject, oldest first.

        The frame is cached until the journal changes, so callers must not modify it.
        """
        return self._read(store)[1]

    def add(self, store: Store, rows: Iterable[Sequence[Any]]) -> None:
        """Store a batch of rows atomically, with the current time. The rows lack `TIMES`."""
        times = self._times_before_adding(store)
        # A clock that was set back must not put an undo before what it undoes.
        self._add_at(store, rows, max(time.time_ns(), times.max(initial=0) + 1, FIRST_REAL_TIME))

    def add_placeholders(self, store: Store, rows: Iterable[Sequence[Any]]) -> None:
        """Store rows dated before any real answer, so that none replaces one, even a loaded one."""
        times = self._times_before_adding(store)
        self._add_at(store, rows, times[times < FIRST_REAL_TIME].max(initial=0) + 1)

    def write(self, store: Store, rows: pd.DataFrame) -> str:
        """Store rows that already have their times as a new file, and return the file's name."""
        name, schema = f"{new_id()}.parquet", self.schema
        if "loaded" not in rows or not rows.loaded.any():
            schema = schema.remove(schema.get_field_index("loaded"))
        table = pa.Table.from_pandas(rows, schema, preserve_index=False)
        store.write_table(f"{self.folder}/{name}", table)
        return name

    def salvage(self, store: Store) -> tuple[pd.DataFrame, list[DamagedJournal]]:
        """Read all files without the cache, and skip those that are damaged.

        Returns the latest row on each subject, and an error for each damaged file.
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
                return self._settle(tables), damage

    def set_aside(self, store: Store) -> dict[str, DamagedJournal]:
        """Move the damaged files out of the journal. Returns their errors, by their new paths."""
        moved = {}
        for error in self.salvage(store)[1]:
            path = f"{SET_ASIDE}/{error.path}"
            while store.exists(path):
                path += ".again"
            store.write_bytes(path, store.fs.cat_file(store.url(error.path)))
            store.remove(error.path)
            moved[path] = error
        return moved

    def merge(self, store: Store) -> None:
        """Replace all of the journal's files by one that holds the latest row on each subject."""
        names, latest = self._read(store)
        if names:
            self._replace(store, names, latest)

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

    def _read(self, store: Store) -> tuple[tuple[str, ...], pd.DataFrame]:
        return self._with_listing(store, lambda names: (names, _latest(self, store, names)))

    def _with_listing(self, store: Store, read: Callable[[tuple[str, ...]], T]) -> T:
        """Call `read` with the files' names, and again if another writer merges them meanwhile."""
        names = self._list(store)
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
        return np.asarray(self.latest(store).time, np.int64)

    def _add_at(self, store: Store, rows: Iterable[Sequence[Any]], now: int) -> None:
        columns = self.schema.names[: -len(TIMES)]
        self.write(store, pd.DataFrame(rows, columns=columns).assign(time=now))

    def _read_file(self, store: Store, name: str) -> pa.Table:
        path = f"{self.folder}/{name}"
        try:
            table = store.read_table(path)
        except Damaged as damage:
            raise DamagedJournal(store, path, damage.cause.rstrip(". \n")) from None
        if "loaded" not in table.column_names:
            table = table.append_column("loaded", pa.array(np.zeros(len(table), np.int64)))
        if table.schema != self.schema:
            raise DamagedJournal(store, path, "it has the wrong columns")
        return table

    def _settle(self, tables: Iterable[pa.Table]) -> pd.DataFrame:
        table = pa.concat_tables([self.schema.empty_table(), *tables]).sort_by("time")
        return _as_frame(table).drop_duplicates(list(self.subject), keep="last")


def arrival_times(rows: pd.DataFrame) -> pd.Series:
    """Return when each journal row reached this store, in nanoseconds since 1970.

    A model that was trained before that time has not learned from the row.
    """
    return rows.time.mask(rows.loaded > 0, rows.loaded).astype(np.int64)


@lru_cache(maxsize=12)
def _latest(journal: Journal, store: Store, names: tuple[str, ...]) -> pd.DataFrame:
    return journal._settle(_file(journal, store, name) for name in names)


@lru_cache(maxsize=4 * MOST_FILES)
def _file(journal: Journal, store: Store, name: str) -> pa.Table:
    return journal._read_file(store, name)


def _as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
