"""Label-to-Region (Liu and others, ACM Multimedia 2009), which labels the training segments.

Each segment is coded as a sparse mix of similar segments from other images that share a keyword.
Distributions over words are propagated along those codes, and each image's segments are then
clustered. Kuettel, Guillaumin and Ferrari use the method for their stage B.

Throughout, `copies` are the segments with all their images' labels, as `label_copy` returns them.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, ward
from scipy.optimize import nnls
from scipy.spatial.distance import pdist

from annotate_dask.models.labels import Examples
from annotate_dask.models.papers.segment_labels import with_one_word
from annotate_dask.numerics.sharded import Sharded

#: The most segments that one segment's code can mix.
CODE_CANDIDATES = 20
#: The share of a segment's distribution that comes from its code. A value under 1 makes the
#: propagation converge, and keeps a word that no similar segment has from vanishing.
FLOW = 0.9
MAX_ITERATIONS = 40
TOLERANCE = 1e-3


def sparse_codes(
    embeddings: NDArray[np.float32],
    copies: Examples,
    shortlist: NDArray[np.int32],
    all_embeddings: NDArray[np.float32],
    all_words: sparse.csr_array,
) -> sparse.csr_array:
    """Write each segment as a convex combination of near segments whose images share a keyword.

    The result is (n_segments, n_training_segments). Each row is non-negative, and sums to 1 or is
    empty. Least squares on the simplex is the lasso with its L1 norm held at 1, so most of the
    coefficients are exactly zero.

    `shortlist` has each segment's nearest training segments from other images, nearest first, with
    -1 for an empty place. `all_embeddings` and `all_words` have a row for every training segment.
    """
    own_words = copies.labels.present.toarray()
    shares_word = np.column_stack(
        [all_words[column].multiply(own_words).sum(axis=1) > 0 for column in shortlist.T]
    ) & (shortlist >= 0)
    columns, values = [], []
    for embedding, candidates, usable in zip(embeddings, shortlist, shares_word, strict=True):
        candidates = candidates[usable][:CODE_CANDIDATES]
        code = _simplex_code(all_embeddings[candidates] - embedding)
        columns.append(candidates[code > 0])
        values.append(code[code > 0])
    indptr = np.cumsum([0, *map(len, values)])
    shape = len(embeddings), len(all_embeddings)
    return sparse.csr_array((np.concatenate(values), np.concatenate(columns), indptr), shape)


def _simplex_code(differences: NDArray[np.float32]) -> NDArray[np.float64]:
    """Return the convex weights that bring the weighted sum of `differences` closest to zero."""
    if not len(differences):
        return np.empty(0)
    # The error scales with the code, so a soft constraint on its sum already gives the right
    # direction. Normalising then gives the exact solution.
    system = np.vstack([differences.T, np.ones(len(differences))])
    target = np.zeros(len(system))
    target[-1] = 1
    code = nnls(system, target, maxiter=1000)[0]
    return code / code.sum()


def assign_by_codes(
    codes: Sharded[sparse.csr_array], copies: Sharded[Examples], n_segments: Sharded[NDArray[Any]]
) -> Sharded[Examples]:
    """Give each segment one keyword of its image, by propagating labels along the sparse codes.

    `codes` come from `sparse_codes`, and `n_segments` has the number of each image's segments.
    """
    everyone = sparse.vstack(copies.collect("ltr-propagate", _uniform), format="csr")
    for _ in range(MAX_ITERATIONS):
        beliefs = codes.map("ltr-propagate", _propagate, copies, everyone)
        everyone, previous = sparse.vstack(beliefs.gather(), format="csr"), everyone
        if abs(everyone - previous).sum() <= TOLERANCE * everyone.shape[0]:
            break
    return beliefs.map("ltr-cluster", _cluster, copies, n_segments)


def _normalised(rows: Any) -> sparse.csr_array:
    totals = np.maximum(rows.sum(axis=1, dtype=np.float64), 1e-300)
    return sparse.csr_array(rows.multiply(1 / totals[:, None]))


def _uniform(copies: Examples) -> sparse.csr_array:
    return _normalised(copies.labels.present)


def _propagate(
    codes: sparse.csr_array, copies: Examples, everyone: sparse.csr_array
) -> sparse.csr_array:
    received = (codes @ everyone).multiply(copies.labels.present)
    return _normalised(FLOW * received + (1 - FLOW) * _uniform(copies))


def _cluster(beliefs: sparse.csr_array, copies: Examples, n_segments: NDArray[Any]) -> Examples:
    """Cluster each image's segments by their distributions over words, and label the clusters.

    `copies` gives each segment all the keywords of its image.

    An image gets at most as many clusters as it has keywords, and each cluster takes the most
    probable word of its centroid.
    """
    beliefs = beliefs.sorted_indices()
    words = np.full(len(copies), -1)
    for stop, count in zip(np.cumsum(n_segments), n_segments, strict=True):
        own = slice(beliefs.indptr[stop - count], beliefs.indptr[stop])
        # Rounded, so that equal beliefs stay equal whatever order they were summed in.
        points = beliefs.data[own].reshape(count, -1).round(9)
        keywords = beliefs.indices[own][: points.shape[1]]
        if not len(keywords):
            continue
        clusters = np.ones(count, int)
        if count > 1:
            clusters = fcluster(ward(pdist(points)), len(keywords), "maxclust")
        centroids = np.eye(clusters.max() + 1)[clusters].T @ points
        words[stop - count : stop] = keywords[centroids.argmax(axis=1)[clusters]]
    return with_one_word(copies, words)
