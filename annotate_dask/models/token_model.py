"""The Token Model (Kuettel, Guillaumin and Ferrari, equations 8 to 11)."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.models.labels import Examples
from annotate_dask.models.segment_labels import best_candidates, with_one_word
from annotate_dask.models.voting import EPSILON
from annotate_dask.sharded import Sharded, mix, uniform

MAX_ITERATIONS = 50
Tokens = NDArray[np.int64]


def assign_by_tokens(
    tokens: Sharded[Tokens], copies: Sharded[Examples], n_tokens: int, seed: int
) -> Sharded[Examples]:
    """Stage B: give each segment the one keyword of its image that its token favours.

    Starts from random keywords, then alternates counting and reassigning until nothing changes.
    """
    counts = sparse.csr_array((0, 0))
    assigned = copies.map("token-assign", _reassign, tokens, None, seed)
    for _ in range(MAX_ITERATIONS):
        counts, previous = count_labels(tokens, assigned, n_tokens), counts
        if counts.shape == previous.shape and not (counts != previous).nnz:
            break
        assigned = copies.map("token-assign", _reassign, tokens, counts, seed)
    return assigned


def count_labels(
    tokens: Sharded[Tokens], segments: Sharded[Examples], n_tokens: int
) -> sparse.csr_array:
    """How often each token has each word: sparse (n_tokens, n_words)."""
    return tokens.sum("token-count", _count, segments, n_tokens)


def word_probabilities(counts: sparse.csr_array, tokens: Tokens) -> NDArray[np.float64]:
    """Stage C: p(word | token) for each segment, (n_segments, n_words)."""
    rows = counts[tokens].toarray().astype(np.float64)
    return EPSILON + (1 - 2 * EPSILON) * rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)


def _count(tokens: Tokens, segments: Examples, n_tokens: int) -> sparse.csr_array:
    n = len(tokens)
    members = sparse.csr_array((np.ones(n), (tokens, np.arange(n))), (n_tokens, n))
    return members @ segments.labels.present


def _reassign(
    copies: Examples, tokens: Tokens, counts: sparse.csr_array | None, seed: int
) -> Examples:
    candidates = copies.labels.present
    rows = np.repeat(np.arange(len(copies)), np.diff(candidates.indptr))
    # Below 1, so it only starts the search off and breaks ties between counts.
    merits = uniform(mix(copies.keys[rows], candidates.indices), seed)
    if counts is not None and len(rows):
        merits += counts[tokens[rows], candidates.indices]
    return with_one_word(copies, best_candidates(candidates, merits))
