"""Count the photos that each word would get: those that people gave it, and its suggestions."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from annotate_dask.models.calibration.probabilities import unproven_threshold
from annotate_dask.numerics.arrays import Float64s, smallest
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.thresholds import thresholds

#: How many pictures stand for a larger collection, where all pairs of them are compared.
SAMPLE_SIZE = 3000


class Reach(NamedTuple):
    """How many files a word would get, and which pictures of `WordReach.sample` are among them."""

    n_files: int
    in_sample: NDArray[np.bool_]


class WordReach:
    """Which of a collection's files each word would get, by people's labels and its threshold.

    Each word takes a pass over its scores. An answer changes few words, so the others are kept.
    """

    def __init__(self, collection: Collection) -> None:
        self.collection = collection
        self._known: dict[str, tuple[Hashable, Reach]] = {}

    @cached_property
    def pictures(self) -> NDArray[np.intp]:
        """The rows of one file for each picture, and of one frame for each video."""
        is_chosen = self.collection.is_first_copy.copy()
        is_chosen[self.collection.videos.lesser_frames()] = False
        return np.flatnonzero(is_chosen)

    @cached_property
    def sample(self) -> NDArray[np.intp]:
        """Up to `SAMPLE_SIZE` of the `pictures`. Ids are hashes, so the first ones are random."""
        return self.pictures[smallest(self.collection.keys[self.pictures], SAMPLE_SIZE)]

    def counts(self, typed: Iterable[str] | None = None) -> dict[str, int]:
        """Return by name how many files each word would get, or each of the `typed` words.

        Words that are never suggested, or are not known, are left out.
        """
        words = self.collection.words()
        numbers = None if typed is None else {words.number(word) for word in typed}
        return {name: reach.n_files for name, reach in self.by_name(numbers).items()}

    def by_name(self, numbers: set[int | None] | None = None) -> dict[str, Reach]:
        """Return the reach of each word that may be suggested, or of those with these `numbers`."""
        labels, words = self.collection.snapshot.labels(), self.collection.words()
        limits, retired = self._limits(), set(words.retired)
        times = labels.rows[labels.rows.time > 0].groupby("word").time.agg(tuple).to_dict()
        all_times, found = hash(tuple(times.values())), {}
        for word, number in words.numbers.items():
            if number in retired or not (numbers is None or number in numbers):
                continue
            # An answer on a word also changes the scores of the words that it excludes.
            answers = all_times if labels.vocabulary.rivals(word) else times.get(word)
            state = limits[number], answers, labels.vocabulary.edits
            if (known := self._known.get(word)) is None or known[0] != state:
                known = self._known[word] = state, self._measure(word, limits[number])
            found[words.names[number]] = known[1]
        return found

    def _limits(self) -> Float64s:
        """Return each word's threshold in log-odds. Without a model, all words are new ones."""
        collection, precision = self.collection, self.collection.snapshot.settings.precision
        if collection.model is None:
            return np.full(len(collection.words()), logit(unproven_threshold(precision)))
        return logit(thresholds(collection, collection.model, precision).clip(max=1))

    def _measure(self, word: str, limit: float) -> Reach:
        log_odds, present, rejected = self.collection.word_scores(word)
        gets, videos = log_odds >= limit, self.collection.videos
        gets[self.collection.outranked(word)] = False
        is_rejected = np.zeros_like(gets)
        is_rejected[rejected] = True
        # As in an export, a video gets the words of all its frames, unless one frame has a no.
        gets &= ~videos.with_other_frames(is_rejected)
        gets[present] = True
        gets = videos.with_other_frames(gets)
        return Reach(int(gets.sum() - gets[videos.lesser_frames()].sum()), gets[self.sample])
