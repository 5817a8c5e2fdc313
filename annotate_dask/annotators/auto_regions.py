"""How the `auto` model learns and finds words' regions, with backbones that give patch tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.base import Inputs, RegionAnnotator, Size
from annotate_dask.annotators.training import Training
from annotate_dask.features.batch import Batch
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.models.labels import Examples
from annotate_dask.models.partial_labels import PartialLabels
from annotate_dask.models.regions.locator import Locator, Words
from annotate_dask.models.regions.locator_training import Reader, fit_locator
from annotate_dask.models.regions.masks_and_boxes import Located, refine_to_pixels
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded, mix
from annotate_storage.keys import is_among, picture_keys

#: The probabilities that a word must exceed to get a region: for the picture, and for some patch.
LEAST_PROBABILITY, LEAST_CHANCE = 0.15, 0.3
#: The most words that are located in one picture, which bounds the work for any vocabulary.
MOST_WORDS = 32
PICTURES_PER_TASK = 128
#: The share of any word's examples that may change before the words' prototypes are trained again.
MOST_CHANGE = 0.1


class LocatingAnnotator(RegionAnnotator):
    """A model that finds regions from patch tokens, and leaves the rest as background."""

    has_background = True
    locator: Locator

    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size]
    ) -> Iterator[Located]:
        pictures = patches_of(inputs.batch), inputs.batch.previews(), probabilities, sizes
        for patches, preview, own, (width, height) in zip(*pictures, strict=True):
            words = _likely(own)
            graph = PatchGraph(patches, self.locator.centre, inputs.batch.constants)
            chances = self.locator.chances(graph, self.locator.words[words], own[words])
            is_seen = chances[:, 1:].max(axis=0) > LEAST_CHANCE
            maps = refine_to_pixels(chances[:, [True, *is_seen]] + 1e-6, patches.grid, preview)
            yield Located.of(maps, words[is_seen].tolist(), own, (height, width))

    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> Float32s:
        rivals = np.setdiff1d(_likely(probabilities[0]), word)
        own = self.locator.words[np.array([word])]
        return _heat(self.locator, inputs.batch, own, rivals, probabilities[0, rivals])

    def text_map(self, inputs: Inputs, text: Float32s) -> Float32s:
        """Map how much each pixel of the first picture's preview shows a text, given its vector.

        Unlike in `heat_map`, the model's words do not compete for the pixels, because the text may
        mean one of them.
        """
        own = Words.unseen(text[None], np.ones(1, np.float32), len(self.locator.centre))
        locator = Locator.unseen(own, self.locator.centre, self.locator.backdrops)
        locator = locator.without_backdrops_like(own.names, inputs.batch.constants.for_language)
        return _heat(locator, inputs.batch, own, np.empty(0, np.intp), np.empty(0))


def fit_regions(
    training: Training,
    held_out: Sharded[Float64s],
    names: Float32s | None = None,
    trusts: Float64s | None = None,
    backdrops: Float32s | None = None,
) -> Locator:
    """Train the model that finds words' regions, or keep the last if its examples hardly changed.

    If the backbones read text, `names` has the text vector of each word, `trusts` says how
    informative each name is, and `backdrops` has the text vectors of common backgrounds. Where
    keyword lists are partial, the out-of-fold scores in `held_out` fill them in.
    """
    n_words = training.labels.n_words
    trusts32 = np.zeros(n_words, np.float32) if trusts is None else trusts.astype(np.float32)
    basis, earlier = _Basis.of(training), training.warm.earlier("regions", _Learned)
    if earlier and earlier.basis.is_nearly(basis):
        locator = training.warm.keep("regions", earlier).locator
        return replace(locator, words=replace(locator.words, trusts=trusts32))
    with training.stage("train auto's regions"):
        examples = training.examples
        if training.stated is not None:
            calibration = training.calibrate(held_out)
            examples = examples.map("fill-in", _filled_in, training.stated, held_out, calibration)
        usual = training.cluster.spread(training.usual.cut(training.cluster, PICTURES_PER_TASK))
        locator = fit_locator(
            training.batches.map("open-patches", _reader),
            examples,
            usual.map("read-patches", patches_of),
            np.zeros((n_words, 0), np.float32) if names is None else names,
            trusts32,
            np.zeros((0, 0), np.float32) if backdrops is None else backdrops,
            training.batch.constants,
            seed=training.settings.seed,
        )
    return training.warm.keep("regions", _Learned(basis, locator)).locator


@dataclass(frozen=True)
class _Basis:
    """A fingerprint of the examples that a `Locator` was trained on, to tell when to retrain.

    Each example has a key in `keys` and its word's number in `words`. The random sample of all
    pictures counts as the examples of one more word.
    """

    texts: tuple[str, ...]
    keys: NDArray[np.uint64]
    words: NDArray[np.int64]

    @classmethod
    def of(cls, training: Training) -> _Basis:
        (rows, words), usual = training.labels.present.nonzero(), training.usual.pictures
        keys = np.append(picture_keys(training.batch.pictures)[rows], picture_keys(usual))
        words = np.append(words, np.full(len(usual), training.labels.n_words))
        return cls(tuple(map(repr, training.texts)), mix(keys, words), words)

    def is_nearly(self, other: _Basis) -> bool:
        """Tell whether two fingerprints are so alike that the locator need not be trained again.

        The words' texts must be equal, and at most the share `MOST_CHANGE` of any word's examples
        may differ.
        """
        if self.texts != other.texts:
            return False
        pairs, n = ((self, other), (other, self)), len(self.texts) + 1
        changed = sum(
            np.bincount(a.words[~is_among(a.keys, b.keys)], minlength=n) for a, b in pairs
        )
        return bool(np.all(changed <= MOST_CHANGE * np.bincount(self.words, minlength=n)))


@dataclass(frozen=True)
class _Learned:
    """A `Locator` with the fingerprint of its examples, as kept for the next training."""

    basis: _Basis
    locator: Locator


def patches_of(batch: Batch) -> list[Patches]:
    """Read each picture's patch tokens.

    If a backbone has a text encoder, also read the vectors of the coarse regions that texts are
    compared with.
    """
    grids = [(int(rows), int(columns)) for rows, columns in batch.column("patch_grid")]
    regions = (
        batch.column(name) if batch.backbones.has_language else repeat(None)
        for name in ("language_regions", "language_map")
    )
    return list(map(Patches, batch.column("patches"), grids, *regions))


def _likely(probabilities: Float64s) -> np.ndarray:
    """Return the numbers of the words that are likely enough to get a region, likeliest first."""
    words = np.argsort(-probabilities, kind="stable")[:MOST_WORDS]
    return words[probabilities[words] > LEAST_PROBABILITY]


def _heat(
    locator: Locator, batch: Batch, own: Words, rivals: np.ndarray, probabilities: Float64s
) -> Float32s:
    """Map the probability that each pixel of the first picture's preview shows the word `own`.

    `rivals` has the numbers of the words that compete for the pixels, and `probabilities` has their
    probabilities for the whole picture.
    """
    (patches,), (preview,) = patches_of(batch[[0]]), batch[[0]].previews()
    words = own.joined(locator.words[rivals])
    graph = PatchGraph(patches, locator.centre, batch.constants)
    chances = locator.chances(graph, words, np.append(1, probabilities))
    return refine_to_pixels(
        np.column_stack([chances[:, 1], 1.00001 - chances[:, 1]]), patches.grid, preview
    )[0]


def _reader(batch: Batch) -> Reader:
    return partial(_read, batch)


def _read(batch: Batch, rows: Sequence[int]) -> list[Patches]:
    return patches_of(batch[rows])


def _filled_in(
    examples: Examples, stated: PartialLabels, log_scores: Float64s, calibration: Calibration
) -> Examples:
    """Complete partial keyword lists with the words that the held-out scores make likely."""
    log_odds = calibration.adjust_for_unlisted(calibration.log_odds(log_scores), stated)
    return replace(examples, labels=stated.filled_in(log_odds).as_complete())
