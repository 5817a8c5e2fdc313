"""The interface of a picture encoder, which every kind of backbone implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from annotate_dask.features.fitted_constants import (
    BackboneConstants,
)
from annotate_dask.features.segmentation import segment
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.neighbours.descriptors import Layout
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.persistence import Kinded
from annotate_storage.records import Record
from annotate_storage.shards import Columns

#: Whether a row of descriptors stands for a whole image or for one of its segments.
Level = Literal["image", "segment"]

SMALLEST_SIDE = 16
#: A picture that is no longer than this is segmented at its full size in any case.
LONGEST_UNHALVED = 192


class Segmented(NamedTuple):
    """A picture with its segments.

    `segment_map` has each pixel's segment number, and `working` is `rgb` resized to match it.
    """

    rgb: Pixels
    working: Pixels
    segment_map: Pixels


@dataclass(frozen=True)
class FeatureSet(Kinded, ABC):
    """The base class of a backbone's picture encoder, which includes its preprocessing.

    It turns pictures into some of `annotate_storage.schema.DESCRIPTOR_COLUMNS`. Its fields are
    stored in the backbone's record, so each worker gets the very same encoder.

    An encoder that `halves_for_segments` finds the segments in a picture of half the working size.
    That takes a quarter of the time, and is still far finer than a network's patches.
    """

    #: The constants of this kind's default network. Another network gets its own.
    constants: ClassVar[BackboneConstants]

    working_size: int
    segment_scale: float
    halves_for_segments: bool = field(default=False, kw_only=True)

    @classmethod
    @abstractmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        """Make a new encoder, by fetching its weights or learning its codebooks.

        `sample` holds the URLs of some images of the first source, to learn from.
        """

    @classmethod
    def can_run(cls, settings: FeatureSettings, *, hurried: bool = False) -> bool:
        """Tell whether this class is made for the network that the settings name."""
        return True

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        """Raise an error early if `prepare` could not succeed, such as for lack of weights.

        A `hurried` check gives up sooner on a download server that does not answer.
        """

    def write_text_encoder(self, record: Record) -> None:
        """Store the backbone's text encoder in `record`, if it has one."""

    @property
    @abstractmethod
    def layouts(self) -> dict[Level, Layout]:
        """The names, widths and metrics of this encoder's image and segment descriptors."""

    @abstractmethod
    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        """Compute each picture's descriptors, as arrays by the names of their stored columns."""

    @property
    def decode_size(self) -> int:
        """The length in pixels of a picture's long side beyond which this encoder gains nothing."""
        return self.working_size

    def segment(self, rgb: Pixels) -> Segmented:
        """Cut a picture into segments. A store's first backbone does that for all."""
        working = to_working_size(rgb, self.working_size)
        height, width = working.shape[:2]
        if not self.halves_for_segments or max(height, width) <= LONGEST_UNHALVED:
            return Segmented(rgb, working, segment(working, self.segment_scale))
        halved = segment(np.asarray(Image.fromarray(working).reduce(2)), self.segment_scale)
        return Segmented(rgb, working, halved.repeat(2, axis=1).repeat(2, axis=0)[:height, :width])


def to_working_size(rgb: Pixels, long_side: int) -> Pixels:
    """Shrink a picture to `long_side`, and stretch any side too short to have gradients."""
    height, width = rgb.shape[:2]
    scale = min(1, long_side / max(height, width))
    size = max(round(width * scale), SMALLEST_SIDE), max(round(height * scale), SMALLEST_SIDE)
    if size == (width, height):
        return rgb
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC))


def histogram_columns(level: Level, counts: NDArray[Any]) -> Columns:
    """Convert histograms of shape (n_rows, n_bins) to the sparse columns that a shard stores."""
    filled = np.flatnonzero(counts > 0)
    starts = np.arange(len(counts) + 1) * counts.shape[1]
    lengths = np.diff(np.searchsorted(filled, starts))
    return {
        f"{level}_lengths": lengths,
        f"{level}_bins": (filled - starts[:-1].repeat(lengths)).astype(np.uint16),
        f"{level}_counts": counts.take(filled),
    }
