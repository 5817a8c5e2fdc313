"""The default model for backbones that read text. It scores a word by its examples and its name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from toolz import partition_all

from annotate_dask.annotators.auto import fit_ridge
from annotate_dask.annotators.auto_regions import LocatingAnnotator, fit_regions
from annotate_dask.annotators.base import Fitted, Inputs, RegionAnnotator
from annotate_dask.annotators.training import Training
from annotate_dask.features.backbones import Backbones
from annotate_dask.features.batch import Batch
from annotate_dask.models.auto import text_matches
from annotate_dask.models.auto.fusion import Fusion, fit_fusion
from annotate_dask.models.auto.keyword_ridge import KeywordRidge
from annotate_dask.models.auto.word_order import word_order
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.models.regions.locator import BACKDROPS, Locator
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows
from annotate_dask.numerics.sharded import Sharded

TEXTS_PER_TASK = 512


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


@dataclass(frozen=True)
class _Texts:
    """Texts and their vectors, kept so that the next training need not encode them again."""

    texts: tuple[str, ...]
    vectors: Float32s


def fit_with_language(training: Training) -> Fitted[RegionAnnotator]:
    """Train the `auto` model for backbones that have a text encoder.

    This fits a ridge regression to the examples, the rule that mixes its scores with how well
    pictures match the words' names, and the model that finds regions. It also works without any
    labelled picture, from the names alone.
    """
    batches, ridge = training.batches, None
    with training.stage("read the words"):
        names, backdrops = _read_texts(training)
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


def _read_texts(training: Training) -> tuple[Float32s, Float32s]:
    """Encode the texts of the words, and the names of common backgrounds in `BACKDROPS`.

    A word gets one vector, averaged over its texts. Texts that the last training encoded are not
    encoded again.
    """
    earlier = training.warm.earlier("texts", _Texts)
    known = dict(zip(earlier.texts, earlier.vectors, strict=True)) if earlier else {}
    wanted = list(dict.fromkeys(text for own in (*training.texts, BACKDROPS) for text in own))
    if new := [text for text in wanted if text not in known]:
        backbones = training.batch.backbones
        parts = list(partition_all(TEXTS_PER_TASK, new))
        for vectors in training.cluster.stream("read-words", _vectors, parts, backbones):
            known |= vectors
    kept = training.warm.keep("texts", _Texts(tuple(wanted), np.array([known[t] for t in wanted])))
    known = dict(zip(kept.texts, kept.vectors, strict=True))
    names = [_blend([known[text] for text in own]) for own in training.texts]
    return np.array(names), np.array([known[text] for text in BACKDROPS])


def _vectors(texts: Sequence[str], backbones: Backbones) -> dict[str, Float32s]:
    return dict(zip(texts, backbones.text_encoder(keep=False).vectors(texts), strict=True))


def _blend(vectors: list[Float32s]) -> Float32s:
    """Average the vectors of a word's texts, and rescale the result to their mean length.

    A plain mean is shorter, so a word with more names would match all pictures less.
    """
    return unit_rows(np.sum(vectors, axis=0)) * np.linalg.norm(vectors, axis=1).mean()


def _nothing(_: Batch) -> None:
    return None
