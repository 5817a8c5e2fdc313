"""Find training keywords that are probably wrong or missing, by the out-of-fold scores."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit, logit

from annotate_dask.images.formats import VIDEO_SUFFIXES
from annotate_dask.labels.table import LabelTable
from annotate_dask.models.partial_labels import PRESENT, UNKNOWN, UNLISTED
from annotate_dask.search.explain import files_of, named_files
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.schema import WordQuality
from annotate_storage.scores import Scores
from annotate_storage.tables import among

THREADS = 4
#: The probabilities over which a keyword counts as missing, and under which it counts as wrong.
MISSING_OVER = 0.8
WRONG_UNDER = 0.1
#: A word needs this many examples and this average precision before a keyword is called wrong.
FEWEST_EXAMPLES = 4
LOWEST_QUALITY = 0.5

Problem = Literal["wrong", "missing"]

_found: WeakKeyDictionary[LabelTable, dict[str, pd.DataFrame]] = WeakKeyDictionary()
_searching = threading.Lock()


class Doubt(NamedTuple):
    """A keyword that an image probably has wrongly, or probably lacks.

    `score` is the word's probability according to a model that did not see this image's keywords.
    """

    image: str
    keyword: str
    problem: Problem
    score: float
    path: str
    picture: str


def audit(snapshot: Snapshot, *, model: str | None = None, limit: int = 50) -> list[Doubt]:
    """Return the keywords that are most likely wrong or missing.

    The two kinds alternate in the list, so that neither crowds out the other.
    """
    found, words = _candidates(snapshot, model).head(limit), snapshot.words(snapshot.model(model))
    files = files_of(snapshot, found.picture)
    said = snapshot.labels().giving(found.picture.tolist())
    copied = files.picture[files.picture.duplicated()].tolist()
    alone, doubts = {file.picture: file for file in files.itertuples()}, []
    for picture, word, problem, score in found.itertuples(index=False):
        file = alone[picture]
        if picture in copied:  # Among copies, name the file that has the keyword.
            own = said[said.word == words.ids[word]] if problem == "wrong" else said
            file = named_files(files[files.picture == picture], own).iloc[0]
        doubts.append(Doubt(file.image, words.names[word], problem, score, file.url, picture))
    return doubts


def count_doubts(snapshot: Snapshot) -> int:
    """Count all keywords that `audit` would list for the default model, without a limit."""
    return len(_candidates(snapshot, None))


def _candidates(snapshot: Snapshot, model: str | None) -> pd.DataFrame:
    """Return each keyword that is probably wrong or missing, in the order of `audit`.

    The columns are `picture`, `word`, `problem` and `score`.
    """
    snapshot.require_store()
    served = snapshot.model(model)
    with _searching:
        known = _found.setdefault(snapshot.labels(), {})
        if served.version not in known:
            known[served.version] = _search(snapshot, served)
        return known[served.version]


def _search(snapshot: Snapshot, served: ModelVersion) -> pd.DataFrame:
    table, words, held_out = snapshot.labels(), snapshot.words(served), served.scores.held_out
    facts, in_use = served.card.words, ~np.isin(np.arange(len(words)), words.retired)
    can_be_wrong = in_use & [why_unchecked(word) is None for word in facts]
    can_be_missing = in_use & [not (word.taught or word.failed) for word in facts]
    unlisted_odds = np.log1p([-(word.listing_rate or 0) for word in facts])
    everyone = table.matrix(held_out.pictures, words.ids)

    def doubts_in(part: Scores) -> tuple[NDArray[Any], ...]:
        rows, log_odds = held_out.rows_of(part.places.picture), part.read("blind")
        labels = everyone[rows]
        given = np.ravel_multi_index(labels.present.nonzero(), log_odds.shape)
        cells = np.union1d(given, np.flatnonzero(log_odds > logit(MISSING_OVER)))
        at, own = np.unravel_index(cells, log_odds.shape)
        states = labels.states()[at, own]
        scores = expit(log_odds[at, own] + (states == UNLISTED) * unlisted_odds[own])
        wrong = (states == PRESENT) & can_be_wrong[own] & (scores < WRONG_UNDER)
        missing = ~np.isin(states, (PRESENT, UNKNOWN)) & can_be_missing[own]
        is_doubted = wrong | (missing & (scores > MISSING_OVER))
        return tuple(values[is_doubted] for values in (rows[at], own, wrong, scores))

    nothing = np.empty(0, int), np.empty(0, int), np.empty(0, bool), np.empty(0)
    with ThreadPoolExecutor(THREADS) as threads:
        parts = [nothing, *threads.map(doubts_in, held_out.by_record())]
    rows, numbers, wrong, scores = map(np.concatenate, zip(*parts, strict=True))
    pictures, ids = held_out.pictures[rows], pd.Index(words.ids, dtype=str)[numbers]
    answers = table.rows[table.rows.time > 0]
    # Skip pictures whose files have gone since the training, and labels that have an answer.
    is_open = among(pictures, table.labelled) & ~among(
        pictures + ids, answers.picture + answers.word
    )
    # A video's keyword need not apply to each of its frames.
    files = snapshot.catalogue.readable
    is_open &= ~among(pictures, files.picture[files.url.str.lower().str.endswith(VIDEO_SUFFIXES)])
    problems = np.where(wrong, "wrong", "missing")
    found = pd.DataFrame(
        {"picture": pictures, "word": numbers, "problem": problems, "score": scores}
    )
    order = np.lexsort((np.where(wrong, scores, -scores), ~wrong))
    found = found.iloc[order[is_open[order]]]
    return found.iloc[np.argsort(found.groupby("problem").cumcount().to_numpy(), kind="stable")]


def unchecked_words(snapshot: Snapshot, *, model: str | None = None) -> dict[str, str]:
    """Return the words whose wrong keywords `audit` cannot find, each with the reason."""
    served = snapshot.model(model)
    words = snapshot.words(served)
    reasons = enumerate(map(why_unchecked, served.card.words))
    return {words.names[n]: reason for n, reason in reasons if reason and n not in words.retired}


def why_unchecked(word: WordQuality) -> str | None:
    """Say why the model is not reliable enough to doubt a word's keywords, or return None."""
    if word.taught:
        return "taught by single answers"
    if word.examples < FEWEST_EXAMPLES:
        return f"under {FEWEST_EXAMPLES} examples"
    if word.failed or (word.average_precision or 0) < LOWEST_QUALITY:
        return "not learned well enough"
    return None
