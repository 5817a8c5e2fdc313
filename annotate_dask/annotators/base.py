"""The interfaces of trained models: scoring a batch of pictures, and locating words in them."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from annotate_dask.annotators.papers.neighbour_tables import read_own_table
from annotate_dask.annotators.papers.references import References
from annotate_dask.features.batch import Batch
from annotate_dask.models.calibration.probabilities import Calibration
from annotate_dask.models.regions.masks_and_boxes import Located
from annotate_dask.neighbours.table import Neighbours
from annotate_dask.numerics.arrays import Float32s, Float64s
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.persistence import Kinded

#: A picture's (width, height) in pixels.
Size = tuple[int, int]


@dataclass
class Inputs:
    """A batch of pictures to annotate, with a cache of their nearest training images or segments.

    Models that are combined share the cache. `held_out` marks a batch of training pictures, whose
    stored leave-one-out neighbours are used, so that no picture is its own neighbour.
    """

    batch: Batch
    held_out: bool = False
    _tables: dict[tuple[str, int], Neighbours] = field(default_factory=dict)

    def table(self, references: References, k: int) -> Neighbours:
        """Return candidates for the `k` nearest training rows of each of the batch's rows.

        A row is an image or a segment, and `references` is the search index of the training rows.
        The result is cached.
        """
        if (references.name, k) not in self._tables:
            find = read_own_table if self.held_out else References.table
            self._tables[references.name, k] = find(references, self.batch, k)
        return self._tables[references.name, k]


class Annotator(Kinded, ABC):
    """A trained model. Subclasses are frozen dataclasses, which `persistence` can store."""

    #: Whether the scores of the words that were taught in review are evidence to add to theirs.
    scores_taught_words: ClassVar[bool] = False

    @abstractmethod
    def log_scores(self, inputs: Inputs) -> Float64s:
        """Score every word for every image, as (n_images, n_words) logs of scores in (0, 1]."""

    def word_order(
        self, log_scores: Float64s, probabilities: Float64s, calibration: Calibration
    ) -> Float64s:
        """Return (n_images, n_words) values by which to list each image's words, highest first."""
        return log_scores

    def descriptor_weights(self) -> dict[str, dict[str, float]]:
        """Return the weight of each descriptor in the learned distance to training neighbours.

        The outer keys are "images" and "segments". A model without neighbours returns no entry.
        """
        return {}

    def trusts(self) -> Float64s | None:
        """Rate from 0 to 1 how well each word's name describes its pictures, as "cow" does.

        A name such as "item 41" rates low. A model without a text encoder returns None.
        """
        return None

    def names_as_vectors(self) -> Float32s | None:
        """Return the words' text vectors, (n_words, width), or None without a text encoder."""
        return None

    def unplaced(self) -> Sequence[str]:
        """Return for each word why its keywords do not tell where it is, as `WordQuality` does.

        The result is empty if the model does not judge that.
        """
        return ()

    def chosen(self) -> dict[str, float]:
        """Return the hyperparameters that training chose, by name."""
        return {}


class RegionAnnotator(Annotator):
    """A model that also says where in a picture a word is.

    Its methods take `probabilities` of shape (n_images, n_words), which are the model's own scores
    after calibration.
    """

    #: Whether pixels may be left without a word.
    has_background: ClassVar[bool] = False

    @abstractmethod
    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size]
    ) -> Iterator[Located]:
        """Yield the regions of each picture's words, at its (width, height) in `sizes`."""

    @abstractmethod
    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> NDArray[np.floating]:
        """Map how much each pixel of the first picture's preview shows `word`, from 0 to 1."""


class SegmentAnnotator(RegionAnnotator):
    """A model that scores segments, and gives an image the maximum of its segments' scores.

    This is equation 13 of Kuettel, Guillaumin and Ferrari.
    """

    @abstractmethod
    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        """Score every word for every segment, as logarithms of shape (n_segments, n_words)."""

    def log_scores(self, inputs: Inputs) -> Float64s:
        return maximum_by_image(self.segment_log_scores(inputs), inputs.batch)

    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size]
    ) -> Iterator[Located]:
        # Words that all neighbours share tie, and the processor's rounding must not decide.
        words = (self.segment_log_scores(inputs).round(12).argmax(axis=1) + 1).astype(np.uint16)
        by_image = np.split(words, np.cumsum(inputs.batch.n_rows("segment"))[:-1])
        labels = (own[ids] for own, ids in zip(by_image, inputs.batch.segment_maps(), strict=True))
        return map(Located, map(resize_labels, labels, sizes), probabilities)

    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> NDArray[np.floating]:
        scores = self.segment_log_scores(inputs)
        return np.exp(scores[:, word] - scores.max(axis=1))[inputs.batch.segment_maps()[0]]


def resize_labels(labels: NDArray[np.uint16], size: Size) -> NDArray[np.uint16]:
    """Resize a map of labels to (width, height). A new pixel takes the label under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size[::-1], labels.shape, strict=True)
    )
    return labels[rows].take(columns, axis=1)


def maximum_by_image(segment_scores: Float64s, batch: Batch) -> Float64s:
    """Reduce (n_segments, n_words) scores to (n_images, n_words), by each image's maximum."""
    counts = batch.n_rows("segment")
    return np.maximum.reduceat(segment_scores, np.cumsum(counts) - counts)


A = TypeVar("A", bound=Annotator, covariant=True)


@dataclass(frozen=True)
class Fitted(Generic[A]):
    """The result of training: a model, and its held-out log scores of the training images.

    Each image is scored without the help of its own labels, so the scores can be used to calibrate
    and to evaluate the model.
    """

    annotator: A
    held_out: Sharded[Float64s]
