"""The default model where the features know language: examples and names together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from toolz import partition_all

from annotate_dask.annotators.auto import fit_ridge
from annotate_dask.annotators.auto_regions import LocatingAnnotator, fit_regions
from annotate_dask.annotators.base import Fitted, Inputs, RegionAnnotator
from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.features.registry import language_part
from annotate_dask.features.siglip2.texts import TextEncoder, text_record
from annotate_dask.models.auto import text_matches
from annotate_dask.models.auto.fusion import Fusion, fit_fusion
from annotate_dask.models.auto.keyword_ridge import KeywordRidge
from annotate_dask.models.auto.word_order import word_order
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.models.regions.locator import BACKDROPS, Locator
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.records import Record

#: It gives SigLIP's vector about twice the say of DINOv2's three, whose spread is larger.
LANGUAGE_WEIGHT = 3.0
TEXTS_PER_TASK = 512


@dataclass(frozen=True)
class LanguageAuto(LocatingAnnotator, kind="language-auto"):
    """There is no `ridge` until some word has an example."""

    fusion: Fusion
    ridge: KeywordRidge | None
    locator: Locator

    def log_scores(self, inputs: Inputs) -> Float64s:
        learned = self.ridge.log_scores(joint_vectors(inputs.batch)) if self.ridge else None
        return self.fusion.log_scores(matches_of(inputs.batch, self.names_as_vectors()), learned)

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
    texts: tuple[str, ...]
    vectors: Float32s


def fit_with_language(training: Training) -> Fitted[RegionAnnotator]:
    batches, ridge = training.batches, None
    with training.stage("read the words"):
        names, backdrops = _read_texts(training)
    fusion, fused = Fusion.of_names(len(names)), Sharded[Float64s]([])
    if len(training.labels):
        held_out: Sharded[Float64s | None] = batches.map("no-examples", _nothing)
        if training.labels.present.nnz:
            ridge, held_out = fit_ridge(training, batches.map("read-vectors", joint_vectors))
        fusion, fused = fit_fusion(
            batches.map("match", matches_of, names), held_out, training.examples
        )
    locator = fit_regions(training, fused, names, fusion.trusts, backdrops)
    return Fitted(LanguageAuto(fusion, ridge, locator), fused)


def joint_vectors(batch: Batch) -> Float32s:
    return np.hstack(
        [batch.descriptors("image").vectors, LANGUAGE_WEIGHT * batch.language_vectors()]
    )


def matches_of(batch: Batch, names: Float32s) -> Float32s:
    return text_matches.matches(batch.language_vectors(), batch.column("language_regions"), names)


def _read_texts(training: Training) -> tuple[Float32s, Float32s]:
    """The mean of each word's texts, and the backdrops. The last training's are not read again."""
    earlier = training.warm.earlier("texts", _Texts)
    known = dict(zip(earlier.texts, earlier.vectors, strict=True)) if earlier else {}
    wanted = list(dict.fromkeys(text for own in (*training.texts, BACKDROPS) for text in own))
    if new := [text for text in wanted if text not in known]:
        tower = text_record(training.store, str(language_part(training.batch.features)))
        parts = list(partition_all(TEXTS_PER_TASK, new))
        for vectors in training.cluster.stream("read-words", _vectors, parts, tower):
            known |= vectors
    kept = training.warm.keep("texts", _Texts(tuple(wanted), np.array([known[t] for t in wanted])))
    known = dict(zip(kept.texts, kept.vectors, strict=True))
    names = [_blend([known[text] for text in own]) for own in training.texts]
    return np.array(names), np.array([known[text] for text in BACKDROPS])


def _vectors(texts: Sequence[str], tower: Record) -> dict[str, Float32s]:
    # Not `load_encoder`, which would keep the tower in memory.
    return dict(zip(texts, TextEncoder(tower).vectors(texts), strict=True))


def _blend(vectors: list[Float32s]) -> Float32s:
    """As long as they are, or a word with more names would match all pictures less."""
    return unit_rows(np.sum(vectors, axis=0)) * np.linalg.norm(vectors, axis=1).mean()


def _nothing(_: Batch) -> None:
    return None
