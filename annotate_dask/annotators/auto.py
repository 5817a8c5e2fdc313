"""The default model, `auto`, which weighs several kinds of evidence that a picture shows a word.

The evidence comes from the whole picture, from its patches, and from the word's name if a backbone
reads text. `auto_on_segments` has the variant for backbones that give no patch tokens.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_expit

from annotate_dask.annotators.auto_patches import (
    PatchModels,
    PatchScores,
    are_needed,
    fit_patch_models,
    score_out_of_fold,
)
from annotate_dask.annotators.auto_regions import LocatingAnnotator, fit_regions
from annotate_dask.annotators.base import Fitted, Inputs, RegionAnnotator
from annotate_dask.annotators.training import Training
from annotate_dask.annotators.word_texts import read_texts
from annotate_dask.features.batch import Batch
from annotate_dask.models.auto import text_matches
from annotate_dask.models.auto.keyword_ridge import NO_OPINION, KeywordRidge, fit_keyword_ridge
from annotate_dask.models.auto.mixture import Evidence, HeldOut, Mixture, fit_mixture
from annotate_dask.models.auto.name_trust import fit_trusts
from annotate_dask.models.auto.sample import Sample, draw_sample
from annotate_dask.models.auto.word_order import word_order
from annotate_dask.models.calibration.probabilities import Calibration, as_log_odds
from annotate_dask.models.regions.locator import Locator
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded

#: From this many pictures, a store reads patches for its keywords only if some word needs them. In
#: a smaller store, reading them takes a few seconds.
LARGE_COLLECTION = 10_000
#: A taught word's score is its evidence from patches alone. `taught_words` adds the rest.
TAUGHT_WEIGHTS = Evidence(-4, patches=1, regions=0.6)


@dataclass(frozen=True)
class MixedAuto(LocatingAnnotator, kind="mixed-auto"):
    """The `auto` model for backbones that give patch tokens.

    Attributes
    ----------
    ridge : the regression on whole pictures, or None until some word has an example.
    patch_models : the models that score a picture by its best patches, or None if it has none.
    weights : (n_words, n_kinds), how much each kind of `Evidence` counts.
    name_trusts : (n_words,), the trust in each word's name, or None without a text encoder.
    locator : the model that finds the words' regions.
    """

    scores_taught_words = True

    ridge: KeywordRidge | None
    patch_models: PatchModels | None
    weights: Float64s
    name_trusts: Float64s | None
    locator: Locator

    def log_scores(self, inputs: Inputs) -> Float64s:
        batch, names = inputs.batch, self.names_as_vectors()
        by_ridge = self.ridge.log_scores(joint_vectors(batch)) if self.ridge else None
        by_patches = self.patch_models.scores(batch) if self.patch_models else None
        scores = by_ridge, _matches(batch, names), by_patches
        return _mixed(batch, *scores, names, self.name_trusts, self.weights)

    def word_order(
        self, log_scores: Float64s, probabilities: Float64s, calibration: Calibration
    ) -> Float64s:
        frequencies = self.ridge.frequencies if self.ridge else np.zeros(len(self.weights))
        # A name is as good as one example.
        frequencies = np.maximum(frequencies, self.name_trusts is not None)
        return word_order(probabilities, frequencies, calibration.average_precisions)

    def names_as_vectors(self) -> Float32s | None:
        return None if self.name_trusts is None else self.locator.words.names

    def chosen(self) -> dict[str, float]:
        return self.ridge.chosen() if self.ridge else {}

    def trusts(self) -> Float64s | None:
        return self.name_trusts


def fit_auto(training: Training) -> Fitted[RegionAnnotator]:
    """Train `auto`. With a text encoder, it also works from the words' names alone."""
    batches, n_words = training.batches, training.labels.n_words
    names = backdrops = trusts = ridge = patch_models = None
    weights = np.zeros((n_words, len(Evidence._fields)))
    nothing: Sharded[Any] = batches.map("no-evidence", _nothing)
    by_ridge = matches = by_patches = nothing
    if training.batch.backbones.has_language:
        with training.stage("read the words"):
            names, backdrops = read_texts(training)
        language, trusts = training.batch.constants.for_language, np.ones(n_words)
        weights[:] = Evidence(language.by_name.intercept, name=language.by_name.slope)
        matches = batches.map("match", _matches, names)
    if training.labels.present.nnz:
        ridge, by_ridge = fit_ridge(training, batches.map("read-vectors", joint_vectors))
        if names is not None:
            trusts = fit_trusts(matches, training.examples, language)
        mixed, patch_models, by_patches = _weigh(training, by_ridge, matches, names, trusts)
        has_examples = ridge.frequencies > 0
        weights[has_examples] = mixed[has_examples]
    if training.taught is not None:
        weights[training.taught] = TAUGHT_WEIGHTS
    scores = by_ridge, matches, by_patches
    held_out = batches.map("mix", _mixed, *scores, names, trusts, weights)
    training.cluster.release_memory()
    locator = fit_regions(training, held_out, names, trusts, backdrops)
    return Fitted(MixedAuto(ridge, patch_models, weights, trusts, locator), held_out)


def fit_ridge(
    training: Training, vectors: Sharded[Float32s]
) -> tuple[KeywordRidge, Sharded[Float64s]]:
    """Fit the keyword ridge regression to `vectors`, and return it with its held-out log scores."""
    training.cluster.empty_caches()
    training.cluster.release_memory()
    seed, is_partial = training.settings.seed, training.stated is not None
    ridge, held_out = fit_keyword_ridge(
        vectors, training.examples, seed=seed, is_partial=is_partial
    )
    return ridge.rounded(), held_out


def image_vectors(batch: Batch) -> Float32s:
    """Read a batch's dense image descriptors, of shape (n_pictures, width)."""
    return batch.descriptors("image").vectors


def joint_vectors(batch: Batch) -> Float32s:
    """Return each picture's image descriptors, followed by any weighted language vector.

    The language vector is the embedding of the picture that can be compared with texts.
    """
    if not batch.backbones.has_language:
        return image_vectors(batch)
    weight = batch.constants.for_language.descriptor_weight
    return np.hstack([image_vectors(batch), weight * batch.language_vectors()])


def _weigh(
    training: Training,
    by_ridge: Sharded[Float64s | None],
    matches: Sharded[Float32s | None],
    names: Float32s | None,
    trusts: Float64s | None,
) -> tuple[Float64s, PatchModels | None, Sharded[PatchScores | None]]:
    """Learn from the patches, and then how much each kind of evidence counts.

    Returns the weights, the patch models, and their out-of-fold scores of all training pictures.
    """
    present, absent = training.labels.counts()
    frequencies = (present + 1) / (present + absent + 2)
    trust = np.zeros(len(present)) if trusts is None else trusts
    sample = draw_sample(training.all_examples, trust, training.settings.seed)
    (models, folds), in_sample = fit_patch_models(training, sample), training.spread(sample.mask)

    by_patches = score_out_of_fold(training, models, folds, sample.mask)
    given = in_sample, by_ridge, matches, by_patches, names, trusts, sample.words
    parts = training.batches.collect("sample-evidence", _evidence_of_sample, *given)
    held_out = _held_out(training, sample, np.concatenate([p for p in parts if p is not None], 1))

    is_large = training.collection_size >= LARGE_COLLECTION
    variants = (
        [True, False] if is_large or len(sample.words) < np.count_nonzero(present) else [True]
    )
    inputs = training.cluster.spread([(held_out, trust, frequencies)])
    mixtures = inputs.with_all("fit-mixture", _fit_mixture, variants)
    weights = mixtures[0].weights
    if len(mixtures) > 1:
        mixture, without = mixtures
        if is_large and not are_needed(held_out, mixture, without):
            return without.weights, None, training.batches.map("no-evidence", _nothing)
        has_patches = np.isin(np.arange(len(trust)), sample.words)
        weights = np.where(has_patches[:, None], weights, without.weights)
    if not sample.mask.all():
        by_patches = score_out_of_fold(training, models, folds, np.ones_like(sample.mask))
    return weights, models, by_patches


def _fit_mixture(parts: list[tuple[HeldOut, Float64s, Float64s]], with_patches: bool) -> Mixture:
    return fit_mixture(*parts[0], with_patches=with_patches)


def _held_out(training: Training, sample: Sample, evidence: Float32s) -> HeldOut:
    """Join the sample's `evidence` with its labels, for the words that can be judged by them."""
    present, known = (own[:, sample.words].T for own in training.labels[sample.mask].dense())
    is_partial = training.stated is not None
    is_judged = training.n_series[sample.words] > 1
    if training.taught is not None:
        is_judged &= ~training.taught[sample.words]
    weights = (known | is_partial) * sample.weights
    words, labels = sample.words[is_judged], (present[is_judged], weights[is_judged])
    return HeldOut(words, evidence[is_judged], *labels, is_partial)


def _evidence(
    batch: Batch,
    by_ridge: Float64s | None,
    matches: Float32s | None,
    by_patches: PatchScores | None,
    names: Float32s | None,
    trusts: Float64s | None,
) -> Evidence:
    """Put together all the evidence for a batch's pictures, from the scores of each model."""
    evidence = Evidence()
    if matches is not None and names is not None and trusts is not None:
        stored = batch.language_vectors(), batch.column("language_regions")
        language = batch.constants.for_language
        evidence = text_matches.name_evidence(*stored, matches, names, trusts, language)
    if by_ridge is not None:
        evidence = evidence._replace(picture=as_log_odds(by_ridge) - NO_OPINION)
    return evidence._replace(**by_patches) if by_patches else evidence


def _evidence_of_sample(
    batch: Batch,
    is_chosen: NDArray[np.bool_],
    by_ridge: Float64s,
    matches: Float32s | None,
    by_patches: PatchScores | None,
    names: Float32s | None,
    trusts: Float64s | None,
    words: NDArray[np.intp],
) -> Float32s | None:
    """Return the evidence for `words` in the chosen pictures: (n_words, n_pictures, n_kinds).

    `by_patches` has rows for the chosen pictures only.
    """
    if not len(rows := np.flatnonzero(is_chosen)):
        return None
    own = by_ridge[rows], None if matches is None else matches[rows], by_patches
    evidence = _evidence(batch[rows.tolist()], *own, names, trusts)
    return Evidence(*(k[:, words] if np.ndim(k) else k for k in evidence)).stacked().swapaxes(0, 1)


def _mixed(
    batch: Batch,
    by_ridge: Float64s | None,
    matches: Float32s | None,
    by_patches: PatchScores | None,
    names: Float32s | None,
    trusts: Float64s | None,
    weights: Float64s,
) -> Float64s:
    evidence = _evidence(batch, by_ridge, matches, by_patches, names, trusts)
    return log_expit(evidence.weighted(weights))


def _matches(batch: Batch, names: Float32s | None) -> Float32s | None:
    if names is None:
        return None
    pictures, regions = batch.language_vectors(), batch.column("language_regions")
    return text_matches.matches(pictures, regions, names, batch.constants.for_language)


def _nothing(_: Batch) -> None:
    return None
