"""Learn each word's prototype patch from the keywords of whole pictures, without any masks.

A first guess at each word's patches comes from its name, or else from the mean patches of its
examples. Two steps then alternate. Each prototype becomes the linear discriminant between the
word's patches and the rest of the same pictures, and the `Locator` assigns the patches anew.

Every patch token also reflects what its whole picture shows, so only that contrast within pictures
separates a cow from the grass beside it. The method needs no negative examples, so a few yes
answers are enough.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from annotate_dask.models.constants import (
    Constants,
)
from annotate_dask.models.labels import Examples
from annotate_dask.models.regions.locator import (
    Locator,
    Words,
    share_of_peak,
    with_background,
)
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.numerics.arrays import Float32s, Float64s, unit_rows
from annotate_dask.numerics.sharded import Sharded, uniform

#: A function that reads the patches of the pictures with the given row numbers.
Reader = Callable[[Sequence[int]], list[Patches]]

N_ROUNDS = 3
#: The size of the training sample, which is exceeded if that gives more words `FEWEST_EXAMPLES`.
N_PICTURES, FEWEST_EXAMPLES = 1200, 6
#: The hard limit on the sample, which stays in memory. A word that the sample leaves out is located
#: by its name alone.
MOST_PICTURES = 4000
#: A picture's peak response is the value that this share of its patches exceeds.
PEAK_SHARE = 0.05


class _Example(NamedTuple):
    patches: Patches
    words: NDArray[np.intp]


class _Shares(NamedTuple):
    """The sums over the sampled pictures from which the locator is refitted.

    The first five have a row for each word. `inside` and `outside` add up the mean patch within and
    outside the word's region, and `weight` adds up the pictures' weights in those sums. `area` and
    `border` add up the word's share of all patches and of the border's patches.

    `subject` adds up the centred patches of any word. `coverages` has two sums of the border's
    share that words cover, judged by the names and by the first guess, and then the number of
    pictures.
    """

    inside: Float64s
    outside: Float64s
    weight: Float64s
    area: Float64s
    border: Float64s
    subject: Float64s
    coverages: Float64s


def fit_locator(
    readers: Sharded[Reader],
    examples: Sharded[Examples],
    usual: Sharded[list[Patches]],
    names: Float32s,
    trusts: Float32s,
    backdrops: Float32s,
    constants: Constants,
    *,
    seed: int = 0,
    n_rounds: int = N_ROUNDS,
) -> Locator:
    """Train a locator, by learning a prototype for each word from the patches of its examples.

    Each reader returns the patches of some rows of its part of `examples`. `usual` has the patches
    of a random sample of the collection. `names` and `backdrops` are text vectors, and `trusts` has
    the probability that each name is informative. Without a text encoder, the vectors are empty and
    the trusts are 0.
    """
    regions = constants.for_regions
    n_usual, centre, within, between = usual.sum("patch-moments", _moments)
    centre, within = np.asarray(centre / n_usual, np.float32), within / n_usual
    variance = max(np.trace(within) + between / n_usual - centre @ centre, 1e-6) / len(centre)
    whitening = linalg.inv(within + regions.shrinkage * variance * np.eye(len(centre)))
    words = Words.unseen(names, np.asarray(trusts, np.float32), len(centre))
    locator = Locator.unseen(words, centre, backdrops)
    if constants.language:
        locator = locator.without_backdrops_like(names, constants.language)
    if not len(examples) or not (frequencies := examples.sum("count-words", _frequencies)).any():
        return locator

    sample = readers.map(
        "read-patches", _draw, examples, frequencies, _quota(examples, frequencies), seed
    )
    counts, first_prototypes = _first_prototypes(
        sample, usual, n_usual, centre, len(names), regions.subject_gaps
    )
    locator = replace(locator, words=replace(words, looks=first_prototypes))
    for round_number in range(n_rounds + 1):
        shares = sample.sum("share-patches", _shares, locator, constants, round_number == 0)
        if round_number == 0:
            coverages = (4 * shares.coverages[:2] / shares.coverages[2] - 2).clip(
                regions.least_coverage
            )
            locator = replace(locator, coverages=coverages.astype(np.float32))
        locator = _refitted(locator, shares, counts, whitening, within, regions.own_contrast)
    return locator


def _refitted(
    locator: Locator,
    shares: _Shares,
    counts: Float64s,
    whitening: Float64s,
    within: Float64s,
    own_contrast: float,
) -> Locator:
    """Refit the locator's linear patch classifiers to the latest assignment of patches to words."""
    inside, outside = (side / np.maximum(shares.weight, 1e-9)[:, None] for side in shares[:2])
    outside = own_contrast * outside + (1 - own_contrast) * locator.centre
    prototypes = (inside - outside) @ whitening
    prototypes /= np.maximum(np.vecdot(inside - outside, prototypes), 1e-9)[:, None]
    subject = shares.subject @ whitening
    subject /= np.sqrt(subject @ within @ subject + 1e-18)
    is_seen = counts > 0
    reaches = is_seen * ((shares.border + 0.05) / (shares.area + 0.1) - 0.7)
    words = replace(
        locator.words,
        looks=_planes(prototypes, outside) * is_seen[:, None],
        reaches=reaches.astype(np.float32),
    )
    return replace(locator, words=words, subject=_planes(subject[None], locator.centre[None])[0])


def _first_prototypes(
    sample: Sharded[list[_Example]],
    usual: Sharded[list[Patches]],
    n_usual: int,
    centre: Float32s,
    n_words: int,
    subject_gaps: tuple[float, float],
) -> tuple[Float64s, Float32s]:
    """Return each word's number of examples in the sample, and a first guess at its prototype.

    A prototype is a linear function that is high on the word's patches. For a word that seems to be
    the subject of its pictures, the guess contrasts their middle with their border. For other
    words, it contrasts their mean patch with the collection's.
    """
    counts, *sums = sample.sum("mean-patches", _means, n_words, len(centre))
    whole, border = (own / np.maximum(counts, 1)[:, None] for own in sums)
    middle = unit_rows(whole - border)
    in_examples = sample.sum("subjects", _own_peaks, middle) / np.maximum(counts, 1)
    gaps = in_examples - usual.sum("subjects", _usual_peaks, middle) / n_usual
    is_subject = np.interp(gaps, subject_gaps, (0, 1))[:, None]
    prototypes = is_subject * middle + (1 - is_subject) * unit_rows(whole - centre)
    return counts, _planes(prototypes, is_subject * border + (1 - is_subject) * centre)


def _shares(
    part: list[_Example], locator: Locator, constants: Constants, is_first: bool
) -> _Shares:
    """Assign the patches of some pictures to their words, and add up what refitting needs."""
    n_words, width = len(locator.words.trusts), len(locator.centre)
    shapes = [(n_words, width)] * 2 + [(n_words,)] * 3 + [(width,), (3,)]
    sums = _Shares(*map(np.zeros, shapes))
    for patches, own in part:
        graph, words, border = (
            PatchGraph(patches, locator.centre, constants),
            locator.words[own],
            patches.on_border,
        )
        if is_first:
            chances, is_named = _first_guess(locator, graph, words)
            sums.coverages[:] += is_named[border].mean(), 1 - chances[border, 0].mean(), 1
        else:
            chances = locator.chances(graph, words, np.ones(len(own)))
        inside, directions = chances[:, 1:] + 1e-6, graph.directions
        # The square root is a compromise between one vote for each picture and one for each patch.
        weight = np.sqrt(inside.sum(axis=0))
        for total, share in ((sums.inside, inside), (sums.outside, 1.00001 - inside)):
            total[own] += (share * weight / share.sum(axis=0)).T @ directions
        sums.weight[own] += weight
        sums.area[own] += inside.mean(axis=0)
        sums.border[own] += inside[border].mean(axis=0)
        centred = directions - directions.mean(axis=0)
        sums.subject[:] += inside.sum(axis=1) @ centred / np.sqrt(inside.sum() + 1)
    return sums


def _first_guess(
    locator: Locator, graph: PatchGraph, words: Words
) -> tuple[Float32s, NDArray[np.bool_]]:
    """Guess which word each patch shows, to start training, in the form of `Locator.chances`.

    The second result marks the patches that match some word's name better than they match common
    backgrounds.
    """
    match, backdrop = locator.match_and_backdrop(graph, words)
    prototype = graph.smooth_over_similar(
        graph.directions @ words.looks[:, :-1].T + words.looks[:, -1]
    )
    prototype, trusts = share_of_peak(prototype, 1e-9), words.trusts
    by_name, by_prototype = (
        2 * (match + prototype) - 0.7 * match.max(axis=0) - 2.5,
        10 * (prototype - 0.45),
    )
    is_named: NDArray[np.bool_] = np.zeros(len(match), bool)
    if language := graph.constants.language:
        is_named = (trusts * match - backdrop).max(axis=1) > language.usual_backdrop
    return with_background(trusts * by_name + (1 - trusts) * by_prototype), is_named


def _planes(directions: NDArray[Any], zeros: NDArray[Any]) -> Float32s:
    """Append to each direction the intercept that makes it 0 at the same row of `zeros`."""
    return np.column_stack([directions, -np.vecdot(directions, zeros)]).astype(np.float32)


def _moments(part: list[Patches]) -> tuple[int, Any, Any, float]:
    """Return the sums from which the patches' mean and covariance follow.

    They are the number of pictures, and the sums of the pictures' mean patches, of the covariances
    within pictures, and of the mean patches' squared lengths.
    """
    means, within = [], 0
    for directions in (patches.directions for patches in part):
        means.append(directions.mean(axis=0, dtype=np.float64))
        centred = directions - means[-1].astype(np.float32)
        within += (centred.T @ centred).astype(np.float64) / len(centred)
    return len(part), sum(means), within, float(np.square(means).sum())


def _means(part: list[_Example], n_words: int, width: int) -> tuple[Float64s, Float64s, Float64s]:
    """Count each word's examples, and add up their mean patches and their mean border patches."""
    counts, (whole, border) = np.zeros(n_words), np.zeros((2, n_words, width))
    for patches, words in part:
        directions = patches.directions
        counts[words] += 1
        whole[words] += directions.mean(axis=0)
        border[words] += directions[patches.on_border].mean(axis=0)
    return counts, whole, border


def _peaks(patches: Patches, directions: Float32s) -> Float32s:
    return np.quantile(patches.directions @ directions.T, 1 - PEAK_SHARE, axis=0)


def _own_peaks(part: list[_Example], directions: Float32s) -> Float64s:
    sums = np.zeros(len(directions))
    for patches, words in part:
        sums[words] += _peaks(patches, directions[words])
    return sums


def _usual_peaks(part: list[Patches], directions: Float32s) -> Float64s:
    return np.sum([_peaks(patches, directions) for patches in part], axis=0, dtype=np.float64)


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
    read: Reader, examples: Examples, frequencies: Float64s, quota: float, seed: int
) -> list[_Example]:
    rows = np.flatnonzero(uniform(examples.keys, seed) < quota * _rarities(examples, frequencies))
    words = (np.flatnonzero(own) for own in examples.labels[rows].dense()[0])
    return list(map(_Example, read(rows.tolist()), words))
