"""The catalogue: tables of the sources' files, the pictures they show, and their keywords.

A *picture* is an image's content, so several files may show the same one. `schema` declares the
columns. Each table is stored in parts, which a version of the catalogue lists. A part is named by
the hash of its content, and the hashes of the rows decide where it ends (content-defined chunking).
A change therefore rewrites only the parts that it touches.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from annotate_storage import shards
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import KeyIndex, Keys, picture_keys
from annotate_storage.long_columns import page_out
from annotate_storage.read_ahead import read_each
from annotate_storage.schema import (
    ARCHIVES,
    FILES,
    FROM_REVIEW,
    GIVEN,
    KEYWORD_FILES,
    LISTS,
    PICTURES,
    SHAPES,
    WORDS,
    Manifest,
)
from annotate_storage.store import Damaged, Store, to_parquet
from annotate_storage.tables import among, as_frame, as_table, each_of, frame, joined, slices, where

FOLDER = "catalogue"
PARTS = f"{FOLDER}/parts"
#: The fewest rows in a part other than a table's last. The average part has twice as many.
FEWEST_ROWS = 8192
#: The tables in which each row belongs to one source.
BY_SOURCE = {
    "files": FILES,
    "given": GIVEN,
    "shapes": SHAPES,
    "keyword_files": KEYWORD_FILES,
    "archives": ARCHIVES,
}
TABLES = {**BY_SOURCE, "pictures": PICTURES, "words": WORDS}

#: A table in memory, or the names of its parts.
_Table: TypeAlias = pd.DataFrame | list[str]
#: A function that takes a column and returns a boolean mask of the rows to keep.
_Choice: TypeAlias = Callable[[pd.Series], Any]


class Catalogue:
    """One version of the catalogue, whose tables are each read when they are first needed.

    The methods that change a table return a new catalogue. Readers see the change only after
    `write`, once a manifest names the new version.
    """

    def __init__(self, store: Store, version: str | None, **tables: _Table) -> None:
        self._store, self._version, self._changed = store, version, tables
        self._read: dict[str, pd.DataFrame] = {}

    @classmethod
    def of(cls, store: Store, manifest: Manifest) -> Catalogue:
        """Open the catalogue that a manifest names."""
        catalogue = cls(store, manifest.catalogue)
        if manifest.is_outdated:
            from annotate_storage.migrations.stored_passwords import catalogue_without_passwords

            return catalogue_without_passwords(catalogue)
        return catalogue

    @property
    def files(self) -> pd.DataFrame:
        """The table `schema.FILES`, with a row for each file of each source."""
        return self._table("files")

    @property
    def pictures(self) -> pd.DataFrame:
        """The table `schema.PICTURES`, with a row for each picture that a shard holds."""
        return self._table("pictures")

    @property
    def given(self) -> pd.DataFrame:
        """The table `schema.GIVEN`, with a row for each keyword that a source gives a file."""
        return self._table("given")

    @property
    def shapes(self) -> pd.DataFrame:
        """The table `schema.SHAPES`, with a row for each box or outline that a source gives."""
        return self._table("shapes")

    @property
    def keyword_files(self) -> pd.DataFrame:
        """The table `schema.KEYWORD_FILES`. It is large and seldom needed, so it is not cached."""
        return self._load("keyword_files")

    @property
    def archives(self) -> pd.DataFrame:
        """The table `schema.ARCHIVES`. Like `keyword_files`, it is not cached."""
        return self._load("archives")

    @property
    def words(self) -> pd.DataFrame:
        """The table `schema.WORDS`, with the id of each word that the store has ever had."""
        return self._table("words")

    @cached_property
    def readable(self) -> pd.DataFrame:
        """The rows of `files` whose image could be read."""
        return where(self.files, self.files.picture.notna())

    @cached_property
    def distinct(self) -> pd.DataFrame:
        """The rows of `readable`, one for each file, even for a video or a file in two sources."""
        return distinct_files(self.readable)

    @cached_property
    def keywords(self) -> pd.DataFrame:
        """The rows of `given` that say that a word is present, as opposed to absent."""
        return where(self.given, among(self.given.origin, [*LISTS, FROM_REVIEW]))

    @property
    def keys(self) -> Keys:
        """The 64-bit key of each row of `pictures`, as `picture_keys` computes it."""
        return self._places.key.to_numpy()

    @cached_property
    def key_index(self) -> KeyIndex:
        """An index that finds the row of `pictures` for a picture's key."""
        return KeyIndex(self.keys)

    def is_described(self, keys: Keys) -> NDArray[np.bool_]:
        """Tell for each of the picture `keys` whether the catalogue lists a shard for it."""
        return self.key_index.rows_of(keys) >= 0

    def replace(self, **tables: _Table) -> Catalogue:
        """Return a catalogue in which the named tables are replaced."""
        changed = Catalogue(self._store, self._version, **(self._changed | tables))
        changed._read = {name: table for name, table in self._read.items() if name not in tables}
        return changed

    def of_source(self, source: str) -> pd.DataFrame:
        """Return the rows of `files` that belong to the source with this id."""
        return where(self.files, self.files.source == source)

    def with_source(self, source: str, **rows: pd.DataFrame) -> Catalogue:
        """Return a catalogue in which one source's rows of the named tables are replaced."""
        others = {name: self._rows(name, "source", lambda own: own != source) for name in rows}
        return self.replace(**{name: joined(others[name], new) for name, new in rows.items()})

    def files_showing(self, pictures: pd.Series) -> pd.DataFrame:
        """Return the rows of `files` for these picture ids, without loading the whole table."""
        if pictures.empty:
            return frame(FILES)
        return self._rows("files", "picture", lambda own: among(own, pictures))

    def with_keyword_files(self, source: str, rows: Iterable[pa.Table]) -> Catalogue:
        """Return a catalogue in which one source's rows of `keyword_files` are replaced.

        The rows are written to the store as they come, so they are never all in memory.
        """
        others = as_table(self._rows("keyword_files", "source", lambda own: own != source))
        own = (some.set_column(0, "source", pa.repeat(source, len(some))) for some in rows)
        return self.replace(keyword_files=self._write_parts("keyword_files", chain([others], own)))

    def free_memory(self) -> None:
        """Drop the cached tables. They are read again when they are next needed."""
        self._read.clear()
        for name in ("readable", "distinct", "keywords", "key_index", "_places"):
            vars(self).pop(name, None)

    @property
    def shard_names(self) -> set[str]:
        """The names of the shards that hold the catalogue's pictures."""
        return set(self.pictures.shard.unique())

    def with_finished_shards(self, features: FeatureList, own_prefix: str = "") -> Catalogue:
        """Return a catalogue that also lists the pictures of all complete shards in the store.

        This recovers the work of an interrupted run. A temporary shard counts only if its name
        begins with `own_prefix`.
        """
        listed = self.shard_names
        unlisted = (
            name
            for name in self._store.children(shards.FOLDER)
            if name not in listed
            and (
                not name.startswith(shards.TEMPORARY)
                or (own_prefix and name.startswith(own_prefix))
            )
        )

        def rows_of_shard(name: str) -> list[tuple[Any, ...]]:
            shard = shards.Shard(self._store, name)
            return shard.catalogue_rows() if shard.is_usable(features) else []

        rows = chain.from_iterable(read_each(self._store, rows_of_shard, unlisted))
        if (new := frame(PICTURES, rows)).empty:
            return self
        keys = picture_keys(new.picture)
        new = where(new, ~pd.Index(keys).duplicated() & ~self.is_described(keys))
        return self.with_pictures(self.pictures, new)

    def with_pictures(self, *rows: pd.DataFrame) -> Catalogue:
        """Return a catalogue whose table `pictures` is the concatenation of these frames."""
        return self.replace(pictures=as_frame(PICTURES, map(as_table, rows)))

    def locate(self, pictures: Iterable[str]) -> pd.DataFrame:
        """Return the rows of the table `pictures` for these ids, in the order of `rows_of`."""
        return self.pictures.iloc[self.rows_of(pictures)].reset_index(drop=True)

    def places(self, pictures: Iterable[str]) -> pd.DataFrame:
        """Look up the shard rows of these picture ids like `locate`, but using less memory.

        The result lacks the column `group`, and has the pictures' keys as `key`.
        """
        ids = pa.array(pictures, pa.large_string())
        rows = self._rows_by_shard(keys := picture_keys(ids))
        own = ids.take(KeyIndex(keys).rows_of(self.keys[rows]))
        return self._places.iloc[rows].assign(picture=own.to_pandas().array)

    def rows_of(self, pictures: Iterable[str]) -> NDArray[np.intp]:
        """Return the row numbers of these ids in the table `pictures`, grouped by shard.

        Repeated and unknown ids are left out.
        """
        return self._rows_by_shard(picture_keys(pictures))

    def write(self, version: str) -> None:
        """Store the catalogue as `version`. Only parts that the store lacks are written."""
        parts = {
            name: held if isinstance(held, list) else self._write_parts(name, [as_table(held)])
            for name, held in zip(TABLES, map(self._held, TABLES), strict=True)
        }
        self._store.write_json(f"{FOLDER}/{version}/parts.json", parts)

    @property
    def stored_parts(self) -> set[str]:
        """The names of the files in `PARTS` that the stored version lists."""
        listed = (self._listing[name] for name in TABLES)
        return {part for parts in listed if isinstance(parts, list) for part in parts}

    @cached_property
    def _places(self) -> pd.DataFrame:
        """The table `pictures` with keys in place of the ids, which take most of its memory."""
        pictures = self.pictures if "pictures" in self._read else self._load("pictures")
        numbers = pictures.drop(columns=["picture", "group"]).astype({"shard": "category"})
        return numbers.assign(key=picture_keys(pictures.picture))

    @cached_property
    def _listing(self) -> Mapping[str, list[str] | Callable[[], pd.DataFrame]]:
        """For each stored table, the names of its parts, or a function that reads all of it."""
        empty: dict[str, list[str]] = {name: [] for name in TABLES}
        if not self._version:
            return empty
        try:
            return empty | dict(self._store.read_json(f"{FOLDER}/{self._version}/parts.json"))
        except Damaged:
            from annotate_storage.migrations.catalogues import table_readers

            if readers := table_readers(self._store, self._version):
                return readers
            raise

    def _rows_by_shard(self, keys: Keys) -> NDArray[np.intp]:
        # A run fills its shards in order of picture. Taking the shards in that order too makes the
        # result, and so the breaking of ties, the same whatever their size.
        rows = self.key_index.rows_of(np.sort(pd.unique(keys)))
        rows = rows[rows >= 0]
        return rows[pd.factorize(self._places.shard.iloc[rows])[0].argsort(kind="stable")]

    def _table(self, name: str) -> pd.DataFrame:
        if name not in self._read:
            self._read[name] = self._load(name)
        return self._read[name]

    def _held(self, name: str) -> _Table:
        if name in self._changed:
            return self._changed[name]
        stored = self._listing[name]
        return stored if isinstance(stored, list) else stored()

    def _load(self, name: str) -> pd.DataFrame:
        held = self._held(name)
        return as_frame(TABLES[name], self._parts(name, held)) if isinstance(held, list) else held

    def _rows(self, name: str, column: str, choose: _Choice) -> pd.DataFrame:
        """Return the rows that `choose` picks by `column`, reading a stored table part by part."""
        held = self._read[name] if name in self._read else self._held(name)
        if not isinstance(held, list):
            return where(held, choose(held[column]))
        parts = (
            part.filter(np.asarray(choose(part[column].to_pandas())))
            for part in self._parts(name, held)
        )
        return as_frame(TABLES[name], parts)

    def _parts(self, name: str, parts: list[str]) -> Iterator[pa.Table]:
        for part in parts:
            rows = self._store.read_table(f"{PARTS}/{part}")
            if rows.num_columns < len(TABLES[name]):
                from annotate_storage.migrations.catalogues import with_all_columns

                rows = with_all_columns(TABLES[name], rows)
            yield rows

    def _write_parts(self, name: str, tables: Iterable[pa.Table]) -> list[str]:
        present, names = set(self._store.children(PARTS)), []
        for part in _in_parts(TABLES[name], tables):
            data = to_parquet(part)
            names.append(f"{name}-{hashlib.sha256(data).hexdigest()[:20]}.parquet")
            if names[-1] not in present:
                self._store.write_bytes(f"{PARTS}/{names[-1]}", data)
        return names


def starts_file(files: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell for some rows of the table `files` which is a file's first, and not a further frame."""
    starts = np.arange(len(files)) == 0
    for column in as_table(files[["source", "url"]]).columns if len(files) > 1 else ():
        starts[1:] |= np.asarray(pc.not_equal(column[1:], column[:-1]).fill_null(True))
    page_out()
    return starts


def without_frames(files: pd.DataFrame) -> pd.DataFrame:
    """Keep only the first row of each video, which is that of its most typical frame."""
    return where(files, starts_file(files))


def distinct_files(files: pd.DataFrame, *, with_frames: bool = False) -> pd.DataFrame:
    """Keep one row for each URL among some rows of the table `files`: that of its last source.

    `with_frames` keeps the rows of a video's further frames too.
    """
    files = files if with_frames else without_frames(files)
    # No source lists a file twice.
    if files.source.nunique() < 2:
        return files
    starts = starts_file(files)
    is_last = ~where(files.url, starts).duplicated(keep="last").to_numpy()
    return where(files, is_last[starts.cumsum() - 1])


def _in_parts(schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Cut a stream of rows into parts, each starting at a row that its hash selects."""
    mark = next(name for name in ("url", "picture", "id") if name in schema.names)
    waiting = schema.empty_table()
    for table in chain.from_iterable(map(slices, tables)):
        hashes = np.fromiter(map(zlib.crc32, each_of(table[mark].cast(pa.large_binary()))), "u4")
        start = 0
        for row in np.flatnonzero(hashes % FEWEST_ROWS == 0).tolist():
            if len(waiting) + row - start >= FEWEST_ROWS:
                yield _extended(waiting, table[start:row]).combine_chunks()
                waiting, start = schema.empty_table(), row
        waiting = _extended(waiting, table[start:])
    if len(waiting):
        yield waiting.combine_chunks()


def _extended(table: pa.Table, rows: pa.Table) -> pa.Table:
    own = rows.select(table.schema.names).combine_chunks()
    return pa.concat_tables([table, own.cast(table.schema)])
