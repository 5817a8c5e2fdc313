"""Descriptors of images or segments, as dense vectors and histograms, and their distances.

Each descriptor has its own *base distance*: L2, L1 or χ². Models learn how to weight those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.neighbours import kernels


@dataclass(frozen=True)
class Descriptor:
    """The declaration of one descriptor: its name, its number of values, and its base distance."""

    name: str
    size: int
    metric: Literal["l2", "l1", "chi2"]


#: The descriptors of a row in their order, with the dense (L2) ones before the histograms.
Layout = tuple[Descriptor, ...]


def boundaries(layout: Sequence[Descriptor]) -> NDArray[np.int64]:
    """Return the column at which each descriptor starts when concatenated, and the total width."""
    return np.cumsum([0, *(descriptor.size for descriptor in layout)])


def split_layout(layout: Layout) -> tuple[Layout, Layout]:
    """Split a list of descriptors into the dense (L2) ones, which come first, and histograms."""
    n_dense = sum(descriptor.metric == "l2" for descriptor in layout)
    return layout[:n_dense], layout[n_dense:]


@dataclass(frozen=True)
class Descriptors:
    """The values of several descriptors, with one row for each image or segment.

    Attributes
    ----------
    layout : tuple of Descriptor
    vectors : (n_rows, n) float32
        The L2 descriptors, side by side.
    histograms : sparse (n_rows, n) float32
        The L1 and χ² descriptors, side by side. Each sums to 1, or is empty.
    """

    layout: Layout
    vectors: NDArray[np.float32]
    histograms: sparse.csr_array

    @classmethod
    def from_counts(cls, layout: Layout, vectors: NDArray[Any], counts: Any) -> Descriptors:
        """Build descriptors from dense vectors and raw histogram counts, which are normalised."""
        histograms = sparse.csr_array(counts, dtype=np.float32, copy=True)
        histograms.sum_duplicates()
        histograms.eliminate_zeros()
        self = cls(layout, np.ascontiguousarray(vectors, dtype=np.float32), histograms)
        self.normalise()
        return self

    @classmethod
    def concatenate(cls, parts: Sequence[Descriptors]) -> Descriptors:
        """Stack the rows of several parts that have the same layout."""
        return cls(
            parts[0].layout,
            np.concatenate([part.vectors for part in parts]),
            sparse.vstack([part.histograms for part in parts], format="csr"),
        )

    def __len__(self) -> int:
        return len(self.vectors)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Descriptors:
        return Descriptors(self.layout, self.vectors[rows], self.histograms[rows])

    @property
    def nbytes(self) -> int:
        """The approximate size in memory."""
        return int(
            self.vectors.nbytes + self.histograms.data.nbytes + self.histograms.indices.nbytes
        )

    def normalise(self) -> None:
        """Scale each histogram in place to sum to 1. Its counts must be positive, sorted by bin."""
        kernels.normalise_runs(self._runs, self.histograms.data)

    def distances_to(
        self, others: Descriptors, rows: NDArray[np.int32], first: int = 0
    ) -> NDArray[np.float32]:
        """Compute the base distances from n rows, starting at `first`, to k rows of `others` each.

        `rows` is (n, k), and indexes `others`. The result is (n, k, n_descriptors), with zeros
        where an index is out of range.
        """
        out = np.zeros((*rows.shape, len(self.layout)), np.float32)
        dense, histograms = split_layout(self.layout)
        rows = np.ascontiguousarray(rows, dtype=np.int32)
        if dense:
            edges = boundaries(dense)
            kernels.vector_distances(self.vectors[first:], others.vectors, edges, rows, out)
        if histograms:
            is_chi2 = np.array([descriptor.metric == "chi2" for descriptor in histograms])
            (runs, bins, values), width = self._raw(), self.histograms.shape[1]
            kernels.histogram_distances(
                runs[first:], bins, values, *others._raw(), width, is_chi2, rows, out
            )
        return out

    @cached_property
    def _runs(self) -> NDArray[np.int64]:
        edges = boundaries(split_layout(self.layout)[1])
        return kernels.find_runs(self.histograms.indptr.astype(np.int64), self._bins(), edges)

    def _bins(self) -> NDArray[np.uint32]:
        # Unsigned, so that the compiled loops do not test each index for wrapping around.
        return self.histograms.indices.astype(np.int32, copy=False).view(np.uint32)

    def _raw(self) -> tuple[NDArray[np.int64], NDArray[np.uint32], NDArray[np.float32]]:
        return self._runs, self._bins(), self.histograms.data
