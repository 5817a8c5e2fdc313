"""Work out the probability from which each word is suggested.

A threshold starts from the model's calibration for the wanted precision. Spot checks then correct
it, and a threshold that a person has set for the word replaces it. A spot check has a *scope*: the
id of one word, or `ALL_WORDS`. `Predictor` applies the thresholds.
"""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from annotate_dask.keywords import last_name
from annotate_dask.labels.table import LabelTable
from annotate_dask.models.calibration.probabilities import unproven_threshold
from annotate_dask.models.calibration.spot_check_posterior import Outcome, Posterior
from annotate_dask.models.partial_labels import DENIED
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_storage.decisions import ALL_WORDS, CHECKS, FEWEST_ANSWERS
from annotate_storage.keys import picture_keys, sample_of
from annotate_storage.schema import WordQuality

#: A spot check of all words samples the pictures, to score at most about this many pairs.
MOST_PAIRS = 1 << 21
#: The size of vocabulary for which the odds of a name hold, and up to which they are still used.
USUAL_WORDS, MANY_WORDS = 100, 500


class Pairs(NamedTuple):
    """The (picture, word) pairs that a spot check samples: those with no label but its answers.

    `rows` index `pictures`, and `words` the vocabulary. `margins` are the log-odds above each
    word's threshold, `answers` are 1 for yes, -1 for no and 0 for none, and `threshold` is the
    words' median one. Those three are a `Posterior`'s input.
    """

    pictures: pd.Index
    rows: NDArray[np.intp]
    words: NDArray[np.intp]
    margins: Float64s
    answers: NDArray[np.int8]
    threshold: float


class Finding(NamedTuple):
    """What a spot check says about the suggestions' precision and recall.

    Attributes
    ----------
    answers : how many answers it rests on.
    before : the outcome at the model's own thresholds.
    corrected : the outcome once the thresholds have been moved to give the wanted precision, or
        None if there are too few answers for that.
    """

    answers: int
    before: Outcome
    corrected: Outcome | None


_findings: WeakKeyDictionary[LabelTable, dict[tuple[str, float], Finding | None]] = (
    WeakKeyDictionary()
)


def thresholds(collection: Collection, model: ModelVersion, precision: float | None) -> Float64s:
    """Return a threshold for each word of `Collection.words_of`, or infinity for "never".

    Without a `precision`, the threshold of every word in use is 0.
    """
    words = collection.words_of(model)
    found = np.zeros(len(words))
    if precision is not None:
        usual = usual_thresholds(collection, model, precision)
        found = np.where(_is_covered(collection, model), usual, np.inf)
        for scope in checked_scopes(collection) if model == collection.model else ():
            finding = find(collection, scope, precision)
            if finding and finding.corrected:
                own = words.numbers[scope] if scope else _is_covered(collection, model)
                found[own] = expit(logit(usual[own]) + finding.corrected.margin)
        for word, threshold in words.vocabulary.edits.thresholds.items():
            if word in words.numbers:
                found[words.numbers[word]] = threshold
    found[words.retired] = np.inf
    return np.where(found < 1, found, np.inf)


def checks_of(collection: Collection, scope: str) -> pd.DataFrame:
    """Return the spot check questions, answered or not, for `scope`: a word's id or `ALL_WORDS`."""
    checks = CHECKS.latest(collection.snapshot.store)
    return checks[checks.scope == scope]


def checked_scopes(collection: Collection) -> list[str]:
    """Return the ids of the words whose spot check has an answer, after `ALL_WORDS` if it has."""
    scopes = set(CHECKS.latest(collection.snapshot.store).dropna(subset="present").scope)
    return sorted(scopes & {ALL_WORDS, *collection.words().ids})


def find(collection: Collection, scope: str, precision: float) -> Finding | None:
    """Estimate the precision and recall of the model in use from the answers of a spot check.

    `scope` is the id of the checked word, or `ALL_WORDS`. Answers to questions that were drawn for
    an earlier model count too. Returns None without answers.
    """
    known = _findings.setdefault(collection.snapshot.labels(), {})
    if (scope, precision) not in known:
        known[scope, precision] = _find(collection, scope, precision)
    return known[scope, precision]


def open_pairs(collection: Collection, scope: str, precision: float) -> Pairs:
    """Return the unlabelled (picture, word) pairs from which a spot check draws its questions.

    `scope` is the id of the checked word, or `ALL_WORDS`.
    """
    snapshot, words, model = collection.snapshot, collection.words(), collection.snapshot.model()
    checks = checks_of(collection, scope).dropna(subset="present")
    usual, first = usual_thresholds(collection, model, precision), collection.is_first_copy
    indexed = collection.files["picture"].to_pandas()
    if scope:
        columns, pictures = np.array([words.numbers[scope]]), pd.Index(indexed[first])
        log_odds = collection.word_scores(scope).log_odds[first, None].astype(float)
    else:
        columns = np.flatnonzero(_is_covered(collection, model))
        checked = checks.picture[collection.rows_of(checks.picture) >= 0]
        batch = snapshot.batch([*sample_of(indexed, MOST_PAIRS // len(words)), *checked])
        pictures, log_odds = pd.Index(batch.pictures), collection.log_odds(model, batch)[:, columns]
    ids = [words.ids[number] for number in columns]
    answers = np.zeros(log_odds.shape, np.int8)
    asked = pd.Index(picture_keys(pictures)).get_indexer(picture_keys(checks.picture))
    cells = np.array([asked, pd.Index(ids).get_indexer(checks.key)])
    is_here = (cells >= 0).all(axis=0)
    answers[tuple(cells[:, is_here])] = np.where(checks.present[is_here], 1, -1)
    rows, at = np.nonzero(snapshot.labels().without_checks.matrix(pictures, ids).states() < DENIED)
    margins = log_odds[rows, at] - logit(usual[columns])[at]
    threshold = float(np.median(usual[columns])) if len(columns) else precision
    return Pairs(pictures, rows, columns[at], margins, answers[rows, at], threshold)


def _find(collection: Collection, scope: str, precision: float) -> Finding | None:
    pairs = open_pairs(collection, scope, precision)
    if not (n := np.count_nonzero(pairs.answers)):
        return None
    posterior = Posterior(pairs.margins, pairs.answers, pairs.threshold)
    floor = collection.snapshot.model().trained.calibration.floor(precision)
    corrected = posterior.corrected(precision, floor) if n >= FEWEST_ANSWERS else None
    return Finding(int(n), posterior.uncorrected, corrected)


def usual_thresholds(collection: Collection, model: ModelVersion, precision: float) -> Float64s:
    """Return the thresholds by the model's calibration alone, before any spot check."""
    usual = np.full(len(collection.words_of(model)), unproven_threshold(precision))
    from_lists = [n for n, word in enumerate(model.card.words) if not word.taught]
    usual[from_lists] = model.trained.calibration.threshold(precision)
    for group in collection.groups_of(model):
        floor = model.trained.calibration.floor(precision)
        if threshold := group.threshold(precision, floor):
            usual[np.intersect1d(group.words, from_lists).astype(int)] = threshold
    specific = [n for n in from_lists if _is_only_a_specific_name(model.card.words[n])]
    if margin := _long_list_margin(len(specific)):
        usual[specific] = expit(logit(usual[specific]) + margin)
    margins = [word.margin for word in model.card.words]
    if any(margins):
        usual[: len(margins)] = expit(logit(usual[: len(margins)]) + margins)
    return usual


def _is_only_a_specific_name(word: WordQuality) -> bool:
    """Tell whether a word has no example, and a name of several parts, as a species or a place has.

    Such names make a list long. An everyday word like "dog" is no less likely for being among them.
    """
    return not word.examples and " " in last_name(word.keyword)


def _long_list_margin(n_words: int) -> float:
    """Return how much to raise the log-odds from which `n_words` specific names are suggested.

    The odds of a name assume a vocabulary of about `USUAL_WORDS`. A picture shows no more birds
    when a list has a hundred times as many species, so each is then a hundred times less likely.
    """
    return float(np.log1p(max(0, n_words - MANY_WORDS) / USUAL_WORDS))


def _is_covered(collection: Collection, model: ModelVersion) -> NDArray[np.bool_]:
    """Mark the words in use that did not fail in training and have no threshold of their own."""
    words = collection.words_of(model)
    is_covered = ~np.isin(words.ids, list(words.vocabulary.edits.thresholds))
    is_covered[[n for n, word in enumerate(model.card.words) if word.failed]] = False
    is_covered[words.retired] = False
    return is_covered
