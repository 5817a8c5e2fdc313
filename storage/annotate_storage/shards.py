"""Shards: batches of a few hundred pictures, stored with previews, segments and descriptors."""

from __future__ import annotations

import errno
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_storage.feature_list import FeatureList
from annotate_storage.records import Record, content_name
from annotate_storage.schema import BASE_COLUMNS, DESCRIPTOR_COLUMNS
from annotate_storage.store import Damaged, Store

FOLDER = "shards"
DESCRIPTORS = "descriptors"
#: The name prefixes of shards whose pictures are not part of the collection. Later commands reuse
#: the shards of `evaluate`. Those of `tag --no-index` serve only the command that made them.
EVALUATED, TEMPORARY = "evaluated-", "temporary-"
SMALL_CHUNK_BYTES = 1 << 20
_KINDS = BASE_COLUMNS | DESCRIPTOR_COLUMNS
#: One picture's values of some of a shard's arrays, by the array's name.
Columns = dict[str, NDArray[Any]]


class PictureSize(NamedTuple):
    """A picture's id, its upright size in pixels, and its number of segments."""

    picture: str
    width: int
    height: int
    segments: int


@dataclass(frozen=True)
class ColumnRecord(Record):
    """A record of ragged arrays, or columns, that have some values for each picture of a shard.

    Each array concatenates the pictures' values along its first axis. The attribute `lengths` says
    how many belong to each picture. For a packed column, `checksums` has each picture's CRC-32.
    """

    def write_rows(self, rows: Sequence[Columns], **facts: Any) -> None:
        """Write the record from each picture's columns, with `facts` as further attributes."""
        parts = {name: [row[name] for row in rows] for name in rows[0]}
        packed = [name for name in parts if _KINDS[name].is_packed]
        if packed:
            facts["checksums"] = {
                n: [zlib.crc32(own.tobytes()) for own in parts[n]] for n in packed
            }
        self.write(
            {name: np.concatenate(part).astype(_KINDS[name].dtype) for name, part in parts.items()},
            facts | {"lengths": {name: list(map(len, part)) for name, part in parts.items()}},
            plain=packed,
        )

    def chunk_bytes(self, name: str) -> int:
        return SMALL_CHUNK_BYTES if _KINDS[name].by_picture else super().chunk_bytes(name)

    def read_rows(self, wanted: Mapping[str, Any]) -> list[Columns]:
        """Read each picture's values of those `wanted` columns that the record has."""
        columns = {name: self.column(name) for name in wanted if self.has(name)}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def has(self, column: str) -> bool:
        """Tell whether the record has a column of this name."""
        return column in self.facts["lengths"]

    def column(self, name: str) -> list[NDArray[Any]]:
        """Read a whole column, as one array for each picture."""
        values, edges = self.read(name), accumulate([0, *self.facts["lengths"][name]])
        return [values[start:stop] for start, stop in pairwise(edges)]

    def cells(self, name: str, rows: Sequence[int]) -> list[NDArray[Any]]:
        """Read a column for the pictures at `rows`, as one array for each.

        For a few pictures, the other pictures' values do not stay in memory. If the column is
        packed or declared `by_picture`, they are not even read.
        """
        lengths = self.facts["lengths"][name]
        if 2 * len(rows) > len(lengths):
            whole = self.column(name)
            return [whole[row] for row in rows]
        edges = np.cumsum([0, *lengths])
        if name in self.facts.get("checksums", ()):
            return [self._packed_cell(name, row, *edges[row : row + 2].tolist()) for row in rows]
        spans = [np.arange(edges[row], edges[row + 1]) for row in rows]
        if _KINDS[name].by_picture or _KINDS[name].is_packed:
            values = self.read(name, np.concatenate(spans))
        else:
            values = self.read(name)[np.concatenate(spans)]
        return np.split(values, np.cumsum(list(map(len, spans)))[:-1])

    def _packed_cell(self, name: str, row: int, start: int, stop: int) -> NDArray[np.uint8]:
        path = f"{self.path}/{name}"
        try:
            data = self.store.fs.cat_file(self.store.url(f"{path}/c.0"), start=start, end=stop)
        except OSError as error:
            # S3 calls a range invalid that starts past the end of its object.
            if not (isinstance(error, FileNotFoundError) or error.errno == errno.EINVAL):
                raise
            raise Damaged(self.store, path, "a chunk is missing, or cut short") from error
        if zlib.crc32(data) != self.facts["checksums"][name][row]:
            raise Damaged(self.store, path, "it fails its checksum")
        return np.frombuffer(data, np.uint8)


@dataclass(frozen=True)
class Shard:
    """A handle on one shard: a `base` record, and a record of descriptors for each feature set.

    The base is written last, so a complete shard has the descriptors that were asked for with it.
    """

    store: Store
    name: str

    @classmethod
    def of(cls, store: Store, pictures: Sequence[str], prefix: str = "") -> Shard:
        """Return the shard for these picture ids, named by their hash. It need not exist yet."""
        return cls(store, prefix + content_name(pictures))

    @cached_property
    def base(self) -> ColumnRecord:
        """The record with the pictures' previews and segment maps."""
        return ColumnRecord(self.store, f"{FOLDER}/{self.name}")

    @property
    def pictures(self) -> list[PictureSize]:
        """The ids and sizes of the shard's pictures, in the order of its rows."""
        return list(map(PictureSize._make, self.base.facts["pictures"]))

    def new_descriptors(self, features: str) -> ColumnRecord:
        """Return the record into which one feature set's descriptors of this shard are written."""
        return ColumnRecord(self.store, f"{DESCRIPTORS}/{features}/{self.name}")

    def descriptors(self, features: str) -> ColumnRecord:
        """Return the record from which one feature set's descriptors of this shard are read."""
        return self.base if features == self._features_within else self.new_descriptors(features)

    def lacks(self, features: FeatureList) -> FeatureList:
        """Return those of the `features` for which this shard has no descriptors."""
        missing = (name for name in features.names if not self.descriptors(name).is_complete())
        return FeatureList(tuple(missing))

    def is_usable(self, features: FeatureList) -> bool:
        """Tell whether the shard is complete, and compatible with a store of these `features`."""
        usable = (None, *features.names)
        return self.base.is_complete() and self._features_within in usable

    def mark_as_erased(self) -> None:
        """Mark the shard as erased on purpose, as opposed to left over by an interrupted run."""
        self.store.write_bytes(f"{self.base.path}/erased", b"")

    def is_spare(self) -> bool:
        """Tell whether the shard was written only for `evaluate`, or has been marked as erased.

        `clean` may remove such a shard even if no other shard has its pictures.
        """
        return self.name.startswith(EVALUATED) or self.store.exists(f"{self.base.path}/erased")

    def catalogue_rows(self) -> list[tuple[Any, ...]]:
        """Return this shard's rows of the table `schema.PICTURES`."""
        return [(one.picture, self.name, i, *one[1:], None) for i, one in enumerate(self.pictures)]

    @cached_property
    def _features_within(self) -> str | None:
        from annotate_storage.migrations.shards import features_within

        return features_within(self.base)


def remove_shards(store: Store, prefix: str) -> None:
    """Remove the shards whose names begin with `prefix`, complete or not, with all descriptors."""
    for folder in (FOLDER, *(f"{DESCRIPTORS}/{name}" for name in store.children(DESCRIPTORS))):
        for name in store.children(folder):
            if name.startswith(prefix):
                Record(store, f"{folder}/{name}").remove()
