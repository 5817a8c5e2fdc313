"""Labels that are present, absent or unknown, and the training examples that carry them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

N_FOLDS = 10


@dataclass(frozen=True)
class Labels:
    """A sparse matrix that says whether each word is present, absent or unknown in each row.

    A row is an image or a segment.

    Attributes
    ----------
    present : sparse (n_rows, n_words) of 0 and 1
    complete : (n_rows,) bool
        Whether the row has a keyword list, so that every word that is not present is absent.
    rejected : sparse (n_rows, n_words) of 0 and 1
        The absent words of the rows that are not complete. In those rows, a word that is neither
        present nor rejected is unknown.
    """

    present: scipy.sparse.csr_array
    complete: NDArray[np.bool_]
    rejected: scipy.sparse.csr_array

    @classmethod
    def from_indicators(cls, indicators: Any) -> Labels:
        """Build labels from a matrix with 1 for present, 0 for absent and -1 for unknown.

        A row of zeros is an image without keywords, so all its words are unknown.
        """
        matrix = scipy.sparse.csr_array(indicators)
        present, unknown = (matrix > 0).astype(np.float32), (matrix < 0).astype(np.float32)
        partial = unknown.sum(axis=1) > 0
        rows, words = np.nonzero(matrix[np.flatnonzero(partial)].toarray() == 0)
        rejected = scipy.sparse.csr_array(
            (np.ones(len(rows), np.float32), (np.flatnonzero(partial)[rows], words)), matrix.shape
        )
        return cls(present, ~partial & (present.sum(axis=1) > 0), rejected)

    @classmethod
    def concatenate(cls, parts: Sequence[Labels]) -> Labels:
        """Stack the rows of several sets of labels for the same words."""
        return cls(
            scipy.sparse.vstack([part.present for part in parts], format="csr"),
            np.concatenate([part.complete for part in parts]),
            scipy.sparse.vstack([part.rejected for part in parts], format="csr"),
        )

    def __len__(self) -> int:
        return len(self.complete)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Labels:
        return Labels(self.present[rows], self.complete[rows], self.rejected[rows])

    @property
    def n_words(self) -> int:
        """The size of the vocabulary."""
        return int(self.present.shape[1])

    def dense(self) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        """Return masks of the present labels and of the known labels, each (n_rows, n_words)."""
        present = self.present.toarray() > 0
        return present, present | self.complete[:, None] | (self.rejected.toarray() > 0)

    def counts(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Count for each word the rows where it is present, and the rows where it is absent."""
        present = self.present.sum(axis=0, dtype=np.float64)
        listed = self.present[self.complete].sum(axis=0, dtype=np.float64)
        return present, self.complete.sum() - listed + self.rejected.sum(axis=0, dtype=np.float64)


@dataclass(frozen=True)
class Examples:
    """The labels, keys and series of training rows, without their descriptors.

    Attributes
    ----------
    labels : Labels
    keys : (n_rows,) uint64
        An identifier for each row, from which `annotate_dask.numerics.sharded.uniform` derives
        random numbers that do not depend on the sharding.
    groups : (n_rows,) int
        The rows of one series share a group. Groups are numbered from 0 in random order.
    """

    labels: Labels
    keys: NDArray[np.uint64]
    groups: NDArray[np.int64]

    @classmethod
    def concatenate(cls, parts: Sequence[Examples]) -> Examples:
        """Stack the rows of several sets of examples."""
        return cls(
            Labels.concatenate([part.labels for part in parts]),
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.groups for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: NDArray[Any] | slice) -> Examples:
        return Examples(self.labels[rows], self.keys[rows], self.groups[rows])

    def count_series(self) -> NDArray[np.int64]:
        """Count for each word the groups in which it is present."""
        rows, words = self.labels.present.nonzero()
        pairs = np.unique(self.groups[rows] * self.labels.n_words + words)
        return np.bincount(pairs % self.labels.n_words, minlength=self.labels.n_words)

    def folds(self, n_folds: int) -> NDArray[np.int64]:
        """Return each row's cross-validation fold. A group always shares a fold."""
        return self.groups % n_folds

    @property
    def validation(self) -> NDArray[np.bool_]:
        """A mask of the validation rows, which are the smaller side of a 70 / 30 split."""
        return np.isin(self.folds(N_FOLDS), (1, 4, 7))
