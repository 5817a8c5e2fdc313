"""The default model for backbones that read text. It scores a word by its examples and its name."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from annotate_dask.annotators.auto import fit_ridge
from annotate_dask.annotators.auto_regions import LocatingAnnotator, fit_regions
from annotate_dask.annotators.base import Fitted, Inputs, RegionAnnotator
from annotate_dask.annotators.training import Training
from annotate_dask.annotators.word_texts import read_texts
from annotate_dask.features.batch import Batch
from annotate_dask.models.auto import text_matches
from annotate_dask.models.auto.fusion import Fusion, fit_fusion
from annotate_dask.models.auto.keyword_ridge import KeywordRidge
from annotate_dask.models.auto.word_order import word_order
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.models.regions.locator import Locator
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded


@dataclass(frozen=True)
class LanguageAuto(LocatingAnnotator, kind="language-auto"):
    """The `auto` model that fuses a ridge regression with how well pictures match word names.

    `ridge` is None until some word has an example.
    """

    fusion: Fusion
    ridge: KeywordRidge | None
    locator: Locator

    def log_scores(self, inputs: Inputs) -> Float64s:
        learned = self.ridge.log_scores(joint_vectors(inputs.batch)) if self.ridge else None
        matches = matches_of(inputs.batch, self.names_as_vectors())
        return self.fusion.log_scores(matches, learned, inputs.batch.constants.for_language)

    def word_order(
        self, log_scores: Float64s, probabilities: Float64s, calibration: Calibration
    ) -> Float64s:
        frequencies = np.maximum(self.fusion.frequencies, 1)
        return word_order(probabilities, frequencies, calibration.average_precisions)

    def names_as_vectors(self) -> Float32s:
        return self.locator.words.names

    def chosen(self) -> dict[str, float]:
        return self.ridge.chosen() if self.ridge else {}

    def trusts(self) -> Float64s:
        return self.fusion.trusts


def fit_with_language(training: Training) -> Fitted[RegionAnnotator]:
    """Train the `auto` model for backbones that have a text encoder.

    This fits a ridge regression to the examples, the rule that mixes its scores with how well
    pictures match the words' names, and the model that finds regions. It also works without any
    labelled picture, from the names alone.
    """
    batches, ridge = training.batches, None
    with training.stage("read the words"):
        names, backdrops = read_texts(training)
    fusion, fused = Fusion.of_names(len(names)), Sharded[Float64s]([])
    if len(training.labels):
        held_out: Sharded[Float64s | None] = batches.map("no-examples", _nothing)
        if training.labels.present.nnz:
            ridge, held_out = fit_ridge(training, batches.map("read-vectors", joint_vectors))
        fusion, fused = fit_fusion(
            batches.map("match", matches_of, names),
            held_out,
            training.examples,
            training.batch.constants.for_language,
        )
    locator = fit_regions(training, fused, names, fusion.trusts, backdrops)
    return Fitted(LanguageAuto(fusion, ridge, locator), fused)


def joint_vectors(batch: Batch) -> Float32s:
    """Return each picture's image descriptors and its weighted language vector, concatenated.

    The language vector is the embedding of the picture that can be compared with texts.
    """
    weight = batch.constants.for_language.descriptor_weight
    return np.hstack([batch.descriptors("image").vectors, weight * batch.language_vectors()])


def matches_of(batch: Batch, names: Float32s) -> Float32s:
    """Score how well each picture matches each text vector in `names`: (n_pictures, n_names)."""
    pictures, regions = batch.language_vectors(), batch.column("language_regions")
    return text_matches.matches(pictures, regions, names, batch.constants.for_language)


def _nothing(_: Batch) -> None:
    return None
