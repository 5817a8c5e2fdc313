"""Applying people's answers from review on top of a trained model.

A taught word is one that the keyword lists miss at least as often as they have it, such as a word
that was started in review. It is learned from its answers alone. Any other word with answers is
corrected by them. Both use the same small models as review itself does, so that training cannot
undo what a person saw there. Once a taught word has many answers, it also gets the trained model's
evidence from patches.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from toolz import identity

from annotate_dask.annotators.base import Annotator, Inputs
from annotate_dask.cluster.base import Cluster
from annotate_dask.features.batch import Batch
from annotate_dask.labels.training_set import TrainingSet
from annotate_dask.models.auto.single_word import (
    TaughtWordModel,
    correct_word,
    learn_word,
    mean_among_likely,
)
from annotate_dask.models.auto.text_matches import matches
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.neighbours.projection import Projection
from annotate_dask.numerics.arrays import Float32s, Float64s, rows_at_once, unit_rows

PICTURES_PER_TASK = 512


@dataclass(frozen=True)
class ReviewCorrections:
    """Corrections to a trained model's calibrated log-odds, learned from answers in review.

    There is one `TaughtWordModel` for each of the n words that have answers.

    Attributes
    ----------
    projection : from image descriptors to the similarity space.
    words : (n,) the words' numbers.
    taught : (n,) whether each word is learned from its answers alone.
    names : (n_taught, width) the taught words' text vectors, or None without a text encoder.
    shares, planes : (n,) and (n, n_axes + 1), the fields of each word's `TaughtWordModel`.
    with_patches : (n,) whether the trained model's score is added, or None if it never is.
    """

    projection: Projection
    words: NDArray[np.intp]
    taught: NDArray[np.bool_]
    names: Float32s | None
    shares: Float64s
    planes: Float64s
    with_patches: NDArray[np.bool_] | None = None

    def applied(self, batch: Batch, log_odds: Float64s) -> Float64s:
        """Return a copy of (n_pictures, n_words) `log_odds`, corrected by answers from review."""
        (directions, earlier), corrected = self.evidence(batch, log_odds), log_odds.copy()
        word_models = map(TaughtWordModel, self.shares, self.planes)
        for word, word_model, own in zip(self.words, word_models, earlier.T, strict=True):
            corrected[:, word] = word_model.log_odds(directions, own)
        if self.with_patches is not None:
            added = self.words[self.with_patches]
            corrected[:, added] += log_odds[:, added]
        return corrected

    def evidence(self, batch: Batch, log_odds: Float64s) -> tuple[Float32s, Float32s]:
        """Return the corrections' inputs: the pictures' unit embeddings, and starting log-odds.

        The log-odds have a column for each word with answers. A word that is learned from its
        answers alone starts from how well pictures match its name, or from 0 without a text
        encoder. Any other word starts from its column of `log_odds`.
        """
        earlier = log_odds[:, self.words].astype(np.float32)
        earlier[:, self.taught] = 0
        if self.names is not None and self.taught.any():
            language, regions = batch.constants.for_language, batch.column("language_regions")
            found = matches(batch.language_vectors(), regions, self.names, language)
            earlier[:, self.taught] = language.by_name(found)
        return unit_rows(self.projection.embed(batch.descriptors("image"))[:, :-1]), earlier


def fit_review_corrections(
    cluster: Cluster,
    examples: TrainingSet,
    batch: Batch,
    projection: Projection,
    annotator: Annotator,
    calibration: Calibration,
) -> ReviewCorrections:
    """Fit a `TaughtWordModel` for each word that has yes or no answers from review.

    `batch` holds the pictures with answers, and a sample of all others.
    """
    by_word = dict(list(examples.answers.groupby("word")))
    words = np.array(sorted(examples.words.numbers[word] for word in by_word))
    taught, names = examples.taught[words], annotator.names_as_vectors()
    names = None if names is None else names[words[taught]]
    blank = ReviewCorrections(projection, words, taught, names, np.empty(0), np.empty(0))

    batches = cluster.spread(
        batch.cut(cluster, rows_at_once(PICTURES_PER_TASK, len(examples.words)))
    )
    model = batches.beside("lessons-share", identity, (annotator, calibration, blank))
    parts = batches.collect("lessons", _evidence, model)
    # Sort by id, so that the sample of unanswered pictures does not depend on the shards' layout.
    order = np.argsort(batch.pictures)
    directions, earlier, trained = (np.concatenate(own)[order] for own in zip(*parts, strict=True))
    with_patches = taught & examples.well_answered[words] & annotator.scores_taught_words
    pictures, word_models = pd.Index(batch.pictures)[order], []
    for n, (word, own) in enumerate(zip(words, earlier.T, strict=True)):
        said, answers = by_word[examples.words.ids[word]], np.zeros(len(batch), np.int8)
        answers[pictures.get_indexer(said.picture)] = np.where(said.present, 1, -1)
        word_model = (
            learn_word(directions, answers, None if names is None else own, batch.constants)
            if taught[n]
            else correct_word(directions, answers, own)
        )
        if with_patches[n]:  # The patches reorder the likely pictures without adding to them.
            log_odds = word_model.log_odds(directions, own)
            word_model.plane[-1] -= mean_among_likely(trained[:, n], log_odds, answers)
        word_models.append(word_model)
    shares, planes = (np.array(own, float) for own in zip(*word_models, strict=True))
    return replace(blank, shares=shares, planes=planes, with_patches=with_patches)


def _evidence(
    batch: Batch, model: tuple[Annotator, Calibration, ReviewCorrections]
) -> tuple[Float32s, Float32s, Float32s]:
    """Return `ReviewCorrections.evidence`, and the trained log-odds of the words with answers."""
    annotator, calibration, corrections = model
    log_odds = calibration.log_odds(annotator.log_scores(Inputs(batch)))
    return *corrections.evidence(batch, log_odds), log_odds[:, corrections.words].astype(np.float32)
