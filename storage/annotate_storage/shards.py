"""Shards: the previews and segments of a few hundred pictures, and their descriptors."""

from __future__ import annotations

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
from annotate_storage.store import Store

FOLDER = "shards"
DESCRIPTORS = "descriptors"
#: These begin the names of shards with pictures that are not the store's own. What `evaluate` has
#: described serves later commands too. What `tag --no-index` has described serves it alone.
EVALUATED, TEMPORARY = "evaluated-", "temporary-"
SMALL_CHUNK_BYTES = 1 << 20
_KINDS = BASE_COLUMNS | DESCRIPTOR_COLUMNS
#: One picture's part of some columns.
Columns = dict[str, NDArray[Any]]


class PictureSize(NamedTuple):
    """A picture with its upright size in pixels, and its number of segments."""

    picture: str
    width: int
    height: int
    segments: int


@dataclass(frozen=True)
class ColumnRecord(Record):
    """Each array joins the parts of a shard's pictures along its first axis."""

    def write_rows(self, rows: Sequence[Columns], **facts: Any) -> None:
        parts = {name: [row[name] for row in rows] for name in rows[0]}
        self.write(
            {name: np.concatenate(part).astype(_KINDS[name].dtype) for name, part in parts.items()},
            facts | {"lengths": {name: list(map(len, part)) for name, part in parts.items()}},
        )

    def chunk_bytes(self, name: str) -> int:
        return SMALL_CHUNK_BYTES if _KINDS[name].by_picture else super().chunk_bytes(name)

    def read_rows(self, wanted: Mapping[str, Any]) -> list[Columns]:
        columns = {name: self.column(name) for name in wanted if self.has(name)}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def has(self, column: str) -> bool:
        return column in self.facts["lengths"]

    def column(self, name: str) -> list[NDArray[Any]]:
        """Each picture's part."""
        values, edges = self.read(name), accumulate([0, *self.facts["lengths"][name]])
        return [values[start:stop] for start, stop in pairwise(edges)]

    def cells(self, name: str, rows: Sequence[int]) -> list[NDArray[Any]]:
        """Some pictures' parts. A few take only their own chunks, and keep no others in memory."""
        lengths = self.facts["lengths"][name]
        if 2 * len(rows) > len(lengths):
            whole = self.column(name)
            return [whole[row] for row in rows]
        edges = np.cumsum([0, *lengths])
        spans = [np.arange(edges[row], edges[row + 1]) for row in rows]
        if _KINDS[name].by_picture:
            values = self.read(name, np.concatenate(spans))
        else:
            values = self.read(name)[np.concatenate(spans)]
        return np.split(values, np.cumsum(list(map(len, spans)))[:-1])


@dataclass(frozen=True)
class Shard:
    """The `base` is written last, so a complete one has the descriptors that were asked for."""

    store: Store
    name: str

    @classmethod
    def of(cls, store: Store, pictures: Sequence[str], prefix: str = "") -> Shard:
        return cls(store, prefix + content_name(pictures))

    @cached_property
    def base(self) -> ColumnRecord:
        return ColumnRecord(self.store, f"{FOLDER}/{self.name}")

    @property
    def pictures(self) -> list[PictureSize]:
        return list(map(PictureSize._make, self.base.facts["pictures"]))

    def new_descriptors(self, features: str) -> ColumnRecord:
        """Where those of one feature set are written."""
        return ColumnRecord(self.store, f"{DESCRIPTORS}/{features}/{self.name}")

    def descriptors(self, features: str) -> ColumnRecord:
        """The record that holds one feature set's descriptors of this shard."""
        return self.base if features == self._features_within else self.new_descriptors(features)

    def lacks(self, features: FeatureList) -> FeatureList:
        """Return those of the `features` for which this shard has no descriptors."""
        missing = (name for name in features.names if not self.descriptors(name).is_complete())
        return FeatureList(tuple(missing))

    def is_usable(self, features: FeatureList) -> bool:
        """Whether it is complete, and a store with these `features` may take it in."""
        usable = (None, *features.names)
        return self.base.is_complete() and self._features_within in usable

    def mark_as_erased(self) -> None:
        """Tell it from a shard that an interrupted run has left, once no catalogue lists it."""
        self.store.write_bytes(f"{self.base.path}/erased", b"")

    def is_spare(self) -> bool:
        """Whether `clean` may remove it although no other shard has its pictures."""
        return self.name.startswith(EVALUATED) or self.store.exists(f"{self.base.path}/erased")

    def catalogue_rows(self) -> list[tuple[Any, ...]]:
        """This shard's rows of the table `schema.PICTURES`."""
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
