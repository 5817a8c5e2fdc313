"""Apply the groups of words that exclude each other to a model's scores.

The stored scores are each word's own. Groups are applied when the scores are read, so a new group
holds at once, and undoing it needs no training.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.labels.table import LabelTable
from annotate_dask.labels.word_list import WordList
from annotate_dask.models import exclusive_words
from annotate_dask.models.exclusive_words import THRESHOLDS, Totals, joint_log_odds
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_storage.schema import GroupCalibration
from annotate_storage.tables import among

#: A group is calibrated on the held-out scores of at most this many batches of pictures.
MOST_BATCHES = 16
#: With fewer held-out examples than this, a group's words keep their usual thresholds.
FEWEST_EXAMPLES = 10


class WordGroup(NamedTuple):
    """One group of exclusive words, by their numbers in a `WordList`.

    `children` has a pair for each word under a member: its number, and the member's.
    """

    words: tuple[int, ...]
    children: tuple[tuple[int, int], ...]
    calibration: GroupCalibration

    def log_odds(self, own: NDArray[np.floating], totals: Totals | None = None) -> Float64s:
        """Turn the members' `own` log-odds, or some of them with `totals`, into joint ones."""
        fit = self.calibration
        totals = totals or Totals.of(own, fit.sharpness)
        return joint_log_odds(own, totals, fit.sharpness, fit.offset)

    def threshold(self, precision: float, floor: float) -> float | None:
        """Return the lowest probability from `floor` up that gives the precision, if known."""
        if not self.calibration.precisions:
            return None
        enough = (np.array(self.calibration.precisions) >= precision) & (floor <= THRESHOLDS + 1e-9)
        return float(
            THRESHOLDS[enough.argmax()] if enough.any() else max(precision, THRESHOLDS[-1])
        )


@dataclass(frozen=True)
class WordGroups:
    """All groups of exclusive words in a `WordList`.

    The methods take arrays of the shape (n_pictures, n_words), and leave them unchanged. An array
    may lack the last words of the list, which people have added since the model was trained.
    """

    groups: tuple[WordGroup, ...] = ()

    @classmethod
    def of(cls, model: ModelVersion | None, words: WordList, labels: LabelTable) -> WordGroups:
        """Find the vocabulary's groups among `words`, and calibrate each for the model."""
        if not words.vocabulary.groups:
            return cls()
        unused, groups = {*words.retired, *words.ignored}, []
        parents = [words.vocabulary.lineage(name)[:-1] for name in words.names]
        for ids in words.vocabulary.groups:
            numbers = {words.numbers[word] for word in ids if word in words.numbers} - unused
            if len(numbers) > 1:
                members = {words.ids[number]: number for number in sorted(numbers)}
                children = tuple(
                    (n, members[word])
                    for n, own in enumerate(parents)
                    for word in members.keys() & own
                )
                calibration = _calibration(model, words, members, labels)
                groups.append(WordGroup(tuple(members.values()), children, calibration))
        return cls(tuple(groups))

    def __iter__(self) -> Iterator[WordGroup]:
        return iter(self.groups)

    def __len__(self) -> int:
        return len(self.groups)

    def log_odds(self, own: Float64s) -> Float64s:
        """Let the words of each group inform each other. A word in two groups gets the lower."""
        joint = own.copy() if self.groups else own
        joint[:, [word for _, words in self._within(own) for word in words]] = np.inf
        for group, words in self._within(own):
            joint[:, words] = np.minimum(joint[:, words], group.log_odds(own[:, words]))
        return joint

    def best_only(self, probabilities: Float64s, thresholds: Float64s | None = None) -> Float64s:
        """Give -1 to all words of each group but the likeliest, and to the words under those.

        A word that reaches its threshold goes before any that does not.
        """
        result = probabilities.copy() if self.groups else probabilities
        for group, words in self._within(result):
            own = result[:, words]
            merits = own if thresholds is None else own + (own >= thresholds[words])
            best = np.array(words)[merits.argmax(axis=1)]
            result[:, words] = np.where(best[:, None] == words, own, -1)
            for child, parent in group.children:
                if child < result.shape[1]:
                    result[best != parent, child] = -1
        return result

    def rankings(self, probabilities: Float64s) -> Iterator[list[int]]:
        """Yield each group's words, the likeliest first, for one picture's (n_words,) scores."""
        for _, words in self._within(probabilities):
            yield sorted(words, key=lambda word: -probabilities[word])

    def _within(self, scores: Float64s) -> Iterator[tuple[WordGroup, list[int]]]:
        for group in self.groups:
            if len(words := [word for word in group.words if word < scores.shape[-1]]) > 1:
                yield group, words


def _calibration(
    model: ModelVersion | None, words: WordList, members: dict[str, int], labels: LabelTable
) -> GroupCalibration:
    """Calibrate a group, whose `members` map ids to numbers, or take it from an exported model."""
    n_trained = len(model.card.words) if model else 0
    trained = [number for number in members.values() if number < n_trained]
    for stored in model.card.groups if model else ():
        if stored.words == trained:
            return stored
    if model is None or len(trained) < 2 or model.store.manifest().is_model:
        return GroupCalibration(words=trained)
    # A word has the examples of those that have been merged into it since the training.
    parts = [[n for n in range(n_trained) if words.ids[n] == words.ids[w]] for w in trained]
    answered = labels.answered_before(model.card.last_answer, list(members))
    return _fit(model, tuple(trained), tuple(map(tuple, parts)), frozenset(answered))


@lru_cache(64)
def _fit(
    model: ModelVersion,
    words: tuple[int, ...],
    parts: tuple[tuple[int, ...], ...],
    answered: frozenset[str],
) -> GroupCalibration:
    """Fit a group's calibration to the model's held-out scores.

    The `answered` pictures are left out, since their scores were corrected by their own answers.
    """
    held_out, facts = model.scores.held_out, [model.card.words[word] for word in words]
    held_out = held_out.take(np.flatnonzero(~among(held_out.pictures, list(answered))))
    own, labels = [np.empty((0, len(words)))], [np.empty((0, len(words)))]
    for batch in islice(held_out.by_record(), MOST_BATCHES):
        own.append(batch.read("blind")[:, words])
        said = batch.read("labels")
        labels.append(np.column_stack([said[:, part].max(axis=1) for part in parts]))
    log_odds, said = np.concatenate(own), np.concatenate(labels)

    # Where a keyword list may have left a word out, the word's own probability stands in.
    rates = np.array([0 if w.taught else (w.listing_rate or 1) for w in facts])
    odds = np.exp(log_odds) * np.where(said < 0, 1, 1 - rates)
    n_given = (said > 0).sum(axis=1, keepdims=True)
    targets = np.where(n_given, said > 0, odds / (1 + odds.sum(axis=1, keepdims=True)))
    if np.count_nonzero(n_given == 1) < FEWEST_EXAMPLES:
        return GroupCalibration(words=list(words))
    log_odds, targets = log_odds[n_given[:, 0] < 2], targets[n_given[:, 0] < 2]
    sharpness, offset = exclusive_words.fit_group(log_odds, targets)
    joint = joint_log_odds(log_odds, Totals.of(log_odds, sharpness), sharpness, offset)
    joint[:, [word.failed for word in facts]] = -np.inf
    precisions = exclusive_words.precisions_of_best(joint, targets).round(4).tolist()
    return GroupCalibration(
        words=list(words), sharpness=sharpness, offset=offset, precisions=precisions
    )
