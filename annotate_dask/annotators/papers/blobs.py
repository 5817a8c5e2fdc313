"""The translation and relevance models of Kang and Jin's paper.

Both see an image as a bag of blobs. A blob is a k-means cluster of similar segments.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from annotate_dask.annotators.base import Annotator, Fitted, Inputs, SegmentAnnotator
from annotate_dask.annotators.papers.quantiser import Quantiser, fit_quantiser
from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.models.labels import Examples
from annotate_dask.models.papers import relevance, translation
from annotate_dask.models.papers.translation_training import choose_schedule, fit_and_hold_out
from annotate_dask.numerics.arrays import Float64s
from annotate_dask.numerics.sharded import Sharded


@dataclass(frozen=True)
class TranslationAnnotator(SegmentAnnotator, kind="translation"):
    """Scores the words of images and segments by translating their blobs into words.

    A blob is a k-means cluster of similar segments.
    """

    blobs: Quantiser
    model: translation.Translation

    def log_scores(self, inputs: Inputs) -> Float64s:
        return np.log(self.model.scores(_count_blobs(inputs.batch, self.blobs)))

    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        by_blob = self.model.scores(sparse.eye_array(len(self.blobs), format="csr"))
        return np.log(by_blob)[self.blobs.assign(inputs.batch)]

    def chosen(self) -> dict[str, float]:
        return {
            "lambda_per_image": self.model.lambda_per_image,
            "iterations": self.model.iterations,
        }


@dataclass(frozen=True)
class RelevanceAnnotator(Annotator, kind="relevance"):
    """Scores an image's words with the cross-media relevance model. It finds no regions.

    The image is seen as counts of blobs, which are k-means clusters of similar segments.
    """

    blobs: Quantiser
    model: relevance.Relevance

    def log_scores(self, inputs: Inputs) -> Float64s:
        return np.log(self.model.scores(_count_blobs(inputs.batch, self.blobs)))

    def chosen(self) -> dict[str, float]:
        model = self.model
        return {"word_smoothing": model.word_smoothing, "blob_smoothing": model.blob_smoothing}


def fit_translation(training: Training, direction: translation.Direction) -> Fitted[Annotator]:
    """Train a model that translates between blobs (clusters of segments) and words, by EM.

    The direction `symmetric` gives the regularised symmetric translation model, RSTM.
    """
    blobs, corpus = training.once(_make_corpus)
    lam, iterations = training.settings.rstm_lambda, training.settings.em_iterations
    # A warm start reuses only the hyperparameters. Resuming from the old tables would defeat the
    # early stopping that keeps EM from overfitting.
    if earlier := training.warm.earlier(direction, translation.Translation):
        lam = earlier.lambda_per_image * len(training.labels) if lam is None else lam
        iterations = earlier.iterations
    schedule = choose_schedule(corpus, direction, lam=lam, iterations=iterations)
    model, held_out = fit_and_hold_out(corpus, schedule)
    training.warm.keep(direction, model)
    return Fitted(TranslationAnnotator(blobs, model), held_out.map("held-out", np.log))


def fit_relevance(training: Training) -> Fitted[Annotator]:
    """Train the relevance model on the training images' blobs, which are clusters of segments."""
    blobs, corpus = training.once(_make_corpus)
    model, held_out = relevance.fit_relevance(corpus, seed=training.settings.seed)
    return Fitted(RelevanceAnnotator(blobs, model), held_out.map("held-out", np.log))


def _make_corpus(training: Training) -> tuple[Quantiser, Sharded[translation.Corpus]]:
    blobs = fit_quantiser(training, "blobs", training.settings.blobs)
    return blobs, training.batches.map("count-blobs", _corpus, training.examples, blobs)


def _corpus(batch: Batch, examples: Examples, blobs: Quantiser) -> translation.Corpus:
    return translation.Corpus(_count_blobs(batch, blobs), examples)


def _count_blobs(batch: Batch, blobs: Quantiser) -> sparse.csr_array:
    """Count each image's segments in each k-means cluster, as a sparse (n_images, n_blobs)."""
    images = np.repeat(np.arange(len(batch)), batch.n_rows("segment"))
    cells = images, blobs.assign(batch)
    return sparse.csr_array((np.ones(len(images)), cells), (len(batch), len(blobs)))
