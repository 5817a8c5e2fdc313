"""The Token Model (Kuettel, Guillaumin and Ferrari, equations 8 to 11).

A *token* is a k-means cluster of similar segments. The model counts how often each token occurs
with each word, and labels a segment by the counts of its token.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.models.labels import N_FOLDS, Examples
from annotate_dask.models.papers.segment_labels import best_candidates, with_one_word
from annotate_dask.models.papers.voting import EPSILON
from annotate_dask.numerics.sharded import Sharded, mix, uniform

MAX_ITERATIONS = 50
Tokens = NDArray[np.int64]


def assign_by_tokens(
    tokens: Sharded[Tokens], copies: Sharded[Examples], n_tokens: int, seed: int
) -> Sharded[Examples]:
    """Give each training segment the keyword of its image that is commonest in its cluster.

    `tokens` has each segment's k-means cluster, and `copies` are the segments with all their
    images' labels. The method starts from random keywords, and alternates counting and reassigning
    until nothing changes. This is the paper's stage B.
    """
    counts = sparse.csr_array((0, 0))
    assigned = copies.map("token-assign", _reassign, tokens, None, seed)
    for _ in range(MAX_ITERATIONS):
        counts, previous = tokens.sum("token-count", _count, assigned, n_tokens), counts
        if counts.shape == previous.shape and not (counts != previous).nnz:
            break
        assigned = copies.map("token-assign", _reassign, tokens, counts, seed)
    return assigned


def count_labels(
    tokens: Sharded[Tokens], segments: Sharded[Examples], n_tokens: int
) -> tuple[sparse.csr_array, ...]:
    """Count how often the segments of each k-means cluster (token) have each word.

    The result has a sparse (n_tokens, n_words) for each fold.
    """
    return tokens.sum("token-count", _count_by_fold, segments, n_tokens)


def word_probabilities(counts: sparse.csr_array) -> NDArray[np.float64]:
    """Return p(word | token) for some segments, where a token is a segment's k-means cluster.

    `counts` is (n_segments, n_words), and each row has the word counts of that segment's token.
    This is stage C in the paper of Kuettel, Guillaumin and Ferrari.
    """
    rows = counts.toarray()
    return EPSILON + (1 - 2 * EPSILON) * rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)


def held_out_probabilities(
    counts: tuple[sparse.csr_array, ...], tokens: Tokens, segments: Examples
) -> NDArray[np.float64]:
    """Return p(word | token) for training segments, each without the counts of its own fold.

    `counts` is the result of `count_labels`.
    """
    out = np.empty(segments.labels.present.shape)
    total = sum(counts[1:], start=counts[0])
    for fold, own in enumerate(counts):
        rows = segments.folds(len(counts)) == fold
        out[rows] = word_probabilities((total - own)[tokens[rows]])
    return out


def _count(tokens: Tokens, segments: Examples, n_tokens: int) -> sparse.csr_array:
    n = len(tokens)
    members = sparse.csr_array((np.ones(n), (tokens, np.arange(n))), (n_tokens, n))
    return members @ segments.labels.present


def _count_by_fold(
    tokens: Tokens, segments: Examples, n_tokens: int
) -> tuple[sparse.csr_array, ...]:
    folds = (segments.folds(N_FOLDS) == fold for fold in range(N_FOLDS))
    return tuple(_count(tokens[rows], segments[rows], n_tokens) for rows in folds)


def _reassign(
    copies: Examples, tokens: Tokens, counts: sparse.csr_array | None, seed: int
) -> Examples:
    candidates = copies.labels.present
    rows = np.repeat(np.arange(len(copies)), np.diff(candidates.indptr))
    # The random term is under 1, so it only decides the first assignment and breaks ties.
    merits = uniform(mix(copies.keys[rows], candidates.indices), seed)
    if counts is not None and len(rows):
        merits += counts[tokens[rows], candidates.indices]
    return with_one_word(copies, best_candidates(candidates, merits))
