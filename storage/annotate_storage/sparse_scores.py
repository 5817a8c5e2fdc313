"""Pruning the scores of a large vocabulary, so that only the high ones are stored one by one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

#: Up to this many words, all scores are stored.
LARGEST_DENSE_VOCABULARY = 512
#: What pruning keeps: the scores of each picture's `WORDS_KEPT` likeliest words, and for each word
#: those of the top `SHARE_KEPT` of a batch of pictures, but at least `FEWEST_KEPT`.
WORDS_KEPT, SHARE_KEPT, FEWEST_KEPT = 128, 1 / 32, 16
#: The magnitude at which log-odds are clipped, so that the odds fit in float32.
LARGEST_LOG_ODDS = 50


class PrunedScores(NamedTuple):
    """Log-odds of which only some are kept, with one default value for each word.

    `kept` is sparse (n_pictures, n_words). Each entry that it lacks has its word's value in
    `floors`, which is (n_words,).
    """

    kept: scipy.sparse.csr_array
    floors: NDArray[np.float32]

    @classmethod
    def of(cls, log_odds: NDArray[np.float32], is_kept: NDArray[np.bool_]) -> PrunedScores:
        """Keep the `log_odds` where the mask `is_kept` is true, and replace the rest by floors.

        A word's floor has the mean odds of the scores that it replaces, which preserves the
        expected number of pictures with that word.
        """
        odds = np.exp(log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        floors = _mean_log((odds * ~is_kept).sum(axis=0), (~is_kept).sum(axis=0))
        edges = np.append(0, is_kept.sum(axis=1).cumsum())
        words = np.flatnonzero(is_kept) % is_kept.shape[1]
        parts = log_odds[is_kept], words.astype(np.int32), edges.astype(np.int32)
        return cls(scipy.sparse.csr_array(parts, shape=is_kept.shape), floors)

    @classmethod
    def concatenate(cls, parts: Sequence[PrunedScores]) -> PrunedScores:
        """Stack the pictures of several parts, and average the floors' odds by part size."""
        sizes = [part.kept.shape[0] for part in parts]
        odds = sum(size * np.exp(part.floors) for size, part in zip(sizes, parts, strict=True))
        kept = scipy.sparse.vstack([part.kept for part in parts], format="csr")
        return cls(kept, _mean_log(np.asarray(odds), np.array(sum(sizes))))

    def dense(self) -> NDArray[np.float32]:
        """Return the full (n_pictures, n_words) log-odds, with the floors filled in."""
        n_pictures, n_words = self.kept.shape
        log_odds = np.tile(self.floors, n_pictures)
        starts = np.repeat(np.arange(n_pictures) * n_words, np.diff(self.kept.indptr))
        log_odds[starts + self.kept.indices] = self.kept.data
        return log_odds.reshape(self.kept.shape)


def is_pruned(n_words: int) -> bool:
    """Tell whether the scores of a vocabulary of this size are stored pruned."""
    return n_words > LARGEST_DENSE_VOCABULARY


def kept_per_picture(n_words: int) -> int:
    """Estimate how many scores are stored for each picture, in a vocabulary of this size."""
    return WORDS_KEPT + int(SHARE_KEPT * n_words) if is_pruned(n_words) else n_words


def worth_keeping(log_odds: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Mark the (n_pictures, n_words) log-odds that are among their picture's or word's highest."""
    n_pictures = max(int(SHARE_KEPT * len(log_odds)), FEWEST_KEPT)
    return _among_best(log_odds, WORDS_KEPT) | _among_best(log_odds.T, n_pictures).T


def _among_best(values: NDArray[np.float32], n: int) -> NDArray[np.bool_]:
    if values.shape[1] <= n:
        return np.ones(values.shape, bool)
    return values > np.partition(np.ascontiguousarray(values), -n - 1)[:, -n - 1, None]


def _mean_log(odds: NDArray[np.floating], counts: NDArray[np.integer]) -> NDArray[np.float32]:
    mean = np.maximum(odds / np.maximum(counts, 1), np.exp(-LARGEST_LOG_ODDS))
    return np.log(mean).astype(np.float32)
