"""Vectors quantised to one byte for each number, for exhaustive search by dot product.

Unlike an approximate index, an exhaustive search finds the same pictures whatever a filter leaves
out. It also gives every picture a score, to combine with those of a query's other terms.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s

#: The largest matrix that NumPy multiplies. Up to this size, that is quicker than loading the
#: compiled loop.
FEW_NUMBERS = 1 << 23


class Codes(NamedTuple):
    """A matrix under scalar quantisation, with a range of its own for each column.

    `levels` is (n_rows, width), and `scale` is (2, width). The value of an entry is
    ``scale[0] + scale[1] * level``.
    """

    levels: NDArray[np.int8]
    scale: Float32s

    @classmethod
    def of(cls, vectors: NDArray[np.floating]) -> Codes:
        """Quantise (n_rows, width) vectors. There must be at least one."""
        low, high = (own(vectors, axis=0).astype(np.float32) for own in (np.min, np.max))
        zeros, steps = (low + high) / 2, np.maximum(high - low, 1e-9) / 254
        levels = vectors - zeros
        levels /= steps
        return cls(np.rint(levels, out=levels).astype(np.int8), np.stack([zeros, steps]))

    def decoded(self, rows: Any = slice(None)) -> Float32s:
        """Reconstruct the chosen rows as floats. By default, all rows are chosen."""
        return self.scale[0] + self.scale[1] * self.levels[rows]


@dataclass(frozen=True, eq=False)
class CodedVectors:
    """Selected rows of several quantised matrices, which act as one matrix of floats.

    `rows` indexes the concatenation of the `parts`. Indexing this object decodes rows, and
    ``self @ vector`` gives all rows' dot products without decoding them.
    """

    parts: Sequence[Codes]
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, vectors: Float32s) -> CodedVectors:
        """Quantise (n_rows, width) vectors as one part, with all rows selected."""
        return cls([Codes.of(vectors)] if len(vectors) else [], np.arange(len(vectors)))

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.parts[0].levels.shape[1] if self.parts else 1

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: NDArray[Any] | slice) -> Float32s:
        rows = self.rows[chosen]
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        vectors = np.empty((len(rows), self.shape[1]), np.float32)
        for part in np.unique(owners):
            own = owners == part
            vectors[own] = self.parts[part].decoded(rows[own] - self._starts[part])
        return vectors

    def __matmul__(self, vector: NDArray[np.floating]) -> Float32s:
        product: Any = np.matmul
        if self._starts[-1] * self.shape[1] > FEW_NUMBERS:
            from annotate_dask.neighbours.kernels import byte_products as product

        def products(part: Codes) -> Float32s:
            zeros, steps = part.scale * np.asarray(vector, np.float32)
            return product(part.levels, steps) + zeros.sum()

        with ThreadPoolExecutor(os.cpu_count()) as threads:
            found = [np.empty(0, np.float32), *threads.map(products, self.parts)]
        return np.concatenate(found)[self.rows]

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(len(part.levels) for part in self.parts)])
