"""Metrics of predicted keywords: precision, recall, N+, break-even point and average precision.

`scores`, `order` and `truth` are (n_images, n_words), or (n_images,) in a function of one word.
`scores` ranks the images for each word, and `order` ranks the words for each image.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float64s

WORDS_PER_IMAGE = 5


class TopCounts(NamedTuple):
    """The counts from which precision and recall follow, when each image gets its best words.

    For each word, `given` counts the images that were given it, `true` those that really have it,
    and `hits` those that are both.
    """

    hits: NDArray[np.int64]
    given: NDArray[np.int64]
    true: NDArray[np.int64]

    @property
    def precisions(self) -> Float64s:
        """Each word's precision, which is 0 if the word was never given."""
        return self.hits / np.maximum(self.given, 1)

    @property
    def recalls(self) -> Float64s:
        """Each word's recall, which is 0 if no image has the word."""
        return self.hits / np.maximum(self.true, 1)

    @property
    def n_plus(self) -> int:
        """N+, the number of words that were given correctly at least once."""
        return int(np.count_nonzero(self.hits))

    def means(self, words: NDArray[np.bool_] | None = None) -> tuple[float, float, float]:
        """Return the mean precision, the mean recall, and the F1 of those two means.

        `words` marks the words to average over. By default, they are all that some image has.
        """
        words = self.true > 0 if words is None else words
        precision, recall = (
            float(values[words].sum() / max(words.sum(), 1))
            for values in (self.precisions, self.recalls)
        )
        return precision, recall, 2 * precision * recall / max(precision + recall, 1e-12)

    @property
    def merit(self) -> tuple[int, float]:
        """The sort key by which hyperparameters are chosen: N+, and then F1 to break ties.

        N+ is the number of words that were given correctly at least once.
        """
        return self.n_plus, round(self.means()[2], 9)


def top_words(order: NDArray[Any]) -> NDArray[np.bool_]:
    """Mark each image's `WORDS_PER_IMAGE` best words, but no word whose `order` is NaN."""
    given = np.zeros(order.shape, bool)
    best = np.argsort(-order, axis=1, kind="stable")[:, :WORDS_PER_IMAGE]
    np.put_along_axis(given, best, True, axis=1)
    return given & ~np.isnan(order)


def count_top_words(
    order: NDArray[Any], truth: NDArray[np.bool_], known: NDArray[np.bool_] | bool = True
) -> TopCounts:
    """Give each image its `WORDS_PER_IMAGE` best words, and count the hits of each word.

    A word does not count as given where `known` is false.
    """
    given = top_words(order) & known
    return TopCounts((given & truth).sum(axis=0), given.sum(axis=0), truth.sum(axis=0))


def break_even_point(scores: NDArray[Any], truth: NDArray[np.bool_]) -> float:
    """Return one word's precision among its n best images, where n images really have the word.

    Images that tie at the cut count at their expected value.
    """
    n_true = int(truth.sum())
    cut = np.sort(scores)[-n_true]
    above, tied = scores > cut, scores == cut
    return float(truth[above].sum() + (n_true - above.sum()) * truth[tied].mean()) / n_true


def precision_recall_curve(
    scores: NDArray[Any], truth: NDArray[np.bool_]
) -> tuple[Float64s, Float64s]:
    """Return one word's precision and recall at each distinct score, from the highest down."""
    _, levels = np.unique(-scores, return_inverse=True)
    hits = np.bincount(levels, truth).cumsum()
    return hits / np.bincount(levels).cumsum(), hits / hits[-1]


def average_precision(scores: NDArray[Any], truth: NDArray[np.bool_]) -> float:
    """Return one word's average precision. Tied images count together, whatever their order."""
    precisions, recalls = precision_recall_curve(scores, truth)
    return float(np.diff(recalls, prepend=0) @ precisions)


@dataclass(frozen=True)
class KeywordFigures:
    """The keyword metrics of a model on a set of images, word by word.

    `break_even_points` and `average_precisions` are (n_words,), with NaN for a word that no image
    has.
    """

    counts: TopCounts
    break_even_points: Float64s
    average_precisions: Float64s

    @classmethod
    def of(
        cls, scores: NDArray[Any], truth: NDArray[np.bool_], order: NDArray[Any] | None = None
    ) -> KeywordFigures:
        """Measure `scores` against `truth`.

        `scores` ranks the images for each word. It also ranks the words for each image, unless
        `order` is given for that.
        """
        beps, aps = np.full((2, truth.shape[1]), np.nan)
        for word in np.flatnonzero(truth.any(axis=0)):
            beps[word] = break_even_point(scores[:, word], truth[:, word])
            aps[word] = average_precision(scores[:, word], truth[:, word])
        return cls(count_top_words(scores if order is None else order, truth), beps, aps)

    def summary(self) -> dict[str, float]:
        """Return N+ and the means of the other metrics over the words that occur, by name."""
        precision, recall, f1 = self.counts.means()
        return {
            "precision": precision,
            "recall": recall,
            "f1": f1,
            "n_plus": self.counts.n_plus,
            "bep": float(np.nanmean(self.break_even_points)),
            "map": float(np.nanmean(self.average_precisions)),
        }
