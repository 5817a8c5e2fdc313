"""How the `auto` model learns and finds words' regions, with backbones that give patch tokens."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from annotate_dask.annotators.base import Inputs, RegionAnnotator, Size
from annotate_dask.annotators.drawn_shapes import Lesson, Outlined
from annotate_dask.annotators.pictures import patches_of, pictures_of
from annotate_dask.annotators.training import Training
from annotate_dask.cluster.base import Headed
from annotate_dask.features.batch import Batch
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.models.labels import Examples, Labels
from annotate_dask.models.partial_labels import PartialLabels
from annotate_dask.models.regions.distinct_pixels import SMALL, DistinctPixels, fit_distinct_pixels
from annotate_dask.models.regions.drawn_words import DrawnWord
from annotate_dask.models.regions.foreground import fit_foreground
from annotate_dask.models.regions.locator import Locator
from annotate_dask.models.regions.masks_and_boxes import Located, refine_alone
from annotate_dask.models.regions.patch_grid import Patches
from annotate_dask.models.regions.patch_model import PatchModel, Words, backdrops_unlike
from annotate_dask.models.regions.patch_space import PatchSpace
from annotate_dask.models.regions.prototypes import FEWEST_COMPARED, Reader, fit_patch_model
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded, mix
from annotate_storage.keys import is_among, picture_keys

PICTURES_PER_TASK = 128
#: The prototypes are trained again once a word's examples have changed by more than this share,
#: and by more than this number.
MOST_CHANGE, MOST_CHANGED = 0.1, 2
#: A word that is on this share of the pictures leaves too few others to compare its patches with.
NEARLY_ALL = 0.9
#: The least gap of a word whose regions hold up, if its name is uninformative and informative.
LEAST_GAPS = 0.8, 0.3
#: The pixels of at most this many small words are learned, each from this many pictures.
MOST_SMALL_WORDS, N_FOR_PIXELS = 16, 16


class LocatingAnnotator(RegionAnnotator):
    """A model that finds regions from patch tokens, and leaves the rest as background."""

    has_background = True
    locator: Locator

    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size]
    ) -> Iterator[Located]:
        shapes = (size[::-1] for size in sizes)
        return map(self.locator.locate, pictures_of(inputs.batch), probabilities, shapes)

    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> Float32s:
        return self.locator.heat_map(next(pictures_of(inputs.batch[[0]])), probabilities[0], word)

    def text_map(self, inputs: Inputs, text: Float32s) -> Float32s:
        """Map how much each pixel of the first picture's preview shows a text, given its vector."""
        return self.locator.text_map(next(pictures_of(inputs.batch[[0]])), text)

    def unplaced(self) -> Sequence[str]:
        return self.locator.unplaced


def fit_regions(
    training: Training,
    held_out: Sharded[Float64s],
    names: Float32s | None = None,
    trusts: Float64s | None = None,
    backdrops: Float32s | None = None,
) -> Locator:
    """Train the model that finds words' regions, but keep the parts whose examples hardly changed.

    If the backbones read text, `names` has the text vector of each word, `trusts` says how
    informative each name is, and `backdrops` has the text vectors of common backgrounds. Where
    keyword lists are partial, the out-of-fold scores in `held_out` fill them in.
    """
    n_words, language = training.labels.n_words, training.batch.constants.language
    names = np.zeros((n_words, 0), np.float32) if names is None else names
    trusts32 = np.zeros(n_words, np.float32) if trusts is None else trusts.astype(np.float32)
    if backdrops is None or language is None:
        backdrops = np.zeros((0, 0), np.float32)
    else:
        backdrops = backdrops_unlike(backdrops, names, language)
    basis, usual = _Basis.of(training), _usual_examples(training)
    learned = training.warm.earlier("locator", _Learned)
    if learned and not learned.basis.has_sample_of(basis):
        learned = None
    if not (learned and learned.basis.is_nearly(basis)):
        with training.stage("train auto's regions"):
            space = learned.model.space if learned else None
            model, gaps = _fit_patches(training, held_out, usual, space, names, trusts32, backdrops)
            distinct = _fit_distinct(training, model, gaps)
            learned = _Learned(
                basis, model, gaps, distinct, learned.shapes if learned else _Drawn()
            )
    words, gaps, distinct = learned.renumbered(basis, names, trusts32)
    model = replace(learned.model, words=words, backdrops=backdrops)
    shapes = _fit_drawn(training, model, learned.shapes)
    training.warm.keep("locator", replace(learned, shapes=shapes))
    model, drawn = replace(model, foreground=shapes.foreground), shapes.words
    return Locator(model, distinct, drawn, _unplaced(words, gaps, usual.labels))


def _fit_patches(
    training: Training,
    held_out: Sharded[Float64s],
    usual_examples: Examples,
    space: PatchSpace | None,
    names: Float32s,
    trusts: Float32s,
    backdrops: Float32s,
) -> tuple[PatchModel, Float64s]:
    cluster, examples = training.cluster, training.examples
    if training.stated is not None:
        calibration = training.calibrate(held_out)
        examples = examples.map("fill-in", _filled_in, training.stated, held_out, calibration)
    usual = cluster.spread(training.usual.cut(cluster, PICTURES_PER_TASK))
    patches = usual.map("read-patches", patches_of)
    cuts = cluster.cut(len(training.usual), PICTURES_PER_TASK)
    space = space or PatchSpace.fit(patches)
    return fit_patch_model(
        training.batches.map("open-patches", _reader),
        examples,
        patches,
        cluster.spread([usual_examples[rows] for rows in cuts]),
        space,
        Words.unseen(names, trusts, space.width),
        backdrops,
        training.batch.constants,
        seed=training.settings.seed,
    )


def _fit_distinct(
    training: Training, model: PatchModel, gaps: Float64s
) -> tuple[DistinctPixels, ...]:
    """Learn the pixels of small things that have enough examples, but no informative name.

    Things that the network knows by name vary too much in colour for that.
    """
    words, examples = model.words, training.labels.present.tocsc()
    is_small = (words.areas < np.log(SMALL)) & (words.examples >= N_FOR_PIXELS) & (gaps > 1)
    numbers = np.flatnonzero(is_small & (words.trusts < 0.5))
    keys, tasks = picture_keys(training.batch.pictures), []
    for number in numbers[np.argsort(-gaps[numbers], kind="stable")[:MOST_SMALL_WORDS]]:
        rows = examples[:, [number]].nonzero()[0]
        if len(rows) >= N_FOR_PIXELS:
            rows = rows[np.argsort(keys[rows])[:N_FOR_PIXELS]]
            tasks.append(Headed(int(number), training.batch[rows.tolist()]))
    found = training.cluster.stream("learn-pixels", _learn_pixels, tasks, model)
    return tuple(sorted(filter(None, found), key=lambda own: own.number))


def _learn_pixels(task: Headed[int, Batch], model: PatchModel) -> DistinctPixels | None:
    word, previews, by_patches = model.words[np.array([task.head])], [], []
    for patches, preview, constants in pictures_of(task.rows):
        logits = model.logits(model.view(patches, constants), word, np.ones(1))
        previews.append(preview)
        by_patches.append(refine_alone(logits, patches.grid, preview))
    found = fit_distinct_pixels(previews, by_patches)
    return found and replace(found, number=task.head)


def _fit_drawn(training: Training, model: PatchModel, earlier: _Drawn) -> _Drawn:
    """Learn from people's shapes, but keep the `earlier` words whose shapes are the same."""
    if (shapes := training.shapes) is None:
        return _Drawn()
    known, foreground = {own.digest: own for own in earlier.words}, earlier.foreground
    drawn = [
        replace(known[digest], number=number, prevalence=shapes.prevalence(number))
        for number, digest in shapes.digests.items()
        if digest in known
    ]
    if known.keys() != set(shapes.digests.values()):
        with training.stage("learn the shapes"):
            cluster, foreground = training.cluster, None
            if outlined := shapes.outlined():
                cuts = cluster.cut(len(outlined.batch), PICTURES_PER_TASK // 2)
                parts = cluster.spread([outlined[rows] for rows in cuts])
                foreground = fit_foreground(*parts.sum("foreground", Outlined.sums, model.space))
            model = replace(model, foreground=foreground)
            new = [number for number, own in shapes.digests.items() if own not in known]
            lessons = [shapes.lesson(number, pd.Series(training.usual.pictures)) for number in new]
            drawn += cluster.stream("learn-shapes", Lesson.learn, lessons, model)
    return _Drawn(tuple(sorted(drawn, key=lambda own: own.number)), foreground)


def _usual_examples(training: Training) -> Examples:
    """Return the words that the pictures of the collection's random sample are known to have."""
    keys, present = picture_keys(training.usual.pictures), training.labels.present
    rows = pd.Index(picture_keys(training.batch.pictures)).get_indexer(keys)
    nothing = sparse.csr_array((len(keys), present.shape[1]), dtype=np.float32)
    groups = np.where(rows >= 0, np.append(training.groups, 0)[rows], np.arange(len(rows)))
    # A picture without labels has the row -1, which is the last of the empty rows.
    own = sparse.vstack([present, nothing], format="csr")[rows]
    return Examples(Labels(own, rows >= 0, nothing), keys, groups)


def _unplaced(words: Words, gaps: Float64s, usual: Labels) -> tuple[str, ...]:
    """Return `Locator.unplaced`, from the words' gaps and the labels of the random sample."""
    is_everywhere = usual.counts()[0] >= max(NEARLY_ALL * len(usual), FEWEST_COMPARED)
    is_unreliable = gaps < np.interp(words.trusts, (0, 1), LEAST_GAPS)
    return tuple(
        np.select([is_everywhere, is_unreliable], ["everywhere", "unreliable"], "").tolist()
    )


@dataclass(frozen=True)
class _Basis:
    """A fingerprint of the examples that a `PatchModel` was trained on, to tell when to retrain.

    Each example has its picture's key in `keys` and its word's number in `words`. `texts` tells the
    words apart, and `usual` has the keys of the random sample of all pictures.
    """

    texts: tuple[str, ...]
    keys: NDArray[np.uint64]
    words: NDArray[np.intp]
    usual: NDArray[np.uint64]

    @classmethod
    def of(cls, training: Training) -> _Basis:
        (rows, words), n_words = training.labels.present.nonzero(), training.labels.n_words
        keys, usual = (picture_keys(own.pictures) for own in (training.batch, training.usual))
        texts = training.texts or range(n_words)
        return cls(tuple(map(repr, texts)), keys[rows], words.astype(np.intp), usual)

    def numbers_of(self, other: _Basis) -> NDArray[np.intp]:
        """Return the number here of each word of another fingerprint, or -1 if it is new."""
        if self.texts == other.texts:
            return np.arange(len(self.texts))
        numbers = {text: n for n, text in enumerate(self.texts)}
        return np.array([numbers.get(text, -1) for text in other.texts], np.intp)

    def has_sample_of(self, other: _Basis) -> bool:
        """Tell whether two fingerprints have nearly the same random sample of all pictures."""
        return len(np.setxor1d(self.usual, other.usual)) <= MOST_CHANGE * len(self.usual)

    def is_nearly(self, newer: _Basis) -> bool:
        """Tell whether each word of a newer fingerprint has nearly the examples that it had here.

        A word's first example always counts, since without one it has no prototype.
        """
        numbers, n = self.numbers_of(newer), len(newer.texts)
        had = np.append(np.bincount(self.words, minlength=len(self.texts)), 0)[numbers]
        is_kept = is_among(
            mix(newer.keys, numbers[newer.words] + 1), mix(self.keys, self.words + 1)
        )
        has, kept = (np.bincount(own, minlength=n) for own in (newer.words, newer.words[is_kept]))
        allowed = np.maximum(MOST_CHANGE * had, MOST_CHANGED) * (had > 0)
        return bool(np.all(had + has - 2 * kept <= allowed))


@dataclass(frozen=True)
class _Drawn:
    """What people's shapes have taught: `Locator.drawn` and `PatchModel.foreground`."""

    words: tuple[DrawnWord, ...] = ()
    foreground: Float32s | None = None


@dataclass(frozen=True)
class _Learned:
    """The parts of a `Locator` with the fingerprint of its examples, for the next training."""

    basis: _Basis
    model: PatchModel
    gaps: Float64s
    distinct: tuple[DistinctPixels, ...]
    shapes: _Drawn

    def renumbered(
        self, basis: _Basis, names: Float32s, trusts: Float32s
    ) -> tuple[Words, Float64s, tuple[DistinctPixels, ...]]:
        """Return the words, `gaps` and `distinct` for the vocabulary of a newer fingerprint."""
        rows = self.basis.numbers_of(basis)
        words = self.model.words[rows]
        for values in vars(words).values():
            values[rows < 0] = 0
        by_row = {own.number: own for own in self.distinct}
        distinct = (replace(by_row[row], number=n) for n, row in enumerate(rows) if row in by_row)
        gaps = np.where(rows < 0, np.nan, self.gaps[rows])
        return replace(words, names=names, trusts=trusts), gaps, tuple(distinct)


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
