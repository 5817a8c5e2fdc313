"""Log-odds for a large vocabulary, of which only the high ones are worth their room."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

LARGEST_DENSE_VOCABULARY = 512
#: A picture keeps its likeliest words, and a word its likeliest pictures: a share, or a few.
WORDS_KEPT, SHARE_KEPT, FEWEST_KEPT = 128, 1 / 32, 16
LARGEST_LOG_ODDS = 50


class PrunedScores(NamedTuple):
    """`kept` is (n_pictures, n_words). Every other pair has its word's value of `floors`."""

    kept: sparse.csr_array
    floors: NDArray[np.float32]

    @classmethod
    def of(cls, log_odds: NDArray[np.float32], is_kept: NDArray[np.bool_]) -> PrunedScores:
        """A floor has the mean odds of what it stands for, so expected counts stay as they were."""
        odds = np.exp(log_odds.clip(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS))
        floors = _mean_log((odds * ~is_kept).sum(axis=0), (~is_kept).sum(axis=0))
        edges = np.append(0, is_kept.sum(axis=1).cumsum())
        words = np.flatnonzero(is_kept) % is_kept.shape[1]
        parts = log_odds[is_kept], words.astype(np.int32), edges.astype(np.int32)
        return cls(sparse.csr_array(parts, shape=is_kept.shape), floors)

    @classmethod
    def concatenate(cls, parts: Sequence[PrunedScores]) -> PrunedScores:
        sizes = [part.kept.shape[0] for part in parts]
        odds = sum(size * np.exp(part.floors) for size, part in zip(sizes, parts, strict=True))
        kept = sparse.vstack([part.kept for part in parts], format="csr")
        return cls(kept, _mean_log(np.asarray(odds), np.array(sum(sizes))))

    def dense(self) -> NDArray[np.float32]:
        n_pictures, n_words = self.kept.shape
        log_odds = np.tile(self.floors, n_pictures)
        starts = np.repeat(np.arange(n_pictures) * n_words, np.diff(self.kept.indptr))
        log_odds[starts + self.kept.indices] = self.kept.data
        return log_odds.reshape(self.kept.shape)


def is_pruned(n_words: int) -> bool:
    return n_words > LARGEST_DENSE_VOCABULARY


def kept_per_picture(n_words: int) -> int:
    """About that many."""
    return WORDS_KEPT + int(SHARE_KEPT * n_words) if is_pruned(n_words) else n_words


def worth_keeping(log_odds: NDArray[np.float32]) -> NDArray[np.bool_]:
    n_pictures = max(int(SHARE_KEPT * len(log_odds)), FEWEST_KEPT)
    return _among_best(log_odds, WORDS_KEPT) | _among_best(log_odds.T, n_pictures).T


def _among_best(values: NDArray[np.float32], n: int) -> NDArray[np.bool_]:
    if values.shape[1] <= n:
        return np.ones(values.shape, bool)
    return values > np.partition(np.ascontiguousarray(values), -n - 1)[:, -n - 1, None]


def _mean_log(odds: NDArray[np.floating], counts: NDArray[np.integer]) -> NDArray[np.float32]:
    mean = np.maximum(odds / np.maximum(counts, 1), np.exp(-LARGEST_LOG_ODDS))
    return np.log(mean).astype(np.float32)
