"""TagProp as a prior for another model, by multiplying their scores.

This is the joint prediction of Kuettel, Guillaumin and Ferrari's equations 15 and 16.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from annotate_dask.annotators.base import Annotator, Fitted, Inputs, SegmentAnnotator
from annotate_dask.annotators.registry import fit_model
from annotate_dask.annotators.training import Training
from annotate_dask.numerics.arrays import Float64s


@dataclass(frozen=True)
class Product(Annotator, kind="product"):
    """Scores an image by the product of two models' scores."""

    prior: Annotator
    other: Annotator

    def log_scores(self, inputs: Inputs) -> Float64s:
        return self.prior.log_scores(inputs) + self.other.log_scores(inputs)

    def descriptor_weights(self) -> dict[str, dict[str, float]]:
        return self.prior.descriptor_weights() | self.other.descriptor_weights()


@dataclass(frozen=True)
class SegmentProduct(Product, SegmentAnnotator, kind="segment-product"):
    """A product of two models that also scores segments.

    A segment's score is the score of `prior` for its image, times that of `other` for the segment.
    """

    other: SegmentAnnotator

    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        prior = self.prior.log_scores(inputs).repeat(inputs.batch.n_rows("segment"), axis=0)
        return prior + self.other.segment_log_scores(inputs)


def fit_product(training: Training, other_name: str) -> Fitted[Annotator]:
    """Train TagProp and the model called `other_name`, and combine them by their product."""
    prior, other = fit_model(training, "tagprop"), fit_model(training, other_name)
    held_out = prior.held_out.map("held-out", np.add, other.held_out)
    if isinstance(other.annotator, SegmentAnnotator):
        return Fitted(SegmentProduct(prior.annotator, other.annotator), held_out)
    return Fitted(Product(prior.annotator, other.annotator), held_out)
