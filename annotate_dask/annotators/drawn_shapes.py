"""Learning words' regions from people's shapes, in a training or right after they are drawn."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from statistics import fmean

import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.annotators.pictures import patches_of, pictures_of
from annotate_dask.features.batch import Batch
from annotate_dask.labels.shape_merge import intersections
from annotate_dask.labels.shapes import Shape
from annotate_dask.labels.table import LabelTable
from annotate_dask.labels.word_list import WordList
from annotate_dask.models.partial_labels import ABSENT, DENIED, PRESENT
from annotate_dask.models.regions.drawn_words import (
    COMMON,
    DrawnWord,
    Marks,
    fit_drawn_word,
    on_grid,
)
from annotate_dask.models.regions.foreground import foreground_sums
from annotate_dask.models.regions.patch_model import PatchModel, Words
from annotate_dask.models.regions.patch_space import PatchSpace
from annotate_dask.models.regions.pixel_features import working_shape
from annotate_dask.numerics.arrays import Float32s
from annotate_storage.keys import sample_of
from annotate_storage.tables import among

#: The most pictures from which a word's shapes are learned. More would take longer than a second.
MOST_PICTURES = 24
#: The numbers of labelled pictures in which a word is counted, and of others in which it is sought.
N_COUNTED, N_USUAL = 2000, 10
#: The foreground is learned from this many pictures, if they show enough words to differ from each.
FEWEST_OUTLINED, MOST_OUTLINED, FEWEST_OUTLINED_WORDS = 40, 400, 8
#: The radius of the disc that a click stands for, in working pixels. A patch is about 15 wide.
SPOT_RADIUS = 5


@dataclass(frozen=True)
class Lesson:
    """One word's shapes in some pictures, which is all that a task needs to learn the word.

    `shapes` has a list for each picture of `batch`, and `usual` has a few random pictures. The
    other fields are those of `DrawnWord`.
    """

    number: int
    digest: str
    prevalence: float
    batch: Batch
    shapes: list[list[Shape]]
    usual: Batch

    def __len__(self) -> int:
        return len(self.batch)

    def learn(self, model: PatchModel) -> DrawnWord:
        """Learn the word, starting from what its keywords have taught `model`, if anything."""
        word = model.words[np.array([min(self.number, len(model.words) - 1)])]
        if self.number >= len(model.words):
            word = Words.unseen(0 * word.names, 0 * word.trusts, model.space.width)
        # Merging shards changes the order of a batch, which must not change the folds.
        order, pictures = np.argsort(self.batch.pictures), list(pictures_of(self.batch))
        views = [model.view(pictures[n].patches, pictures[n].constants) for n in order]
        previews = [pictures[n].preview for n in order]
        marks = [marks_of(self.shapes[n], pictures[n].preview.shape) for n in order]
        drawn = fit_drawn_word(model, word, views, previews, marks)
        usual = (model.view(patches, self.usual.constants) for patches in patches_of(self.usual))
        drawn = replace(drawn, is_widespread=fmean(map(drawn.show, usual)) >= COMMON)
        return replace(drawn, number=self.number, digest=self.digest, prevalence=self.prevalence)


@dataclass(frozen=True)
class Outlined:
    """Some pictures, each with the shapes of all its words."""

    batch: Batch
    shapes: list[list[Shape]]

    def __getitem__(self, rows: slice) -> Outlined:
        return Outlined(self.batch.of(self.batch.places[rows]), self.shapes[rows])

    def sums(self, space: PatchSpace) -> tuple[Float32s, Float32s]:
        """Return the `foreground_sums` of these pictures."""
        pictures = []
        for picture, shapes in zip(pictures_of(self.batch), self.shapes, strict=True):
            view = space.view(picture.patches, picture.constants)
            marks = marks_of([own for own in shapes if own.is_object], picture.preview.shape)
            # The corners of a box are neither inside nor outside, and count half.
            pictures.append((view, on_grid(marks.inside / 2 + ~marks.outside / 2, view)))
        return foreground_sums(pictures)


@dataclass(frozen=True)
class DrawnShapes:
    """People's shapes of a list of words. `batch_of` makes a batch of pictures, given their ids."""

    table: LabelTable
    words: WordList
    batch_of: Callable[[Iterable[str]], Batch]

    @cached_property
    def digests(self) -> dict[int, str]:
        """The hash of each word's shapes, by the word's number, for the words that have some."""
        numbers = self.words.numbers
        return {numbers[word]: own for word, own in _digests(self.table).items() if word in numbers}

    def prevalence(self, number: int) -> float:
        """Return the share of pictures that have a word, among those of which that is known."""
        states = self._states[:, list(self.digests).index(number)]
        return float(np.sum(states == PRESENT) / max(np.isin(states, _KNOWN).sum(), 1))

    def lesson(self, number: int, pictures: pd.Series) -> Lesson:
        """Choose the pictures to learn a word from: the latest drawn here, then the sources'.

        `pictures` has the ids of the store's pictures, or of a random sample of them.
        """
        word, rows = self.words.ids[number], self.table.shapes.rows
        rows = rows[rows.word == word]
        drawn, given = (rows.picture[rows.origin == origin] for origin in ("drawn", "source"))
        chosen = pd.concat([drawn[::-1], given.sort_values()]).unique()[:MOST_PICTURES]
        batch, by_picture = self.batch_of(chosen), self.table.shapes.by_picture(chosen, self.words)
        shapes = [[own for own in by_picture[p] if own.word_id == word] for p in batch.pictures]
        facts = number, self.digests[number], self.prevalence(number)
        return Lesson(*facts, batch, shapes, self.batch_of(sample_of(pictures, N_USUAL)))

    def outlined(self) -> Outlined | None:
        """Return pictures in which all words are wholly drawn, or None if there are too few."""
        rows = self.table.shapes.rows
        rows = rows[rows.present & among(rows.word, self.words.ids)]
        if rows.word.nunique() < FEWEST_OUTLINED_WORDS:
            return None
        n_drawn = rows[rows.complete & (rows.kind != "spot")].groupby("picture").word.nunique()
        n_words = self.table.matrix(n_drawn.index, self.words.ids).present.sum(axis=1)
        pictures = n_drawn.index[n_drawn >= n_words][:MOST_OUTLINED]
        if len(pictures) < FEWEST_OUTLINED:
            return None
        batch, by_picture = (
            self.batch_of(pictures),
            self.table.shapes.by_picture(pictures, self.words),
        )
        return Outlined(batch, [by_picture[picture] for picture in batch.pictures])

    @cached_property
    def _states(self) -> NDArray[np.int8]:
        pictures = sample_of(self.table.labelled, N_COUNTED)
        return self.table.matrix(pictures, [self.words.ids[n] for n in self.digests]).states()


_KNOWN = PRESENT, ABSENT, DENIED


@lru_cache(1)
def _digests(table: LabelTable) -> dict[str, str]:
    said = table.shapes.rows[["picture", "word", "kind", "geometry", "present", "complete"]]
    sums = pd.util.hash_pandas_object(said, index=False).groupby(said.word).sum()
    return {str(word): f"{total:016x}" for word, total in sums.items()}


def marks_of(shapes: Sequence[Shape], preview_shape: tuple[int, ...]) -> Marks:
    """Return what the shapes of one word, or of any, say of a picture's pixels.

    A box says that the ellipse within it is the word, and leaves its corners open.
    """
    size = working_shape(preview_shape)
    inside, covered, refused, carved = np.zeros((4, *size), bool)
    boxes, clicks = [], []
    for shape in (own.resized(size) for own in shapes):
        pixels = _disc(shape) if shape.kind == "spot" else shape.mask()
        x, y, width, height = shape.box
        if shape.kind == "spot" or not (shape.present or _holds_object(shape, shapes)):
            clicks.append((x + width / 2, y + height / 2, 1 if shape.present else -1))
        if not shape.present:
            refused |= pixels
            carved |= pixels & (shape.kind == "spot")
            continue
        covered |= pixels
        inside |= _ellipse(shape) if shape.kind == "box" else pixels
        if shape.is_object and not shape.is_crowd:
            rows, columns = shape.slices
            boxes.append((columns.start, rows.start, columns.stop, rows.stop))
    # A click does not say how far its thing reaches, even in a picture that is marked as complete.
    is_complete = all(own.is_complete and own.kind != "spot" for own in shapes if own.present)
    rest = ~covered & ~refused
    unmarked = rest & (not (is_complete and covered.any()))
    outside = refused | (rest & ~unmarked)
    places = np.array(boxes, float).reshape(-1, 4), np.array(clicks, float).reshape(-1, 3)
    # A refused suggestion may well overlap the right box that was drawn in its place.
    inside, outside = inside & ~carved, (outside & ~covered) | carved
    return Marks(inside, outside, unmarked, *places, any(own.is_object for own in shapes))


def _holds_object(refused: Shape, shapes: Sequence[Shape]) -> bool:
    """Tell whether a refused shape overlaps one that people have accepted."""
    boxes = [own.resized(refused.picture_shape).box for own in shapes if own.is_object]
    return bool(intersections([refused.box], boxes).any())


def _disc(spot: Shape) -> NDArray[np.bool_]:
    pixels, centre = np.zeros(spot.picture_shape, np.uint8), (int(spot.box.x), int(spot.box.y))
    return cv2.circle(pixels, centre, SPOT_RADIUS, 1, cv2.FILLED).astype(bool)


def _ellipse(box: Shape) -> NDArray[np.bool_]:
    pixels = np.zeros(box.picture_shape, bool)
    y, x = ((2 * np.arange(n) + 1) / n - 1 for n in pixels[box.slices].shape)
    pixels[box.slices] = y[:, None] ** 2 + x**2 <= 1
    return pixels
