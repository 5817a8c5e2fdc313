"""Metrics of image keywords. `scores` and `truth` are (n_images, n_words) throughout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float64s

WORDS_PER_IMAGE = 5


class TopCounts(NamedTuple):
    """For each word: the images rightly given it, given it at all, and truly having it."""

    hits: NDArray[np.int64]
    given: NDArray[np.int64]
    true: NDArray[np.int64]

    @property
    def precisions(self) -> Float64s:
        return self.hits / np.maximum(self.given, 1)

    @property
    def recalls(self) -> Float64s:
        return self.hits / np.maximum(self.true, 1)

    @property
    def n_plus(self) -> int:
        return int(np.count_nonzero(self.hits))

    def means(self, words: NDArray[np.bool_] | None = None) -> tuple[float, float, float]:
        """Precision, recall and F1, by default over the words that occur."""
        words = self.true > 0 if words is None else words
        precision, recall = (
            float(values[words].sum() / max(words.sum(), 1))
            for values in (self.precisions, self.recalls)
        )
        return precision, recall, 2 * precision * recall / max(precision + recall, 1e-12)

    @property
    def merit(self) -> tuple[int, float]:
        """What settings are chosen by: N+, and F1 where that ties."""
        return self.n_plus, round(self.means()[2], 9)


def top_words(order: NDArray[Any], n: int = WORDS_PER_IMAGE) -> NDArray[np.bool_]:
    """Mark each image's `n` best words."""
    given = np.zeros(order.shape, bool)
    np.put_along_axis(given, np.argsort(-order, axis=1, kind="stable")[:, :n], True, axis=1)
    return given


def count_top_words(
    order: NDArray[Any], truth: NDArray[np.bool_], known: NDArray[np.bool_] | bool = True
) -> TopCounts:
    given = top_words(order) & known
    return TopCounts((given & truth).sum(axis=0), given.sum(axis=0), truth.sum(axis=0))


def break_even_point(scores: NDArray[Any], truth: NDArray[np.bool_]) -> float:
    """One word's precision at its true number of images. Ties count at their expected value."""
    n_true = int(truth.sum())
    cut = np.sort(scores)[-n_true]
    above, tied = scores > cut, scores == cut
    return float(truth[above].sum() + (n_true - above.sum()) * truth[tied].mean()) / n_true


def precision_recall_curve(
    scores: NDArray[Any], truth: NDArray[np.bool_]
) -> tuple[Float64s, Float64s]:
    """One word's precision and recall at each distinct score, highest first."""
    _, levels = np.unique(-scores, return_inverse=True)
    hits = np.bincount(levels, truth).cumsum()
    return hits / np.bincount(levels).cumsum(), hits / hits[-1]


def average_precision(scores: NDArray[Any], truth: NDArray[np.bool_]) -> float:
    """One word's average precision. Tied images enter together, so their order cannot matter."""
    precisions, recalls = precision_recall_curve(scores, truth)
    return float(np.diff(recalls, prepend=0) @ precisions)


@dataclass(frozen=True)
class KeywordFigures:
    """Per-word figures, NaN where a word does not occur, and their means over the rest."""

    counts: TopCounts
    break_even_points: Float64s
    average_precisions: Float64s

    @classmethod
    def of(
        cls, scores: NDArray[Any], truth: NDArray[np.bool_], order: NDArray[Any] | None = None
    ) -> KeywordFigures:
        """`scores` ranks the images for a word; `order`, if it differs, the words for an image."""
        beps, aps = np.full((2, truth.shape[1]), np.nan)
        for word in np.flatnonzero(truth.any(axis=0)):
            beps[word] = break_even_point(scores[:, word], truth[:, word])
            aps[word] = average_precision(scores[:, word], truth[:, word])
        return cls(count_top_words(scores if order is None else order, truth), beps, aps)

    def summary(self) -> dict[str, float]:
        precision, recall, f1 = self.counts.means()
        return {
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "n_plus": self.counts.n_plus,
            "bep": float(np.nanmean(self.break_even_points)),
            "map": float(np.nanmean(self.average_precisions)),
        }
