"""The default model: the best keywords and the best regions that the store's features allow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from annotate_dask.annotators.base import (
    Fitted,
    Floats,
    Query,
    RegionAnnotator,
    SegmentAnnotator,
    Size,
)
from annotate_dask.annotators.propagation import fit_segprop
from annotate_dask.annotators.training import Training
from annotate_dask.cluster.batch import Batch
from annotate_dask.models.blend import Blend, fit_blend
from annotate_dask.models.calibration import Calibration
from annotate_dask.models.patch_bags import Patches
from annotate_dask.models.patch_classifier import fit_patch_classifier
from annotate_dask.models.region_maps import Evidence, RegionMapper
from annotate_dask.models.word_order import word_order
from annotate_dask.registry import fit_model


@dataclass(frozen=True)
class PatchAuto(RegionAnnotator, kind="patch-auto"):
    """A blend of regression and votes for keywords, and a classifier of patches for regions."""

    blend: Blend
    mapper: RegionMapper

    def log_scores(self, query: Query) -> Floats:
        return self.blend.log_scores(image_vectors(query.batch))

    def word_order(self, log_scores: Floats, calibration: Calibration) -> Floats:
        probabilities = expit(calibration.log_odds(log_scores))
        return word_order(probabilities, self.blend.frequencies, calibration.average_precisions)

    def label_maps(
        self, query: Query, probabilities: Floats, sizes: Sequence[Size]
    ) -> Iterator[NDArray[np.uint16]]:
        for evidence, size in zip(_evidence(query.batch, probabilities), sizes, strict=True):
            yield self.mapper.label_map(evidence, size[::-1]).astype(np.uint16) + 1

    def heat_map(self, query: Query, probabilities: Floats, word: int) -> NDArray[np.floating]:
        return self.mapper.word_map(next(_evidence(query.batch, probabilities)), word)


def fit_auto(training: Training) -> Fitted[RegionAnnotator]:
    if not training.has_patches:
        return fit_model(training, "tagprop-segprop")
    seed, examples = training.settings.seed, training.examples
    with training.stage("train auto: keywords"):
        vectors = training.batches.map("load", image_vectors)
        blend, held_out = fit_blend(vectors, examples, seed=seed)
    with training.stage("train auto: regions"):
        classifier = fit_patch_classifier(training.batches.map("load", patches), examples, seed=seed)
    return Fitted(PatchAuto(blend, RegionMapper(classifier)), held_out)


def image_vectors(batch: Batch) -> NDArray[np.float32]:
    return batch.descriptors("image").vectors


def patches(batch: Batch) -> Patches:
    return Patches(np.concatenate(batch.column("patches")), np.array(batch.column("patch_grid")))


def _evidence(batch: Batch, probabilities: Floats) -> Iterator[Evidence]:
    grids = (tuple(grid) for grid in batch.column("patch_grid"))
    return map(Evidence, batch.column("patches"), grids, probabilities, batch.previews())
