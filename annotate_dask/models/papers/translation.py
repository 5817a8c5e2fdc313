"""The EM steps of the translation models between blobs and words (Kang and Jin, 2005).

A *blob* is a k-means cluster of similar segments. In the paper's notation, W[i, j] says that image
i has word j, and B[i, k] counts blob k in image i. The priors p(w) and p(b) are uniform.

    forward model:   t[j, k] = p(word j | blob k)
    backward model:  u[k, j] = p(blob k | word j)

The symmetric model, RSTM, trains both tables together. Its objective (equation 3.7) subtracts λ
times the symmetric KL divergence between them (equation 3.6). With λ = 0, it is plain EM.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.models.labels import Examples
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded

Direction = Literal["forward", "backward", "symmetric"]
Numbers = NDArray[np.uint32]

#: Floors for the expected counts and the probabilities, because the M-step takes logarithms.
SMALLEST_COUNT = 1e-12
SMALLEST_PROBABILITY = 1e-30


@dataclass(frozen=True)
class Corpus:
    """The labels of training images, and sparse (n_images, n_blobs) counts of their blobs.

    A blob is a k-means cluster of similar segments.
    """

    blobs: sparse.csr_array
    examples: Examples

    def __getitem__(self, rows: NDArray[np.bool_]) -> Corpus:
        return Corpus(self.blobs[rows], self.examples[rows])


class Tables(NamedTuple):
    """The forward and backward translation tables, or their expected counts.

    `t` is p(word | blob), of shape (n_words, n_blobs). `u` is p(blob | word), (n_blobs, n_words).
    """

    t: Float64s
    u: Float64s


@dataclass(frozen=True)
class Translation:
    """A trained translation model.

    `joint` is p(blob, word), of shape (n_blobs, n_words). The other fields record the training: λ
    divided by the number of images, and the number of EM steps.
    """

    joint: Float64s
    lambda_per_image: float
    iterations: int

    def scores(self, blobs: sparse.csr_array) -> Float64s:
        """Score the words of images from their counts of blobs, as (n_images, n_words).

        The joint table is summed over each image's blobs, and scaled to sum to 1 over the words.
        """
        sums = blobs @ self.joint + SMALLEST_PROBABILITY
        return sums / sums.sum(axis=1, keepdims=True)


def e_step(corpus: Sharded[Corpus], tables: Tables, name: str = "rstm") -> Tables:
    """Return the expected counts of the alignments between words and blobs, in both directions.

    The counts follow the paper's equations 2.3 and 2.5, with the corrections that
    docs/reference/methods.md lists. An image with no word or no blob adds nothing. `name` is the
    prefix of the tasks' names.
    """
    sums = corpus.sum(f"{name}-e-step", _alignments_both_ways, tables)
    return Tables(tables.t * sums.t, tables.u * sums.u)


def _alignments_both_ways(corpus: Corpus, tables: Tables) -> Tables:
    words, blobs = corpus.examples.labels.present, corpus.blobs
    return Tables(_alignments(words, blobs, tables.t), _alignments(blobs, words, tables.u))


def _alignments(targets: sparse.csr_array, sources: sparse.csr_array, table: Float64s) -> Float64s:
    """Return the expected counts of one direction, before they are multiplied by `table`.

    out[a, b] = Σ_i targets[i, a] sources[i, b] / Σ_b' sources[i, b'] table[a, b']
    """
    return _align(*_unpack(targets), *_unpack(sources), table)


def _unpack(matrix: sparse.csr_array) -> tuple[Numbers, Numbers, Float64s]:
    # Unsigned, so that the compiled loop does not test each index for wrapping around.
    indptr, indices = (own.astype(np.uint32) for own in (matrix.indptr, matrix.indices))
    return indptr, indices, matrix.data.astype(np.float64, copy=False)


@njit(cache=True, nogil=True, error_model="numpy")
def _align(
    target_indptr: Numbers,
    targets: Numbers,
    target_counts: Float64s,
    source_indptr: Numbers,
    sources: Numbers,
    source_counts: Float64s,
    table: Float64s,
) -> Float64s:
    out = np.zeros(table.shape)
    for i in range(len(target_indptr) - 1):
        own = range(source_indptr[i], source_indptr[i + 1])
        for p in range(target_indptr[i], target_indptr[i + 1]):
            target, total = targets[p], 0.0
            for q in own:
                total += source_counts[q] * table[target, sources[q]]
            share = target_counts[p] / total
            for q in own:
                out[target, sources[q]] += share * source_counts[q]
    return out


def m_step(counts: Tables, tables: Tables, lam: float) -> Tables:
    """Return the new tables for the expected `counts` (Kang and Jin, equations 3.8 and 3.9).

    First t is updated against the old u, and then u against the new t. `lam` is λ, the weight of
    the penalty on their disagreement.
    """
    t = _update(counts.t, tables.t, tables.u.T / len(tables.t), lam)
    return Tables(t, _update(counts.u, tables.u, t.T / len(tables.u), lam))


def _update(counts: Float64s, old: Float64s, other_joint: Float64s, lam: float) -> Float64s:
    """Update one table, given its expected counts and the other direction's joint probabilities.

    Each new entry is the positive root t of A t² + (B + α) t − C, where α is the Lagrange
    multiplier that makes its column sum to 1. With λ = 0, the counts are simply normalised.
    """
    counts = np.maximum(counts, SMALLEST_COUNT)
    new = counts
    if lam > 0:
        prior = 1 / old.shape[1]
        a = 2 * lam * prior / old
        b = lam * prior * np.log(old / other_joint)
        c = counts + lam * other_joint
        new = _normalised_roots(*(np.ascontiguousarray(term.T) for term in (a, b, c))).T
    return np.maximum(new / new.sum(axis=0), SMALLEST_PROBABILITY, order="C")


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _normalised_roots(a: Float64s, b: Float64s, c: Float64s) -> Float64s:
    """Return the positive roots of a t² + (b + α) t − c, with the α that makes each row sum to 1.

    Newton's method finds α, since the sum of the roots is convex and falls as α grows.
    """
    roots = np.empty(a.shape)
    for row in range(a.shape[0]):
        # Near a fixed point a × root is the same everywhere, which gives α in closed form.
        inverse = 1 / a[row]
        alpha = c[row].sum() - (1 + (b[row] * inverse).sum()) / inverse.sum()
        for _ in range(100):
            total = slope = 0.0
            for j in range(a.shape[1]):
                linear = b[row, j] + alpha
                spread = np.sqrt(linear * linear + 4 * a[row, j] * c[row, j])
                # Each form of the root avoids the cancellation that the other suffers.
                wide = spread + abs(linear)
                root = 2 * c[row, j] / wide if linear >= 0 else wide * inverse[j] / 2
                roots[row, j] = root
                total += root
                slope += root / spread
            if abs(total - 1) < 1e-11:
                break
            alpha += (total - 1) / slope
    return roots


def iterate(corpus: Sharded[Corpus], lam: float, name: str = "rstm") -> Iterator[Tables]:
    """Run EM from uniform tables, and yield the tables after each step, without end."""
    n_blobs, n_words = corpus.collect(f"{name}-shape", _shape)[0]
    tables = Tables(
        np.full((n_words, n_blobs), 1 / n_words), np.full((n_blobs, n_words), 1 / n_blobs)
    )
    while True:
        tables = m_step(e_step(corpus, tables, name), tables, lam)
        yield tables


def joint_table(tables: Tables, direction: Direction) -> Float64s:
    """Return p(blob, word), (n_blobs, n_words), from one direction's table or the mean of both."""
    forward, backward = tables.t.T / len(tables.u), tables.u / len(tables.t)
    both = {"forward": forward, "backward": backward, "symmetric": (forward + backward) / 2}
    return np.ascontiguousarray(both[direction])


def _shape(corpus: Corpus) -> tuple[int, int]:
    return corpus.blobs.shape[1], corpus.examples.labels.n_words
