"""What people say between runs. Writing it needs no lock.

Each batch is one small file. Every row carries its time, and the latest on one subject stands.
Files can so be read in any order, and any writer may merge them into one.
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
from numpy.typing import ArrayLike

from annotate_storage.store import Store, StoreError, new_id

T = TypeVar("T")

MOST_FILES = 32


@dataclass(frozen=True, eq=False)
class Journal:
    """The last column of `schema` is `time`, in nanoseconds since 1970."""

    folder: str
    schema: pa.Schema
    subject: tuple[str, ...]

    def latest(self, store: Store) -> pd.DataFrame:
        """The last row on each subject, oldest first. Read-only.

        It is the same object for as long as nothing is written.
        """
        return self._read(store)[1]

    def add(self, store: Store, rows: Iterable[Sequence[Any]]) -> None:
        """Store a batch of rows without their time, whole or not at all."""
        if len(self._list(store)) >= MOST_FILES:
            self.merge(store)
        earlier = self.latest(store)
        # A clock that was set back must not put an undo before what it undoes.
        now = max(time.time_ns(), int(earlier.time.max()) + 1 if len(earlier) else 0)
        self.write(store, pd.DataFrame(rows, columns=self.schema.names[:-1]).assign(time=now))

    def write(self, store: Store, rows: pd.DataFrame) -> str:
        """Store rows that have their time already. Returns the new file's name."""
        name = f"{new_id()}.parquet"
        table = pa.Table.from_pandas(rows, self.schema, preserve_index=False)
        store.write_table(f"{self.folder}/{name}", table)
        return name

    def merge(self, store: Store) -> None:
        """Replace all files by one, which holds the last row on each subject."""
        names, latest = self._read(store)
        if names:
            self._replace(store, names, latest)

    def drop(self, store: Store, is_dropped: Callable[[pd.DataFrame], ArrayLike]) -> None:
        """Remove rows for good, superseded ones too. `is_dropped` gives a mask for a frame of rows.

        Only the files that hold such a row are rewritten, so other writers may go on meanwhile.
        """

        def remainders(names: Sequence[str]) -> dict[str, pd.DataFrame]:
            files = {name: _as_frame(_file(store, f"{self.folder}/{name}")) for name in names}
            masks = {name: np.asarray(is_dropped(rows), bool) for name, rows in files.items()}
            return {name: files[name][~mask] for name, mask in masks.items() if mask.any()}

        # Look again each time: another writer may have merged the rows into a new file.
        while kept := self._with_listing(store, remainders):
            self._replace(store, tuple(kept), pd.concat(kept.values()))

    def _replace(self, store: Store, names: Sequence[str], rows: pd.DataFrame) -> None:
        """Put `rows` in the place of some files, unless another writer replaces one first."""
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


@lru_cache(maxsize=12)
def _latest(journal: Journal, store: Store, names: tuple[str, ...]) -> pd.DataFrame:
    parts = (_file(store, f"{journal.folder}/{name}") for name in names)
    table = pa.concat_tables([journal.schema.empty_table(), *parts]).sort_by("time")
    return _as_frame(table).drop_duplicates(list(journal.subject), keep="last")


def _as_frame(table: pa.Table) -> pd.DataFrame:
    return table.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)


@lru_cache(maxsize=4 * MOST_FILES)
def _file(store: Store, path: str) -> pa.Table:
    return store.read_table(path)
