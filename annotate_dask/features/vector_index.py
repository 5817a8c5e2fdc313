"""The vector index: compact copies of all pictures' vectors, so that a search reads no shards."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.neighbours.codes import CodedVectors, Codes, Sketch
from annotate_dask.neighbours.compared import Compared
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_storage.disk_arrays import DiskArray
from annotate_storage.keys import KeyIndex, Keys, picture_keys
from annotate_storage.parts import InParts
from annotate_storage.records import Record

FOLDER = "vectors"
PICTURES_PER_PART = 1 << 15
#: A smaller part has no sketch of its language vectors, since it is quick to search in full.
FEWEST_FOR_SKETCH = 4096

#: A picture's unit vector in the similarity space, or its vector for comparison with texts.
Kind = Literal["directions", "language"]

# The parts that were opened last stay open, so that after a run a server verifies only new ones.
_opened: dict[Kind, dict[Record, Codes]] = {}
_opening = threading.Lock()


@dataclass(frozen=True)
class VectorIndex(InParts):
    """Quantised copies of all pictures' vectors for search, stored in several records (parts).

    One kind of vector compares pictures with each other, and the other compares them with texts.
    """

    folder = FOLDER

    def vectors(self, kind: Kind, pictures: Iterable[str]) -> CodedVectors:
        """Return the quantised vectors of `pictures`, for comparison with pictures or with texts.

        `kind` chooses which. The vectors stay on disk, and are read at each use.
        """
        parts = self.parts.values()
        with _opening:
            known = {part: own for part, own in _opened.pop(kind, {}).items() if part in parts}
            known |= {part: _open(part, kind) for part in parts if part not in known}
            _opened[kind] = known
        return CodedVectors([known[part] for part in parts], self.rows_of(pictures))

    def embeddings(self, pictures: Iterable[str]) -> Float32s:
        """Read the similarity embeddings of distinct `pictures`, one stored record at a time."""
        found = [own.read() for own in self.rows_with(picture_keys(pictures))]
        order = np.argsort(np.concatenate([own.numbers for own in found]))
        return np.concatenate([own.embeddings for own in found])[order]

    def rows_with(
        self,
        keys: Keys,
        numbers: NDArray[np.intp] | None = None,
        is_new: NDArray[np.bool_] | None = None,
    ) -> list[PartRows]:
        """Say in which rows of which parts the pictures with these distinct `keys` are.

        By default, the pictures' `numbers` are their positions in `keys`, and all count as new.
        """
        numbers = np.arange(len(keys)) if numbers is None else numbers
        is_new = np.ones(len(keys), bool) if is_new is None else is_new
        wanted, found = KeyIndex(keys), []
        for name, own in self.keys.items():
            if len(rows := np.flatnonzero((at := wanted.rows_of(own)) >= 0)):
                found.append(PartRows(self.parts[name], rows, numbers[at[rows]], is_new[at[rows]]))
        return found


class PartRows(NamedTuple):
    """Some `rows` of one `part` of the vector index. The other fields are as in `Compared`."""

    part: Record
    rows: NDArray[np.intp]
    numbers: NDArray[np.intp]
    is_new: NDArray[np.bool_]

    def read(self) -> Compared:
        """Decode the embeddings. Apart from rounding, `SimilaritySpace.embeddings` gave them."""
        part, rows = self.part, self.rows
        lengths, rest = part.read("lengths")[rows].T
        codes = Codes(part.read("directions"), part.read("directions_scale"))
        embeddings = np.column_stack([codes.decoded(rows) * lengths[:, None], rest])
        return Compared(embeddings, part.read("keys")[rows], self.numbers, self.is_new)


def write_part(
    part: Record, keys: Keys, embeddings: Float32s, language: NDArray[np.floating] | None
) -> None:
    """Write one record of the vector index, with the quantised vectors of some pictures."""
    lengths = np.column_stack([np.linalg.norm(embeddings[:, :-1], axis=1), embeddings[:, -1]])
    codes: dict[str, Codes | Sketch] = {"directions": Codes.of(unit_rows(embeddings[:, :-1]))}
    if language is not None:
        codes["language"] = Codes.of(language)
        if len(keys) >= FEWEST_FOR_SKETCH:
            codes["language_sketch"] = Sketch.of(language)
    arrays: dict[str, Any] = {"keys": keys, "lengths": lengths}
    for name, own in codes.items():
        arrays |= {name: own.levels, f"{name}_scale": own.scale}
    part.write(arrays, {}, quick=True, plain=codes)


def _open(part: Record, kind: Kind) -> Codes:
    name, sketch = f"{kind}_sketch", None
    if name in part.facts["arrays"]:
        sketch = Sketch(DiskArray(part, name), part.read(f"{name}_scale"))
    return Codes(DiskArray(part, kind), part.read(f"{kind}_scale"), sketch)
