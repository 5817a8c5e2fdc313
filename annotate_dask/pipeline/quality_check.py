"""Checking that a retrained model is good enough to replace the version in service."""

from __future__ import annotations

from collections import Counter
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from annotate_dask.cluster.base import Cluster
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.calibration.probabilities import average_precisions, bins_for
from annotate_dask.models.calibration.sigmoids import Tally, tally
from annotate_dask.models.labels import Labels
from annotate_dask.numerics.sharded import add
from annotate_dask.pipeline.shell import command_line
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.model_version import ModelVersion
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.decisions import DECISIONS, DRAWN_SHAPES
from annotate_storage.journal import arrival_times
from annotate_storage.schema import ModelCard
from annotate_storage.scores import Scores
from annotate_storage.tables import among, joined

#: The share of its mAP that a new version may lose.
LARGEST_FALL = 0.1
#: Between two trainings, the variance of a word's average precision is about this, divided by the
#: number of its examples.
VARIANCE_PER_EXAMPLE = 0.1
#: The number of examples from which the loss of a word counts. A word with fewer may well be a slip
#: that someone has corrected.
ESTABLISHED_AT = 5
#: The share of such established words that may disappear as ordinary tidying.
LARGEST_LOSS_OF_WORDS = 0.25
#: Two versions' mAP cannot be compared if the series have become longer by this factor.
LONGER_SERIES = 1.1


def find_objection(
    cluster: Cluster, snapshot: Snapshot, old: ModelVersion, new: ModelCard
) -> str | None:
    """Return the reason why the version `new` should not replace `old`, or None if it may.

    A version is refused if it has lost most labels or important words, or if its out-of-fold mAP is
    clearly lower. Each version is measured against its own labels: if the new labels have been
    spoiled, the old model would seem just as bad by them.
    """
    vocabulary = snapshot.labels().vocabulary
    old_words, new_words = (WordList.of(card, vocabulary) for card in (old.card, new))
    examples = _examples_not_taken_back(snapshot, old)
    examples[old_words.retired] = 0
    had, has = examples.sum(), sum(word.examples for word in new.words)
    if has < had / 2:
        return f"it has lost most of its labels ({has:,} keywords, down from {had:,})"
    if lost := _lost_words(snapshot, old, examples, old_words, new_words):
        some = ", ".join(lost[:5]) + ", …" * (len(lost) > 5)
        return f"it has lost {len(lost):,} of its words ({some})"
    # Longer series, as after a `group` column is added, make a harder test and not a worse model.
    if _series_length(new) > LONGER_SERIES * _series_length(old.card):
        return None

    scores = [old.scores.held_out, Scores.of(snapshot.store, new).held_out]
    pictures = scores[0].pictures[scores[1].has(scores[0].pictures)]
    if pictures.empty:
        return None
    cards, lists = (old.card, new), (old_words, new_words)
    learned = (
        {w for w, n in own.numbers.items() if not card.words[n].taught}
        for card, own in zip(cards, lists, strict=True)
    )
    shared = sorted(set.intersection(*learned))
    words = [[own.numbers[word] for word in shared] for own in lists]
    parts = (list(own[pictures].by_record()) for own in scores)
    tallies = [reduce(add, cluster.stream("compare-versions", _tally, own)) for own in parts]
    examples = np.minimum(*(t.present.sum(axis=1)[w] for t, w in zip(tallies, words, strict=True)))
    if not (judged := examples > 1.5).any():
        return None
    before, after = (
        average_precisions(_with_unlisted(t, card))[w][judged].mean()
        for t, w, card in zip(tallies, words, cards, strict=True)
    )
    noise = np.sqrt(np.sum(VARIANCE_PER_EXAMPLE / examples[judged])) / judged.sum()
    if before - after > max(LARGEST_FALL * before, 2 * noise):
        return (
            f"it is clearly worse (mAP {100 * after:.1f}, down from {100 * before:.1f}, on the "
            f"{len(pictures):,} images and {judged.sum():,} words that both know)"
        )
    return None


def without_unfounded_models(work: Work, snapshot: Snapshot) -> Snapshot:
    """Take the models out of service if people have taken back all that they were trained on."""
    models = list(map(snapshot.version, snapshot.manifest.models.values()))
    if not models or not all(word.answers for model in models for word in model.card.words):
        return snapshot
    if any(_examples_not_taken_back(snapshot, model).any() for model in models):
        return snapshot
    work.note("Every yes that had been learned was taken back, so those words are forgotten.")
    return snapshot.replace(index=None, models={}, newest={}, last_trained=[])


def note_unserved(work: Work, snapshot: Snapshot) -> None:
    """Add a note for each model whose newest version is not in service.

    Every run repeats the note, so that a version that was refused on one night is not forgotten.
    """
    for name, newest in snapshot.manifest.newest.items():
        served = snapshot.manifest.models.get(name)
        if served != newest:
            reason = snapshot.version(newest).card.objection or "an earlier one was restored"
            accept = command_line("models", "--store", work.store.location, "--restore", newest)
            work.note(
                f"{newest} is kept but not served, because {reason}. {served} stays in service. "
                f"To accept the new version: annotate {accept}"
            )


def _series_length(card: ModelCard) -> float:
    """Return the mean number of training images in a series."""
    return card.images / card.series if card.series else 1


def _examples_not_taken_back(snapshot: Snapshot, model: ModelVersion) -> NDArray[np.int64]:
    """Count each word's examples in a model's training, less the yeses that people have taken back.

    Unlike a keyword that has gone from a source, such an answer is not lost by accident.
    """
    examples, answers = np.array([(w.examples, w.answers) for w in model.card.words], np.int64).T
    if not answers.any():
        return examples
    labels = snapshot.labels().without_checks
    said = joined(*(journal.rows(snapshot.store) for journal in (DECISIONS, DRAWN_SHAPES)))
    yeses = said[said.present.fillna(False) & (arrival_times(said) <= model.card.last_answer)]
    given = {
        (row.picture, word)
        for row in yeses.itertuples()
        for word in labels.vocabulary.lineage_today(row.key, row.keyword)
    }
    now = labels.rows[labels.rows.present & among(labels.rows.picture, yeses.picture)]
    # A picture that has left the store has not been taken back.
    shown = set(snapshot.catalogue.files_showing(yeses.picture).picture)
    gone = given - set(zip(now.picture, now.word, strict=True))
    counts = Counter(word for picture, word in gone if picture in shown)
    taken_back = np.minimum([counts[word] for word in snapshot.words(model).ids], answers)
    return np.maximum(examples - taken_back, 0)


def _lost_words(
    snapshot: Snapshot, old: ModelVersion, examples: NDArray[np.int64], had: WordList, has: WordList
) -> list[str]:
    """Return the keywords that a retrained model seems to have lost by accident.

    Only words with enough `examples` count. If more are lost than tidying the vocabulary would
    explain, all of them are returned, and otherwise those whose photos have mostly left the store.
    """
    is_wanted = np.array([bool(had.vocabulary.lineage(name)) for name in had.names])
    established = (examples >= ESTABLISHED_AT) & is_wanted
    lost = established & ~among(had.ids, has.ids)
    n_renamed = len(set(has.ids) - set(had.ids))
    if lost.any() and lost.sum() - n_renamed <= max(1, LARGEST_LOSS_OF_WORDS * established.sum()):
        trained = old.scores.held_out
        gone = trained[trained.pictures[~among(trained.pictures, snapshot.catalogue.files.picture)]]
        lost &= (
            2 * sum((part.read("labels") > 0).sum(axis=0) for part in gone.by_record()) > examples
        )
    return [had.names[number] for number in np.flatnonzero(lost)]


def _with_unlisted(counts: Tally, card: ModelCard) -> Tally:
    """Correct the counts of positives and negatives for true keywords that people did not list.

    Without this, a model would seem worse when people merely begin to list fewer words.
    """
    rates = np.array([1 if w.listing_rate is None else w.listing_rate for w in card.words])
    odds = np.outer(1 - rates, np.exp(bins_for(len(rates))))
    return Tally(counts.present + counts.absent * odds / (1 + odds), counts.absent / (1 + odds))


def _tally(scores: Scores) -> Tally:
    labels = Labels.from_indicators(scores.read("labels"))
    return tally(scores.read("blind"), labels, bins_for(labels.n_words))
