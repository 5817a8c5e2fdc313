"""Probabilities for a group of words of which a picture has at most one, and finding such groups.

The probability of a word is that of the picture having any word of the group, times the word's
share among them. Both come from the words' own calibrated log-odds `z`:

    P(any) = sigmoid(logsumexp(z) + offset)        share = softmax(sharpness * z)

With a sharpness of 1 and an offset of 0, this is what independent words give when they are
conditioned on at most one being present. Fitting the two to held-out pictures adds what no word
knows alone: that a clear lead over the others counts, and that most pictures have one of them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from annotate_dask.numerics.arrays import Float64s

#: The standard deviations of the priors of the offset, and of the logarithm of the sharpness.
OFFSET_DEVIATION, SHARPNESS_DEVIATION = 2.0, 0.5
#: The probabilities among which a group's threshold is chosen.
THRESHOLDS = np.linspace(0.01, 0.99, 99)
LARGEST_LOG_ODDS = 50

#: A group is proposed if it covers this share of the pictures in question, and if chance would give
#: a group that is as exclusive with at most this probability.
LEAST_COVERAGE, MOST_CHANCE = 0.9, 0.01
#: Groups are sought from this many of the commonest words, and among the pictures of as many.
N_SEEDS = 20


class Totals(NamedTuple):
    """What the words of a group add up to in each picture. All have the shape (n_pictures,).

    Attributes
    ----------
    plain, sharpened : the logsumexp of the words' log-odds, without and with the sharpness.
    best : the highest of the log-odds.
    """

    plain: Float64s
    sharpened: Float64s
    best: Float64s

    @classmethod
    def of(cls, log_odds: NDArray[np.floating], sharpness: float) -> Totals:
        """Add up log-odds of the shape (n_pictures, n_words)."""
        return cls.of_nothing(len(log_odds)).adding(log_odds.T, sharpness)

    @classmethod
    def of_nothing(cls, n_pictures: int) -> Totals:
        """Return the totals of no words."""
        return cls(*np.full((3, n_pictures), -np.inf))

    def adding(self, words: Iterable[NDArray[np.floating]], sharpness: float) -> Totals:
        """Return the totals with more words, each given by its log-odds in all pictures."""
        plain, sharpened, best = self
        for own in words:
            plain, best = np.logaddexp(plain, own), np.maximum(best, own)
            sharpened = np.logaddexp(sharpened, sharpness * own.astype(float))
        return Totals(plain, sharpened, best)


def joint_log_odds(
    log_odds: NDArray[np.floating], totals: Totals, sharpness: float, offset: float
) -> Float64s:
    """Turn some words' own log-odds, (n_pictures, n_words), into their log-odds within the group.

    `totals` are those of the whole group, whose probabilities then add up to at most 1.
    """
    log_shares = sharpness * log_odds.astype(float) - totals.sharpened[:, None]
    logs = np.minimum(scipy.special.log_expit(totals.plain + offset)[:, None] + log_shares, -1e-300)
    return np.clip(logs - np.log(-np.expm1(logs)), -LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)


def fit_group(log_odds: Float64s, targets: Float64s) -> tuple[float, float]:
    """Fit a group's sharpness and offset to held-out pictures.

    Both arguments are (n_pictures, n_words). `targets` is 1 for a picture's word, and 0 for a word
    that it lacks. Where that is unknown, it has the probability of the word.
    """
    from scipy.optimize import minimize_scalar

    is_named = (targets == 1).any(axis=1)
    named, names = log_odds[is_named], targets[is_named]
    evidence, has_any = scipy.special.logsumexp(log_odds, axis=1), targets.sum(axis=1).clip(0, 1)

    def loss_of_shares(log_sharpness: float) -> float:
        log_shares = (
            scipy.special.log_softmax(np.exp(log_sharpness) * named, axis=1) if len(named) else 0
        )
        return float((log_sharpness / SHARPNESS_DEVIATION) ** 2 / 2 - (names * log_shares).sum())

    def loss_of_any(offset: float) -> float:
        log_loss = np.logaddexp(0, evidence + offset) - has_any * (evidence + offset)
        return float((offset / OFFSET_DEVIATION) ** 2 / 2 + log_loss.sum())

    log_sharpness = minimize_scalar(loss_of_shares, bounds=(-2, 2)).x
    return float(np.exp(log_sharpness)), float(minimize_scalar(loss_of_any, bounds=(-8, 8)).x)


def precisions_of_best(log_odds: Float64s, targets: Float64s) -> Float64s:
    """Return the precision of each picture's likeliest word, from each of the `THRESHOLDS` up.

    It is the lower of the precision that was measured and the one that the probabilities promise,
    since the lowest threshold that passes on a few pictures has often just been lucky.
    """
    cells = np.arange(len(log_odds)), log_odds.argmax(axis=1)
    probabilities = scipy.special.expit(log_odds[cells])
    is_over = probabilities >= THRESHOLDS[:, None]
    right = np.minimum(is_over @ targets[cells], is_over @ probabilities)
    # Two pseudo-counts at the threshold's own probability steady the estimate for little data.
    return (right + 2 * THRESHOLDS) / (is_over.sum(axis=1) + 2)


def find_groups(present: scipy.sparse.csr_array, candidates: Sequence[int]) -> list[list[int]]:
    """Find groups among the `candidates` that never occur together, where that is not by chance.

    `present` is (n_pictures, n_words). Any large vocabulary has many words that happen never to
    meet, such as `giraffe` and `toaster`. So a group must also name nearly all pictures that have
    keywords, or nearly all that have some other word, as species do for `Birds`.
    """
    together, counts = scipy.sparse.csr_array(present.T @ present), present.sum(axis=0)
    commonest = np.argsort(-counts, kind="stable")[:N_SEEDS]
    is_candidate = np.isin(np.arange(len(counts)), candidates)
    n_with_words = np.count_nonzero(present.sum(axis=1))
    # Each scope has its words' counts, its pictures, and those of them that a group must cover.
    scopes = [(counts, present.shape[0], n_with_words)]
    for word in commonest:
        within = together[[word]].toarray()[0] * (np.arange(len(counts)) != word)
        # A word that also occurs elsewhere is no kind of this one.
        scopes.append((within * (within == counts), counts[word], counts[word]))
    groups: list[list[int]] = []
    for within, n_pictures, n_to_cover in scopes:
        words = [w for w in np.argsort(-within, kind="stable") if within[w] and is_candidate[w]]
        for seed in words[:N_SEEDS]:
            group = _never_together([w for w in (seed, *words) if is_candidate[w]], together)
            is_wide = within[group].sum() >= LEAST_COVERAGE * n_to_cover
            if is_wide and _is_beyond_chance(within[group], n_pictures, len(words)):
                groups.append(sorted(map(int, group)))
                is_candidate[group] = False
    return groups


def _never_together(words: Sequence[int], together: scipy.sparse.csr_array) -> list[int]:
    """Take each of the `words` in turn, unless some picture has it with one that has been taken."""
    group, has_met = [], np.zeros(together.shape[0], bool)
    for word in words:
        if not has_met[word]:
            group.append(word)
            has_met[together.indices[slice(*together.indptr[word : word + 2])]] = True
    return group


def _is_beyond_chance(counts: Float64s, n_pictures: int, n_words: int) -> bool:
    """Tell whether independent words with these `counts` would hardly ever all miss each other.

    This allows for the number of ways in which as many words can be picked from `n_words`.
    """
    taken = np.cumsum(counts) - counts
    log_chance = (_log_choose(n_pictures - taken, counts) - _log_choose(n_pictures, counts)).sum()
    return bool(log_chance + _log_choose(n_words, len(counts)) < np.log(MOST_CHANCE))


def _log_choose(n: Float64s | int, k: Float64s | int) -> Float64s:
    return np.asarray(
        scipy.special.gammaln(n + 1)
        - scipy.special.gammaln(k + 1)
        - scipy.special.gammaln(n - k + 1)
    )
