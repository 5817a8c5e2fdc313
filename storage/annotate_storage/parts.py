"""Something for each picture, in parts that never change. A night adds some, and keeps the rest."""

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

FEWEST_TO_MERGE = 8


class Plan(NamedTuple):
    """The names of all parts, and for each new one its places among the wanted pictures."""

    names: list[str]
    new: dict[str, NDArray[np.intp]]

    def unwritten(self, index: InParts) -> list[tuple[Record, NDArray[np.intp]]]:
        """An interrupted run may have left some of the new parts."""
        parts = ((index.part(name, index.store), rows) for name, rows in self.new.items())
        return [(record, rows) for record, rows in parts if not record.is_complete()]


@dataclass(frozen=True)
class InParts:
    """A record that names its parts, which lie beside it. Each has its pictures' `keys`."""

    folder: ClassVar[str]

    store: Store
    name: str

    @cached_property
    def record(self) -> Record:
        return self.part(self.name, self.store)

    @classmethod
    def part(cls, name: str, store: Store) -> Record:
        return Record(store, f"{cls.folder}/{name}")

    @cached_property
    def parts(self) -> dict[str, Record]:
        return {name: self.part(name, self.store) for name in self.record.facts.get("parts", ())}

    @cached_property
    def keys(self) -> dict[str, Keys]:
        return {name: part.read("keys") for name, part in self.parts.items()}

    def rows_of(self, pictures: Iterable[str]) -> NDArray[np.intp]:
        """Numbered through the parts; -1 for a picture that it lacks."""
        return self._key_index.rows_of(picture_keys(pictures))

    @cached_property
    def _key_index(self) -> KeyIndex:
        return KeyIndex(np.concatenate([np.empty(0, np.uint64), *self.keys.values()]))


def plan_parts(earlier: InParts | None, wanted: Keys, most: int, *made_by: Any) -> Plan:
    """Parts of at most `most` of the `wanted` pictures, in their order.

    An `earlier` part stays while half of it is wanted, unless it is one of many small ones.
    """
    known, old = pd.Index(wanted), earlier.keys if earlier else {}
    kept = {name: own for name, own in old.items() if np.mean(known.get_indexer(own) >= 0) >= 0.5}
    if sum(2 * len(own) < most for own in kept.values()) >= FEWEST_TO_MERGE:
        kept = {name: own for name, own in kept.items() if 2 * len(own) >= most}
    rest = np.flatnonzero(~is_among(wanted, np.concatenate([wanted[:0], *kept.values()])))
    runs = np.array_split(rest, -(-len(rest) // most)) if len(rest) else []
    new = {f"part-{content_name(made_by, wanted[own].tobytes().hex())}": own for own in runs}
    return Plan([*kept, *new], new)
