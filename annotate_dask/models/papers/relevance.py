"""The cross-media relevance model (Jeon, Lavrenko and Manmatha, SIGIR 2003).

    p(w, blobs) = Σ_J p(w | J) Π_k p(b_k | J)

Here w is a word, J runs over the training images, and b_k are the blobs of the image to annotate. A
blob is a cluster of similar segments. Each factor is smoothed by mixing the frequencies in J with
those in the whole collection.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.models.keyword_metrics import TopCounts, count_top_words
from annotate_dask.models.papers.translation import Corpus
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded, uniform

WORD_SMOOTHINGS = (0.01, 0.1, 0.5, 0.9)
BLOB_SMOOTHINGS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.97)
#: About the most training images that the model keeps. Every query is compared with all of them.
MOST_IMAGES = 10_000
ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class Relevance:
    """A trained relevance model, which keeps the blobs and words of its training images.

    Attributes
    ----------
    blobs : sparse (n_images, n_blobs)
        How often each blob occurs in each training image.
    words : sparse (n_images, n_words) of 0 and 1
    word_smoothing, blob_smoothing : float
        The weight of the whole collection's frequencies in p(w | J) and in p(b | J).
    """

    blobs: sparse.csr_array
    words: sparse.csr_array
    word_smoothing: float
    blob_smoothing: float

    def scores(self, blobs: sparse.csr_array, allowed: _Allowed | None = None) -> Float64s:
        """Return p(word | blobs), (n_images, n_words), from the images' counts of blobs.

        `allowed` limits the training images that each image may use, for leave-one-out.
        """
        return self._smooth_words(self._word_frequencies(blobs, allowed))

    def _word_frequencies(self, blobs: sparse.csr_array, allowed: _Allowed | None) -> Float64s:
        """Return the words' unsmoothed frequencies, Σ_J p(J | blobs) #(w, J) / |J|.

        #(w, J) counts word w in training image J, and |J| is the number of its words and blobs.
        """
        sizes = np.maximum(self.blobs.sum(axis=1) + self.words.sum(axis=1), 1)[:, None]
        background = np.maximum(self.blobs.sum(axis=0), 1e-12) / sizes.sum()
        # Dividing p(b | J) by its value for an image without the blob makes its logarithm sparse.
        odds = (1 - self.blob_smoothing) / (self.blob_smoothing * background)
        gains = sparse.csr_array(self.blobs.multiply(1 / sizes).multiply(odds)).log1p()
        own_words = sparse.csr_array(self.words.multiply(1 / sizes))
        out = np.empty((blobs.shape[0], self.words.shape[1]))
        for rows in _blocks(len(out)):
            logs = (blobs[rows] @ gains.T).toarray()
            if allowed is not None:
                logs[~allowed.among(rows)] = -np.inf
            weights = np.exp(logs - logs.max(axis=1, keepdims=True, initial=0))
            out[rows] = (
                weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
            ) @ own_words
        return out

    def _smooth_words(self, frequencies: Float64s) -> Float64s:
        background = (self.words.sum(axis=0) + 1e-12) / (
            self.blobs.sum() + self.words.sum() + 1e-12
        )
        mixed = (1 - self.word_smoothing) * frequencies + self.word_smoothing * background
        return mixed / mixed.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class _Allowed:
    """A leave-one-out rule: a training image is scored without itself and its near-duplicates."""

    groups: NDArray[np.int64]
    remembered_groups: NDArray[np.int64]

    def among(self, rows: slice) -> NDArray[np.bool_]:
        return self.groups[rows, None] != self.remembered_groups


def fit_relevance(
    corpus: Sharded[Corpus],
    *,
    seed: int,
    word_smoothing: float | None = None,
    blob_smoothing: float | None = None,
) -> tuple[Relevance, Sharded[Float64s]]:
    """Train a relevance model, and return it with the training images' leave-one-out scores.

    A smoothing weight that is None is chosen on a 70 / 30 split, by the metric N+.
    """
    share = MOST_IMAGES / corpus.sum("relevance-count", _count)
    sample = corpus.map("relevance-sample", _sample, share, seed)
    parts = sample.gather()
    blobs = sparse.vstack([part.blobs for part in parts], format="csr", dtype=np.float64)
    words = sparse.vstack(
        [p.examples.labels.present for p in parts], format="csr", dtype=np.float64
    )
    groups = np.concatenate([part.examples.groups for part in parts])
    training = ~np.concatenate([part.examples.validation for part in parts])

    for_words = WORD_SMOOTHINGS if word_smoothing is None else (word_smoothing,)
    for_blobs = BLOB_SMOOTHINGS if blob_smoothing is None else (blob_smoothing,)
    draft = Relevance(blobs[training], words[training], for_words[0], for_blobs[0])
    counts = sample.sum("relevance-validate", _validate, draft, for_words, for_blobs)
    best = max(range(len(counts)), key=lambda i: counts[i].merit)
    model = Relevance(blobs, words, *list(product(for_blobs, for_words))[best][::-1])
    return model, corpus.map("relevance-held-out", _leave_one_out, model, groups)


def _blocks(n_rows: int) -> Iterator[slice]:
    return (slice(start, start + ROWS_AT_ONCE) for start in range(0, n_rows, ROWS_AT_ONCE))


def _count(corpus: Corpus) -> int:
    return len(corpus.examples)


def _sample(corpus: Corpus, share: float, seed: int) -> Corpus:
    return corpus[uniform(corpus.examples.keys, seed) < share]


def _validate(
    corpus: Corpus, draft: Relevance, for_words: tuple[float, ...], for_blobs: tuple[float, ...]
) -> tuple[TopCounts, ...]:
    held = corpus[corpus.examples.validation]
    counts = []
    for blob_smoothing in for_blobs:
        model = replace(draft, blob_smoothing=blob_smoothing)
        frequencies = model._word_frequencies(held.blobs, None)
        for word_smoothing in for_words:
            scores = replace(model, word_smoothing=word_smoothing)._smooth_words(frequencies)
            counts.append(count_top_words(scores, *held.examples.labels.dense()))
    return tuple(counts)


def _leave_one_out(corpus: Corpus, model: Relevance, groups: NDArray[np.int64]) -> Float64s:
    return model.scores(corpus.blobs, _Allowed(corpus.examples.groups, groups))
