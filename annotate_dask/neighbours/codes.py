"""Vectors in one byte a number, all of which a query meets.

Unlike a search of a few cells, that finds the same whatever a filter leaves out, and gives every
picture a score to combine with those of other terms.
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

#: Up to this many numbers, a product takes less time than loading the kernel does.
FEW_NUMBERS = 1 << 23


class Codes(NamedTuple):
    """`levels` are (n_rows, width). A column's zero and its step are the two rows of `scale`."""

    levels: NDArray[np.int8]
    scale: Float32s

    @classmethod
    def of(cls, vectors: NDArray[np.floating]) -> Codes:
        low, high = (own(vectors, axis=0).astype(np.float32) for own in (np.min, np.max))
        zeros, steps = (low + high) / 2, np.maximum(high - low, 1e-9) / 254
        levels = vectors - zeros
        levels /= steps
        return cls(np.rint(levels, out=levels).astype(np.int8), np.stack([zeros, steps]))

    def decoded(self, rows: Any = slice(None)) -> Float32s:
        return self.scale[0] + self.scale[1] * self.levels[rows]


@dataclass(frozen=True, eq=False)
class CodedVectors:
    """Some `rows` of the `parts`, numbered through them. It acts as the matrix of those."""

    parts: Sequence[Codes]
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, vectors: Float32s) -> CodedVectors:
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
