"""Learn each word's prototype patch from the keywords of whole pictures, without any masks.

This is multiple-instance learning. In each picture of a word, the patches that respond most to the
word's prototype are taken to show it. The prototype then becomes their mean, minus the mean of the
same pictures, because every patch also reflects what its whole picture shows.

A picture's patches are always chosen by a prototype from the other folds. Otherwise a word with few
examples would keep whatever it chose first. The method needs no negative examples, so a few yes
answers are enough.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.constants import Constants
from annotate_dask.models.labels import Examples
from annotate_dask.models.regions.patch_grid import Patches
from annotate_dask.models.regions.patch_model import (
    MATCH_WEIGHT,
    PatchModel,
    Words,
    best_of_others,
    contrasts,
    measures,
)
from annotate_dask.models.regions.patch_space import PatchSpace
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows
from annotate_dask.numerics.sharded import Sharded, uniform

#: A function that reads the patches of the pictures with the given row numbers.
Reader = Callable[[Sequence[int]], list[Patches]]

N_ROUNDS, N_FOLDS = 5, 5
#: The size of the training sample, which is exceeded if that gives more words `FEWEST_EXAMPLES`.
N_PICTURES, FEWEST_EXAMPLES = 1200, 6
#: The hard limit on the sample, which stays in memory. A word that the sample leaves out is located
#: by its name alone.
MOST_PICTURES = 4000
#: The sample's vectors are rounded to this step, to fit in a byte.
STEP = 0.1
#: How much of the best other word's response is subtracted from a word's own at a patch.
RIVALRY = 0.5
#: A patch counts by how far its contrast exceeds this. At 0.5, a sky shrinks to its bluest part.
LEAST_CONTRAST = 0.25
#: The fewest pictures with a word, and without it, from which its gap is measured.
FEWEST_COMPARED = 5
#: The gap from which a word counts towards `PatchModel.coverage`.
LEAST_GAP = 0.5
_POWERS = np.arange(3)[:, None]


class _Example(NamedTuple):
    """A sampled picture. `matches` is (n_patches, n_own_words), weighted by the names' trust."""

    steps: NDArray[np.int8]
    rarities: Float32s
    on_border: NDArray[np.bool_]
    words: NDArray[np.intp]
    matches: Float32s
    fold: int

    @property
    def vectors(self) -> Float32s:
        return np.multiply(self.steps, STEP, dtype=np.float32)

    def lacks(self, n_words: int) -> NDArray[np.bool_]:
        return np.bincount(self.words, minlength=n_words) == 0


def fit_patch_model(
    readers: Sharded[Reader],
    examples: Sharded[Examples],
    usual: Sharded[list[Patches]],
    usual_examples: Sharded[Examples],
    space: PatchSpace,
    words: Words,
    backdrops: Float32s,
    constants: Constants,
    *,
    seed: int = 0,
) -> tuple[PatchModel, Float64s]:
    """Learn a prototype for each of the unseen `words` from the patches of its examples.

    Each reader returns the patches of some rows of its part of `examples`. `usual` has the patches
    of a random sample of the collection, and `usual_examples` the words that these are known to
    have. `backdrops` has the text vectors of common backgrounds.

    The second result has each word's *gap*: by how many standard deviations its best patch responds
    more in held-out examples than in other pictures. It is NaN where either kind is too rare.
    """
    model = PatchModel(space, words, backdrops)
    if not len(examples) or not (frequencies := examples.sum("count-words", _frequencies)).any():
        return model, np.full(len(words), np.nan)

    quota = _quota(examples, frequencies)
    sample = readers.map(
        "read-patches", _draw, examples, frequencies, quota, seed, model, constants
    )
    others = usual.map("whiten-patches", _whitened, usual_examples, model, constants)
    shape = words.prototypes.shape
    sums, counts = sample.sum("first-prototypes", _first_sums, shape)
    total, count = others.sum("first-prototypes", _first_contrast, shape)
    sums -= counts * total / (count + 1)
    for _ in range(N_ROUNDS):
        sums = sample.sum("prototypes", _sums, _held_out(sums))

    held_out = _held_out(sums)
    own_peaks, totals = sample.sum("measure-words", _measures, held_out)
    counts = own_peaks[0].astype(np.float32)
    peaks, areas, reaches = (totals / np.maximum(counts, 1)).astype(np.float32)
    prototypes = unit_rows(sums.sum(axis=0))
    words = replace(
        words, prototypes=prototypes, examples=counts, peaks=peaks, areas=areas, reaches=reaches
    )
    gaps = _gaps(own_peaks, others.sum("measure-others", _peaks_without, held_out))
    # A word whose prototype means nothing, as when every picture has it, may lie on any border.
    covered, n_pictures = sample.sum("measure-coverage", _coverage, held_out, gaps > LEAST_GAP)
    return replace(model, words=words, coverage=float(np.prod(covered / max(n_pictures, 1)))), gaps


def _gaps(*moments: Float64s) -> Float64s:
    """Return Cohen's d between two samples, each given as its count, sum and sum of squares."""
    counts, sums, squares = np.stack(moments, axis=1)
    counts = np.where(counts >= FEWEST_COMPARED, counts, np.nan)
    means = sums / counts
    return (means[0] - means[1]) / np.sqrt(np.mean(squares / counts - means**2, axis=0) + 1e-3)


def _held_out(sums: Float32s) -> Float32s:
    """Return each fold's prototypes from the other folds' sums, or else from its own."""
    others = np.array([np.delete(sums, fold, axis=0).sum(axis=0) for fold in range(N_FOLDS)])
    return unit_rows(np.where(others.any(axis=2, keepdims=True), others, sums))


def _first_sums(part: list[_Example], shape: tuple[int, int]) -> tuple[Float32s, Float32s]:
    """Add up each word's pictures by fold, in such a way that a sky does not drown a bird."""
    sums, counts = (np.zeros((N_FOLDS, shape[0], n), np.float32) for n in (shape[1], 1))
    for one in part:
        sums[one.fold, one.words] += one.rarities @ one.vectors
        counts[one.fold, one.words] += 1
    return sums, counts


def _first_contrast(part: list[_Example], shape: tuple[int, int]) -> tuple[Float32s, Float32s]:
    """Add up for each word the pictures that lack it, as `_first_sums` does, and count them."""
    lacks = np.array([one.lacks(shape[0]) for one in part], np.float32).T
    return lacks @ [one.rarities @ one.vectors for one in part], lacks.sum(axis=1, keepdims=True)


def _sums(part: list[_Example], prototypes: Float32s) -> Float32s:
    """Add up by fold how each word's likeliest patches differ from the rest of their pictures."""
    sums = np.zeros_like(prototypes)
    for one in part:
        vectors = one.vectors
        merits = _merits(one, vectors @ prototypes[one.fold, one.words].T)
        weights = (contrasts(merits) - LEAST_CONTRAST).clip(0) + 1e-9
        weights /= weights.sum(axis=0)
        # A picture in which the word stands out counts for more.
        strengths = (weights * merits).sum(axis=0).clip(1e-3)
        sums[one.fold, one.words] += (strengths * (weights - 1 / len(weights))).T @ vectors
    return sums


def _merits(one: _Example, responses: Float32s) -> Float32s:
    """Return how much each patch speaks for each of a picture's words, and against the others."""
    merits = responses + MATCH_WEIGHT * one.matches
    merits -= np.median(merits, axis=0)
    return np.asarray(merits - RIVALRY * best_of_others(merits), np.float32)


def _measures(part: list[_Example], prototypes: Float32s) -> tuple[Float64s, Float64s]:
    """Add up the moments of each word's held-out peaks, and its `measures`."""
    moments, totals = np.zeros((2, 3, prototypes.shape[1]))
    for one in part:
        responses = one.vectors @ prototypes[one.fold, one.words].T
        facts, _ = measures(responses, one.on_border, one.matches)
        moments[:, one.words] += facts[0] ** _POWERS
        totals[:, one.words] += facts
    return moments, totals


def _coverage(
    part: list[_Example], prototypes: Float32s, is_counted: NDArray[np.bool_]
) -> tuple[Float64s, int]:
    """Add up the two parts of the coverage, over the pictures with a counted word."""
    covered, n_pictures = np.zeros(2), 0
    for one in part:
        if (own := is_counted[one.words]).any():
            responses = one.vectors @ prototypes[one.fold, one.words[own]].T
            covered += measures(responses, one.on_border, one.matches[:, own])[1]
            n_pictures += 1
    return covered, n_pictures


def _peaks_without(part: list[_Example], prototypes: Float32s) -> Float64s:
    """Add up the moments of each word's peaks in the pictures that are not known to have it."""
    moments = np.zeros((3, prototypes.shape[1]))
    for one in part:
        peaks = (one.vectors @ prototypes[one.fold].T).max(axis=0)
        moments += one.lacks(len(peaks)) * peaks**_POWERS
    return moments


def _frequencies(examples: Examples) -> Float64s:
    return examples.labels.counts()[0]


def _rarities(examples: Examples, frequencies: Float64s) -> Float64s:
    """Return 1 / (examples of the rarest word) for each picture, or 0 if it has no word."""
    rarities, (rows, words) = np.zeros(len(examples)), examples.labels.present.nonzero()
    np.maximum.at(rarities, rows, 1 / frequencies[words])
    return rarities


def _quota(examples: Sharded[Examples], frequencies: Float64s) -> float:
    """Find the largest sampling factor that keeps the sample within its limits.

    A picture is sampled with a probability of this factor times its rarity, so the factor is about
    the number of pictures that are drawn for each word.
    """
    quotas = np.geomspace([1e-3, FEWEST_EXAMPLES], [FEWEST_EXAMPLES, N_PICTURES], 60).ravel()
    sizes = examples.sum("size-sample", _sample_sizes, frequencies, quotas)
    allowed = np.where(quotas <= FEWEST_EXAMPLES, MOST_PICTURES, N_PICTURES)
    return float(quotas[sizes <= allowed].max(initial=quotas[0]))


def _sample_sizes(examples: Examples, frequencies: Float64s, quotas: Float64s) -> Float64s:
    return np.minimum(np.outer(quotas, _rarities(examples, frequencies)), 1).sum(axis=1)


def _draw(
    read: Reader,
    examples: Examples,
    frequencies: Float64s,
    quota: float,
    seed: int,
    model: PatchModel,
    constants: Constants,
) -> list[_Example]:
    rows = np.flatnonzero(uniform(examples.keys, seed) < quota * _rarities(examples, frequencies))
    return _whitened(read(rows.tolist()), examples[rows], model, constants)


def _whitened(
    pictures: list[Patches], examples: Examples, model: PatchModel, constants: Constants
) -> list[_Example]:
    sample, by_picture = [], (pictures, examples.labels.dense()[0], examples.folds(N_FOLDS))
    for patches, present, fold in zip(*by_picture, strict=True):
        (graph, vectors), own = model.view(patches, constants), np.flatnonzero(present)
        steps = np.rint(vectors / STEP).clip(-127, 127).astype(np.int8)
        matches = model.words.trusts[own] * graph.matches(model.words.names[own])
        sample.append(_Example(steps, graph.rarities, patches.on_border, own, matches, fold))
    return sample
