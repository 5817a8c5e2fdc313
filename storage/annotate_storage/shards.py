"""Shards: the descriptors of a few hundred pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_storage.records import Record, content_name
from annotate_storage.schema import COLUMNS
from annotate_storage.store import Store

FOLDER = "shards"


class Described(NamedTuple):
    """One picture's upright size, and its part of each column of `schema.COLUMNS`."""

    picture: str
    width: int
    height: int
    segments: int
    columns: Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Shard:
    store: Store
    name: str

    @classmethod
    def of(cls, store: Store, features: str, pictures: Sequence[str]) -> Shard:
        return cls(store, content_name(features, pictures))

    @property
    def record(self) -> Record:
        return Record(self.store, f"{FOLDER}/{self.name}")

    @cached_property
    def facts(self) -> dict[str, Any]:
        return self.record.facts()

    def write(self, pictures: Sequence[Described], features: str, layouts: Any) -> None:
        """Store `pictures`, with the features that described them and their descriptors' order."""
        parts = {name: [one.columns[name] for one in pictures] for name in pictures[0].columns}
        self.record.write(
            {
                name: np.concatenate(part).astype(COLUMNS[name].dtype)
                for name, part in parts.items()
            },
            {
                "features": features,
                "layouts": layouts,
                "pictures": [one[:4] for one in pictures],
                "lengths": {name: [len(array) for array in part] for name, part in parts.items()},
            },
        )

    def catalogue_rows(self) -> list[tuple[str, str, int, int, int, int]]:
        """This shard's rows of the table `schema.PICTURES`."""
        return [
            (picture, self.name, row, width, height, segments)
            for row, (picture, width, height, segments) in enumerate(self.facts["pictures"])
        ]

    def described(self) -> list[Described]:
        """All that `write` was given."""
        columns = {name: self.read(name) for name in self.facts["lengths"]}
        return [
            Described(picture, width, height, segments, {k: v[row] for k, v in columns.items()})
            for picture, _, row, width, height, segments in self.catalogue_rows()
        ]

    def read_one(self, column: str, row: int) -> NDArray[Any]:
        lengths = self.facts["lengths"][column]
        return self.record.read(column, slice(sum(lengths[:row]), sum(lengths[: row + 1])))

    def has(self, column: str) -> bool:
        return column in self.facts["lengths"]

    def read(self, column: str) -> list[NDArray[Any]]:
        """Each picture's part of a column."""
        values, edges = self.record.read(column), accumulate([0, *self.facts["lengths"][column]])
        return [values[start:stop] for start, stop in pairwise(edges)]
