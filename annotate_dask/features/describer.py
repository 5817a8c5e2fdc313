"""Running a store's backbones on pictures, and writing the results into a shard."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
from PIL import Image
from simplejpeg import encode_jpeg
from toolz import partition_all

from annotate_dask.features.backbones import Backbones
from annotate_dask.features.base import FeatureSet, Segmented
from annotate_dask.images.decode import Picture
from annotate_dask.numerics.arrays import Pixels
from annotate_storage import Store
from annotate_storage.feature_list import FeatureList
from annotate_storage.shards import Columns, PictureSize, Shard

PREVIEW_QUALITY = 80
#: The number of pictures that a GPU describes at once.
PICTURES_PER_BATCH = 16


class Described(NamedTuple):
    """What is stored for one picture: its size, preview, segments and backbones' descriptors."""

    sized: PictureSize
    base: Columns
    descriptors: list[Columns]


@dataclass(frozen=True)
class Describer:
    """Computes and stores pictures' descriptors, with the backbones that `features` names."""

    store: Store
    features: FeatureList

    @property
    def decode_size(self) -> int:
        """The length in pixels of the long side to which pictures should be decoded."""
        return max(one.decode_size for one in self._encoders.values())

    def describe(self, pictures: Iterable[tuple[str, Picture]]) -> Iterator[Described]:
        """Segment pictures and compute their descriptors. Each comes as an (id, picture) pair."""
        first = next(iter(self._encoders.values()))
        for some in partition_all(PICTURES_PER_BATCH, pictures):
            segmented = [first.segment(picture.rgb) for _, picture in some]
            for (name, picture), own, columns in zip(
                some, segmented, self._descriptors(segmented), strict=True
            ):
                size = picture.width, picture.height, int(own.segment_map.max()) + 1
                yield Described(PictureSize(name, *size), _base_columns(own), columns)

    def describe_again(self, pictures: Iterable[tuple[Pixels, Pixels]]) -> Iterator[list[Columns]]:
        """Compute each backbone's descriptors for pictures that were segmented before.

        Each picture is a pair of its RGB pixels and its stored map of segments.
        """
        for some in partition_all(PICTURES_PER_BATCH, pictures):
            yield from self._descriptors(list(starmap(_on_segments, some)))

    def write(self, shard: Shard, pictures: Sequence[Described]) -> None:
        """Write a new shard: the descriptors first, and then the previews and segments."""
        self.write_descriptors(shard, [one.descriptors for one in pictures])
        shard.base.write_rows([one.base for one in pictures], pictures=[p.sized for p in pictures])

    def write_descriptors(self, shard: Shard, rows: Sequence[list[Columns]]) -> None:
        """Write descriptors into a shard. A row has one picture's columns for each backbone."""
        for (name, one), own in zip(self._encoders.items(), zip(*rows, strict=True), strict=True):
            layouts = {level: list(map(astuple, layout)) for level, layout in one.layouts.items()}
            shard.new_descriptors(name).write_rows(own, layouts=layouts)

    def _descriptors(self, pictures: Sequence[Segmented]) -> Iterator[list[Columns]]:
        by_set = (one.descriptors(pictures) for one in self._encoders.values())
        return map(list, zip(*by_set, strict=True))

    @property
    def _encoders(self) -> dict[str, FeatureSet]:
        return {one.name: one.picture_encoder() for one in Backbones(self.store, self.features)}


def _base_columns(picture: Segmented) -> Columns:
    preview = encode_jpeg(np.ascontiguousarray(picture.working), PREVIEW_QUALITY, "RGB", "420")
    return {
        "preview": np.frombuffer(preview, np.uint8),
        "segment_map": picture.segment_map.ravel(),
        "map_shape": np.array(picture.segment_map.shape),
    }


def _on_segments(rgb: Pixels, segment_map: Pixels) -> Segmented:
    working = Image.fromarray(rgb).resize(segment_map.shape[::-1], Image.Resampling.BICUBIC)
    return Segmented(rgb, np.asarray(working), segment_map)
