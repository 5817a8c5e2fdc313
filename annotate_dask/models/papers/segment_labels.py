"""Labels for training segments, from their images' labels (stage B): what the methods share."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.models.labels import Examples, Labels
from annotate_dask.numerics.sharded import mix


def label_copy(images: Examples, n_segments: NDArray[Any]) -> Examples:
    """Equation 7: each segment takes all of its image's labels, and its group."""
    copies = images[np.repeat(np.arange(len(images)), n_segments)]
    ranks = np.arange(len(copies)) - np.repeat(np.cumsum(n_segments) - n_segments, n_segments)
    return replace(copies, keys=mix(copies.keys, ranks))


def best_candidates(candidates: sparse.csr_array, merits: NDArray[Any]) -> NDArray[np.int64]:
    """For each row, the word whose non-zero has the highest merit; -1 for an empty row."""
    lengths = np.diff(candidates.indptr)
    order = np.lexsort((-merits, np.repeat(np.arange(len(lengths)), lengths)))
    words = np.full(len(lengths), -1)
    words[lengths > 0] = candidates.indices[order[candidates.indptr[:-1][lengths > 0]]]
    return words


def with_one_word(copies: Examples, words: NDArray[np.int64]) -> Examples:
    """Keep only `words` present. The image's other keywords become absent from the segment."""
    rows = np.flatnonzero(words >= 0)
    old = copies.labels
    present = sparse.csr_array(
        (np.ones(len(rows), np.float32), (rows, words[rows])), old.present.shape
    )
    dropped = sparse.csr_array((old.present - present).multiply(~old.complete[:, None]))
    return replace(copies, labels=Labels(present, old.complete, old.rejected + dropped))
