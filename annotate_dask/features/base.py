"""The interface of a picture encoder, which every kind of backbone implements."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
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

Level = Literal["image", "segment"]

SMALLEST_SIDE = 16


class Segmented(NamedTuple):
    """A picture with its segments. `working` is `rgb` shrunk to the size of `segment_map`."""

    rgb: Pixels
    working: Pixels
    segment_map: Pixels


@dataclass(frozen=True)
class FeatureSet(Kinded, ABC):
    """A backbone's picture encoder, together with its preprocessing.

    It turns pictures into some of `annotate_storage.schema.DESCRIPTOR_COLUMNS`. Its fields are
    stored in the backbone's record, so each worker gets the very same encoder.
    """

    #: The constants that a new record of this kind gets.
    constants: ClassVar[BackboneConstants]

    working_size: int
    segment_scale: float

    @classmethod
    @abstractmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        """Learn or fetch what describing needs. `sample` holds URLs of the first source."""

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        """Raise at once if `prepare` could not succeed. If `hurried`, wait less for a network."""

    def write_text_encoder(self, record: Record) -> None:
        """Store the backbone's text encoder in `record`, if it has one."""

    @property
    @abstractmethod
    def layouts(self) -> dict[Level, Layout]:
        """The names, widths and metrics of its descriptors for images and for segments."""

    @abstractmethod
    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        """Describe the pictures, and return each one's part of the stored columns."""

    @property
    def decode_size(self) -> int:
        """The long side past which more pixels are of no use."""
        return self.working_size

    def segment(self, rgb: Pixels) -> Segmented:
        """Cut a picture into segments. All backbones of a store give the same result."""
        working = to_working_size(rgb, self.working_size)
        return Segmented(rgb, working, segment(working, self.segment_scale))


def to_working_size(rgb: Pixels, long_side: int) -> Pixels:
    """Shrink to `long_side`, and stretch any side that is too short to have gradients."""
    height, width = rgb.shape[:2]
    scale = min(1, long_side / max(height, width))
    size = max(round(width * scale), SMALLEST_SIDE), max(round(height * scale), SMALLEST_SIDE)
    if size == (width, height):
        return rgb
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC))


def histogram_columns(level: Level, counts: NDArray[Any]) -> Columns:
    """Dense counts, (n_rows, n_bins), as the sparse columns of a shard."""
    filled = np.flatnonzero(counts > 0)
    starts = np.arange(len(counts) + 1) * counts.shape[1]
    lengths = np.diff(np.searchsorted(filled, starts))
    return {
        f"{level}_lengths": lengths,
        f"{level}_bins": (filled - starts[:-1].repeat(lengths)).astype(np.uint16),
        f"{level}_counts": counts.take(filled),
    }
