"""Indexes that are stored in immutable parts, so that a run writes only the new pictures' data.

The search index and the vector index both have this layout.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_storage.keys import KeyIndex, Keys, is_among, picture_keys
from annotate_storage.records import Record, content_name
from annotate_storage.store import Store

#: Parts that are under half full are merged once there are this many of them.
FEWEST_TO_MERGE = 8


class Plan(NamedTuple):
    """The parts that a new index will consist of, as `plan_parts` has chosen them.

    `names` lists all parts. `new` maps each new part to the positions of its pictures among the
    wanted ones.
    """

    names: list[str]
    new: dict[str, NDArray[np.intp]]

    def unwritten(self, index: InParts) -> list[tuple[Record, NDArray[np.intp]]]:
        """List the record and the positions of each new part that has yet to be written.

        An interrupted run may have written some already.
        """
        parts = ((index.part(name, index.store), rows) for name, rows in self.new.items())
        return [(record, rows) for record, rows in parts if not record.is_complete()]


@dataclass(frozen=True)
class InParts:
    """The base class of an index whose record lists its parts, which are records in its folder.

    Each part has an array `keys`, which says what pictures it holds.
    """

    folder: ClassVar[str]

    store: Store
    name: str

    @cached_property
    def record(self) -> Record:
        """The index's own record, whose attributes list the parts."""
        return self.part(self.name, self.store)

    @classmethod
    def part(cls, name: str, store: Store) -> Record:
        """Return the record that holds the index part `name`, in this kind of index's folder."""
        return Record(store, f"{cls.folder}/{name}")

    @cached_property
    def parts(self) -> dict[str, Record]:
        """The records of the parts by name, in the index's order."""
        return {name: self.part(name, self.store) for name in self.record.facts.get("parts", ())}

    @cached_property
    def keys(self) -> dict[str, Keys]:
        """The picture keys that each part holds, by the part's name."""
        return {name: part.read_vector("keys") for name, part in self.parts.items()}

    def rows_of(self, pictures: Iterable[str]) -> NDArray[np.intp]:
        """Return each picture's row in the concatenated parts, or -1 if the index lacks it."""
        return self._key_index.rows_of(picture_keys(pictures))

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(np.concatenate([np.empty(0, np.uint64), *self.keys.values()]))


def plan_parts(earlier: InParts | None, wanted: Keys, most: int, *made_by: Any) -> Plan:
    """Plan an index of the `wanted` pictures that reuses the parts of an `earlier` index.

    A part is reused if at least half of its pictures are wanted, unless it is one of many small
    ones. The remaining pictures go, in their order, into new parts of at most `most` pictures.
    `made_by` identifies what computes the data, and is hashed into the new parts' names.
    """
    known, old = pd.Index(wanted), earlier.keys if earlier else {}
    kept = {name: own for name, own in old.items() if np.mean(known.get_indexer(own) >= 0) >= 0.5}
    if sum(2 * len(own) < most for own in kept.values()) >= FEWEST_TO_MERGE:
        kept = {name: own for name, own in kept.items() if 2 * len(own) >= most}
    rest = np.flatnonzero(~is_among(wanted, np.concatenate([wanted[:0], *kept.values()])))
    runs = np.array_split(rest, -(-len(rest) // most)) if len(rest) else []
    new = {f"part-{content_name(made_by, wanted[own].tobytes().hex())}": own for own in runs}
    return Plan([*kept, *new], new)
