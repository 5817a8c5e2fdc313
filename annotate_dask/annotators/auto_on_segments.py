"""The default model, `auto`, for backbones that give no patch tokens, such as `classic`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.auto import fit_ridge
from annotate_dask.annotators.base import (
    Annotator,
    Fitted,
    Inputs,
    RegionAnnotator,
    SegmentAnnotator,
)
from annotate_dask.annotators.papers.propagation import fit_segprop, fit_tagprop
from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.models.auto.keyword_ridge import KeywordRidge
from annotate_dask.models.auto.word_order import word_order
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.neighbours.projection import Projection
from annotate_dask.numerics.arrays import Float64s

# SegProp trains on a sample of this size, because every worker holds the index of its segments.
IMAGES_FOR_SEGPROP = 5000


@dataclass(frozen=True)
class RidgeAuto(Annotator):
    """A model whose words come from `blend`, a ridge regression on whole images."""

    blend: KeywordRidge

    def word_order(
        self, log_scores: Float64s, probabilities: Float64s, calibration: Calibration
    ) -> Float64s:
        return word_order(probabilities, self.blend.frequencies, calibration.average_precisions)

    def chosen(self) -> dict[str, float]:
        return self.blend.chosen()


@dataclass(frozen=True)
class SegmentAuto(RidgeAuto, SegmentAnnotator, kind="segment-auto"):
    """The `auto` model for backbones that give no patch tokens.

    An image's score for a word is the geometric mean of a ridge regression's and TagProp's. A
    segment's score is its image's score times SegProp's score for the segment.
    """

    projection: Projection
    tagprop: Annotator
    segprop: SegmentAnnotator

    def log_scores(self, inputs: Inputs) -> Float64s:
        by_ridge = self.blend.log_scores(_sketches(inputs.batch, self.projection))
        return _mean(by_ridge, self.tagprop.log_scores(inputs))

    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        prior = self.log_scores(inputs).repeat(inputs.batch.n_rows("segment"), axis=0)
        return prior + self.segprop.segment_log_scores(inputs)

    def descriptor_weights(self) -> dict[str, dict[str, float]]:
        return self.tagprop.descriptor_weights() | self.segprop.descriptor_weights()


def fit_with_segments(training: Training) -> Fitted[RegionAnnotator]:
    """Train `auto` without patch tokens: a ridge regression, TagProp, and SegProp on a sample."""
    projection = training.references("image").projection
    tagprop, segprop = (
        training.once(fit_tagprop),
        training.sample(IMAGES_FOR_SEGPROP).once(fit_segprop),
    )
    sketches = training.batches.map("sketch", _sketches, projection)
    ridge, held_out = fit_ridge(training, sketches)
    return Fitted(
        SegmentAuto(ridge, projection, tagprop.annotator, segprop.annotator),
        held_out.map("held-out", _mean, tagprop.held_out),
    )


def _sketches(batch: Batch, projection: Projection) -> NDArray[np.float32]:
    return projection.sketched(batch.descriptors("image"))


def _mean(first: Float64s, second: Float64s) -> Float64s:
    return (first + second) / 2
