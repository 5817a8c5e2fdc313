"""What every feature set provides."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from annotate_dask.features.segmentation import segment
from annotate_dask.neighbours.descriptors import Layout
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.settings import Settings
from annotate_storage.persistence import Kinded
from annotate_storage.records import Record
from annotate_storage.shards import Columns

Level = Literal["image", "segment"]

SMALLEST_SIDE = 16


class Segmented(NamedTuple):
    """`working` is `rgb` at the size of `segment_map`."""

    rgb: Pixels
    working: Pixels
    segment_map: Pixels


@dataclass(frozen=True)
class FeatureSet(Kinded, ABC):
    """Turns pictures into some of `annotate_storage.schema.DESCRIPTOR_COLUMNS`."""

    working_size: int
    segment_scale: float

    @classmethod
    @abstractmethod
    def prepare(cls, sample: Sharded[list[str]], settings: Settings) -> Self:
        """Learn or fetch what describing needs. `sample` holds URLs of the first source."""

    @classmethod
    def check(cls, settings: Settings, *, hurried: bool = False) -> None:
        """Raise at once if `prepare` could not succeed. If `hurried`, wait less for a network."""

    def write_beside(self, record: Record) -> None:
        """Store what belongs to the set, but is not needed for describing."""

    @property
    @abstractmethod
    def layouts(self) -> dict[Level, Layout]: ...

    @abstractmethod
    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        """Each one's part of the set's own columns."""

    @property
    def decode_size(self) -> int:
        """The long side past which more pixels are of no use."""
        return self.working_size

    def segment(self, rgb: Pixels) -> Segmented:
        """All of a store's sets agree on it."""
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
