"""What a trained model can do with a batch of described pictures."""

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

Size = tuple[int, int]


@dataclass
class Inputs:
    """A batch to annotate, with the neighbour tables that its models share.

    A training batch is `held_out`: it reads its stored leave-one-out tables.
    """

    batch: Batch
    held_out: bool = False
    _tables: dict[tuple[str, int], Neighbours] = field(default_factory=dict)

    def table(self, references: References, k: int) -> Neighbours:
        if (references.name, k) not in self._tables:
            find = read_own_table if self.held_out else References.table
            self._tables[references.name, k] = find(references, self.batch, k)
        return self._tables[references.name, k]


class Annotator(Kinded, ABC):
    """A trained model. Subclasses are frozen dataclasses, which `persistence` can store."""

    @abstractmethod
    def log_scores(self, inputs: Inputs) -> Float64s:
        """(n_images, n_words) logarithms of scores in (0, 1]."""

    def word_order(
        self, log_scores: Float64s, probabilities: Float64s, calibration: Calibration
    ) -> Float64s:
        """(n_images, n_words) values by which each image's words are listed, highest first."""
        return log_scores

    def descriptor_weights(self) -> dict[str, dict[str, float]]:
        """For each kind of neighbour, the learned weight of each descriptor."""
        return {}

    def trusts(self) -> Float64s | None:
        """(n_words,) how far each word's name tells what its pictures show."""
        return None

    def names_as_vectors(self) -> Float32s | None:
        """(n_words, width), to be held against the pictures' language vectors."""
        return None

    def chosen(self) -> dict[str, float]:
        """The settings that training chose for itself."""
        return {}


class RegionAnnotator(Annotator):
    """A model that also says where a word is. It is given its own calibrated `probabilities`."""

    #: Otherwise every pixel gets some word.
    has_background: ClassVar[bool] = False

    @abstractmethod
    def locate(
        self, inputs: Inputs, probabilities: Float64s, sizes: Sequence[Size]
    ) -> Iterator[Located]:
        """At each picture's (width, height) in `sizes`."""

    @abstractmethod
    def heat_map(self, inputs: Inputs, probabilities: Float64s, word: int) -> NDArray[np.floating]:
        """How much each pixel of the first picture's preview shows `word`, from 0 to 1."""


class SegmentAnnotator(RegionAnnotator):
    """A model that scores segments. An image takes its segments' maximum (equation 13)."""

    @abstractmethod
    def segment_log_scores(self, inputs: Inputs) -> Float64s:
        """(n_segments, n_words)"""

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
    """Each new pixel takes the label under its centre."""
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size[::-1], labels.shape, strict=True)
    )
    return labels[rows].take(columns, axis=1)


def maximum_by_image(segment_scores: Float64s, batch: Batch) -> Float64s:
    counts = batch.n_rows("segment")
    return np.maximum.reduceat(segment_scores, np.cumsum(counts) - counts)


A = TypeVar("A", bound=Annotator, covariant=True)


@dataclass(frozen=True)
class Fitted(Generic[A]):
    """A trained model, and its log scores of the training images, each without its own labels."""

    annotator: A
    held_out: Sharded[Float64s]
