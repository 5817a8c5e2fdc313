"""The vector index: compact copies of all pictures' vectors, so that a search reads no shards."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.memory import return_freed_memory
from annotate_dask.features.registry import has_language
from annotate_dask.neighbours.codes import CodedVectors, Codes
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_storage.keys import picture_keys
from annotate_storage.parts import InParts
from annotate_storage.records import Record

if TYPE_CHECKING:
    from annotate_dask.features.batch import Batch
    from annotate_dask.features.similarity import SimilaritySpace

FOLDER = "vectors"
PICTURES_PER_PART = 1 << 15

#: A picture's unit vector in the similarity space, or its vector for comparison with texts.
Kind = Literal["directions", "language"]

# The parts that were read last stay in memory, so that after a run a server reads only new ones.
_last_read: dict[Kind, dict[Record, Codes]] = {}
_reading = threading.Lock()


@dataclass(frozen=True)
class VectorIndex(InParts):
    """Quantised copies of all pictures' vectors for search, stored in several records (parts).

    One kind of vector compares pictures with each other, and the other compares them with texts.
    """

    folder = FOLDER

    def vectors(self, kind: Kind, pictures: Iterable[str]) -> CodedVectors:
        """Return the quantised vectors of `pictures`, for comparison with pictures or with texts.

        `kind` chooses which. All the index's vectors of that kind then stay in memory.
        """
        parts = self.parts.values()
        with _reading:
            known = {part: own for part, own in _last_read.pop(kind, {}).items() if part in parts}
            rows = self.rows_of(pictures)
            for part in (part for part in parts if part not in known):
                return_freed_memory()  # A server loads these, its largest arrays, last.
                known[part] = _read(part, kind)
            _last_read[kind] = known
        return CodedVectors([known[part] for part in parts], rows)

    def embeddings(self, pictures: Iterable[str]) -> Float32s:
        """Read the similarity embeddings of distinct `pictures`, one stored record at a time."""
        keys, places, found = pd.Index(picture_keys(pictures)), [], []
        for name, own in self.keys.items():
            if len(rows := np.flatnonzero((at := keys.get_indexer(own)) >= 0)):
                places.append(at[rows])
                found.append(read_embeddings(self.parts[name], rows))
        return np.concatenate(found)[np.argsort(np.concatenate(places))]


def read_embeddings(part: Record, rows: NDArray[np.intp]) -> Float32s:
    """Decode some pictures' embeddings, (n_rows, n_axes + 1), from a vector index's record.

    Apart from rounding, they are what `SimilaritySpace.embeddings` gave.
    """
    lengths, rest = part.read("lengths")[rows].T
    return np.column_stack([_read(part, "directions").decoded(rows) * lengths[:, None], rest])


def write_part(part: Record, batch: Batch, space: SimilaritySpace) -> None:
    """Write one record of the vector index, with the quantised vectors of a batch's pictures."""
    embeddings = space.embeddings(batch)
    lengths = np.column_stack([np.linalg.norm(embeddings[:, :-1], axis=1), embeddings[:, -1]])
    arrays: dict[str, NDArray[np.generic]] = {"keys": picture_keys(batch.pictures)}
    arrays["lengths"] = lengths
    codes = {"directions": Codes.of(unit_rows(embeddings[:, :-1]))}
    if has_language(batch.features):
        codes["language"] = Codes.of(np.concatenate(batch.column("language_vector")))
    for kind, own in codes.items():
        arrays |= {kind: own.levels, f"{kind}_scale": own.scale}
    part.write(arrays, {}, quick=True)


def _read(part: Record, kind: Kind) -> Codes:
    return Codes(part.read(kind), part.read(f"{kind}_scale"))
