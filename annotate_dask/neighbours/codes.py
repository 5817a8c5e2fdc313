"""Quantised vectors, in memory or on disk, for exhaustive search by dot product.

Unlike an index of nearest neighbours, an exhaustive search gives every picture a score. That can be
combined with the scores of a query's other terms, and any filter can be applied to it exactly.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float32s

#: The largest matrix that NumPy multiplies. Up to this size, that is quicker than loading the
#: compiled loop.
FEW_NUMBERS = 1 << 23
#: The best four even levels for a normal variable are this many standard deviations apart, and keep
#: this share of its variance (Max, "Quantizing for minimum distortion", 1960).
SKETCH_STEP, SKETCH_GAIN = 0.9957, 0.8812


class OnDisk(Protocol):
    """A matrix that reads some of its rows when it is indexed, and all of them in `blocks`."""

    shape: tuple[int, ...]

    def __getitem__(self, rows: NDArray[np.intp], /) -> NDArray[Any]: ...
    def blocks(self) -> Iterator[NDArray[Any]]: ...


Levels: TypeAlias = NDArray[Any] | OnDisk


class Sketch(NamedTuple):
    """A matrix at two bits for each number, from which its dot products can be estimated.

    `levels` is transposed, (width / 4, n_rows), which is three times as quick to multiply. A byte
    has four neighbouring columns, the first in its lowest bits. `scale` is as in `Codes`, but
    padded to a width that four divides.
    """

    levels: Levels
    scale: Float32s

    @classmethod
    def of(cls, vectors: NDArray[np.floating]) -> Sketch:
        """Quantise (n_rows, width) vectors."""
        values = np.zeros((len(vectors), vectors.shape[1] + -vectors.shape[1] % 4), np.float32)
        values[:, : vectors.shape[1]] = vectors
        values -= (means := values.mean(axis=0))
        steps = SKETCH_STEP * np.sqrt(np.einsum("ij,ij->j", values, values) / len(values)) + 1e-9
        levels = np.asarray(sum((values > edge * steps).view(np.uint8) for edge in (-1, 0, 1)))
        packed = np.ascontiguousarray(np.transpose(sum(levels[:, n::4] << 2 * n for n in range(4))))
        # Wider steps undo the shrinking, so that estimates can be compared with exact products.
        steps /= SKETCH_GAIN
        return cls(packed, np.stack([means - 1.5 * steps, steps], dtype=np.float32))

    def products(self, vector: Float32s) -> Float32s:
        """Estimate each row's dot product with `vector`."""
        from annotate_dask.neighbours.kernels import add_two_bit_products

        zeros, steps = self.scale * np.pad(vector, (0, -len(vector) % 4))
        # The weights are rounded to integers so small that no sum overflows 16 bits.
        unit = max(np.abs(steps).sum() / (np.iinfo(np.int16).max // 3 - len(steps)), 1e-30)
        weights = np.rint(steps / unit).astype(np.int16)
        sums, waiting = np.zeros(self.levels.shape[1], np.int16), weights.reshape(-1, 4)
        for block in _blocks(self.levels):
            add_two_bit_products(block, waiting[: len(block)], sums)
            waiting = waiting[len(block) :]
        offset = zeros.sum() + 1.5 * (steps - unit * weights).sum()
        return sums * np.float32(unit) + np.float32(offset)


class Codes(NamedTuple):
    """A matrix at one byte for each number, with a range of its own for each column.

    `levels` is (n_rows, width), and `scale` is (2, width). The value of an entry is
    ``scale[0] + scale[1] * level``. `sketch` is a coarser copy of the same matrix, if there is one.
    """

    levels: Levels
    scale: Float32s
    sketch: Sketch | None = None

    @classmethod
    def of(cls, vectors: NDArray[np.floating]) -> Codes:
        """Quantise (n_rows, width) vectors. There must be at least one."""
        low, high = (own(vectors, axis=0).astype(np.float32) for own in (np.min, np.max))
        zeros, steps = (low + high) / 2, np.maximum(high - low, 1e-9) / 254
        levels = vectors - zeros
        levels /= steps
        return cls(np.rint(levels, out=levels).astype(np.int8), np.stack([zeros, steps]))

    def decoded(self, rows: NDArray[np.intp]) -> Float32s:
        """Reconstruct the chosen rows as floats."""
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
        vectors = np.empty((len(rows := self.rows[chosen]), self.shape[1]), np.float32)
        for part, places, within in self._by_part(rows):
            vectors[places] = part.decoded(within)
        return vectors

    def __matmul__(self, vector: NDArray[np.floating]) -> Float32s:
        return self._of_all(lambda part: self._products(part, vector))

    def estimates(self, vector: Float32s) -> Float32s:
        """Estimate ``self @ vector`` from the parts' sketches, reading a quarter as much."""
        return self._of_all(
            lambda own: own.sketch.products(vector) if own.sketch else self._products(own, vector)
        )

    def products_of(self, chosen: NDArray[np.intp], vector: Float32s) -> Float32s:
        """Return ``(self @ vector)[chosen]``, reading only those rows."""
        products = np.empty(len(chosen), np.float32)
        for part, places, within in self._by_part(self.rows[chosen]):
            products[places] = self._products(part._replace(levels=part.levels[within]), vector)
        return products

    def _products(self, part: Codes, vector: NDArray[np.floating]) -> Float32s:
        product: Any = np.matmul
        if self._starts[-1] * self.shape[1] > FEW_NUMBERS:
            from annotate_dask.neighbours.kernels import byte_products as product

        zeros, steps = part.scale * np.asarray(vector, np.float32)
        return np.concatenate([product(own, steps) for own in _blocks(part.levels)]) + zeros.sum()

    def _of_all(self, of_part: Callable[[Codes], Float32s]) -> Float32s:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            found = [np.empty(0, np.float32), *threads.map(of_part, self.parts)]
        return np.concatenate(found).take(self.rows)

    def _by_part(
        self, rows: NDArray[np.intp]
    ) -> Iterator[tuple[Codes, NDArray[np.bool_], NDArray[np.intp]]]:
        """Yield each part that has some of the `rows`, a mask of those, and their numbers in it."""
        owners = np.searchsorted(self._starts, rows, side="right") - 1
        for part in np.unique(owners):
            yield self.parts[part], owners == part, rows[owners == part] - self._starts[part]

    @cached_property
    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(part.levels.shape[0] for part in self.parts)])


def _blocks(levels: Levels) -> Iterator[NDArray[Any]]:
    return iter([levels]) if isinstance(levels, np.ndarray) else levels.blocks()
