"""Label Copy, and the steps that all methods of labelling the training segments share.

These methods derive a segment's labels from its image's keywords, which is stage B in the paper of
Kuettel, Guillaumin and Ferrari.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.models.labels import Examples, Labels
from annotate_dask.numerics.sharded import mix


def label_copy(images: Examples, n_segments: NDArray[Any]) -> Examples:
    """Give each segment all the labels of its image, and the image's near-duplicate group.

    `n_segments` has the number of each image's segments, and the result has a row for each segment.
    This is Label Copy (Kuettel, Guillaumin and Ferrari, equation 7).
    """
    copies = images[np.repeat(np.arange(len(images)), n_segments)]
    ranks = np.arange(len(copies)) - np.repeat(np.cumsum(n_segments) - n_segments, n_segments)
    return replace(copies, keys=mix(copies.keys, ranks))


def best_candidates(candidates: sparse.csr_array, merits: NDArray[Any]) -> NDArray[np.int64]:
    """Return the column of each row's best candidate, or -1 for a row without any.

    `merits` has a value for each stored entry of `candidates`, and the highest wins.
    """
    lengths = np.diff(candidates.indptr)
    order = np.lexsort((-merits, np.repeat(np.arange(len(lengths)), lengths)))
    words = np.full(len(lengths), -1)
    words[lengths > 0] = candidates.indices[order[candidates.indptr[:-1][lengths > 0]]]
    return words


def with_one_word(copies: Examples, words: NDArray[np.int64]) -> Examples:
    """Keep one word present in each segment, and make its image's other keywords absent.

    `copies` gives each segment all its image's labels. `words` has the kept word's number for each
    segment, or -1 for none.
    """
    rows = np.flatnonzero(words >= 0)
    old = copies.labels
    present = sparse.csr_array(
        (np.ones(len(rows), np.float32), (rows, words[rows])), old.present.shape
    )
    dropped = sparse.csr_array((old.present - present).multiply(~old.complete[:, None]))
    return replace(copies, labels=Labels(present, old.complete, old.rejected + dropped))
