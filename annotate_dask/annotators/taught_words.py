"""Applying people's answers from review on top of a trained model.

A taught word is one that the keyword lists miss at least as often as they have it, such as a word
that was started in review. It is learned from its answers alone. Any other word with answers is
corrected by them. Both use the same small models as review itself does, so that training cannot
undo what a person saw there.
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
from annotate_dask.models.auto.single_word import TaughtWordModel, correct_word, learn_word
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
    """

    projection: Projection
    words: NDArray[np.intp]
    taught: NDArray[np.bool_]
    names: Float32s | None
    shares: Float64s
    planes: Float64s

    def applied(self, batch: Batch, log_odds: Float64s) -> Float64s:
        """Return a copy of (n_pictures, n_words) `log_odds`, corrected by answers from review."""
        (directions, earlier), log_odds = self.evidence(batch, log_odds), log_odds.copy()
        word_models = map(TaughtWordModel, self.shares, self.planes)
        for word, word_model, own in zip(self.words, word_models, earlier.T, strict=True):
            log_odds[:, word] = word_model.log_odds(directions, own)
        return log_odds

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
    directions, earlier = (np.concatenate(own)[order] for own in zip(*parts, strict=True))
    pictures, word_models = pd.Index(batch.pictures)[order], []
    for word, is_taught, own in zip(words, taught, earlier.T, strict=True):
        said, answers = by_word[examples.words.ids[word]], np.zeros(len(batch), np.int8)
        answers[pictures.get_indexer(said.picture)] = np.where(said.present, 1, -1)
        word_models.append(
            learn_word(directions, answers, None if names is None else own, batch.constants)
            if is_taught
            else correct_word(directions, answers, own, batch.constants)
        )
    shares, planes = (np.array(own, float) for own in zip(*word_models, strict=True))
    return replace(blank, shares=shares, planes=planes)


def _evidence(
    batch: Batch, model: tuple[Annotator, Calibration, ReviewCorrections]
) -> tuple[Float32s, Float32s]:
    annotator, calibration, corrections = model
    return corrections.evidence(batch, calibration.log_odds(annotator.log_scores(Inputs(batch))))
