"""A store's feature sets at work: from a picture to its rows of a shard."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from itertools import starmap
from typing import NamedTuple

import numpy as np
from PIL import Image
from simplejpeg import encode_jpeg
from toolz import partition_all

from annotate_dask.cluster.cache import kept
from annotate_dask.features.base import FeatureSet, Segmented
from annotate_dask.features.registry import FOLDER, feature_set, kinds_in
from annotate_dask.images.decode import Picture
from annotate_dask.numerics.arrays import Pixels
from annotate_storage import Store, persistence
from annotate_storage.records import Record
from annotate_storage.shards import Columns, Shard, Sized

PREVIEW_QUALITY = 80
#: A GPU takes them at once.
PICTURES_PER_BATCH = 16


class Described(NamedTuple):
    """`descriptors` has each feature set's columns."""

    sized: Sized
    base: Columns
    descriptors: list[Columns]


@dataclass(frozen=True)
class Describer:
    """`features` names some records of the store, joined by +."""

    store: Store
    features: str

    @property
    def decode_size(self) -> int:
        return max(one.decode_size for one in self._sets.values())

    def describe(self, pictures: Iterable[tuple[str, Picture]]) -> Iterator[Described]:
        """Each comes with its id."""
        first = next(iter(self._sets.values()))
        for some in partition_all(PICTURES_PER_BATCH, pictures):
            segmented = [first.segment(picture.rgb) for _, picture in some]
            for (name, picture), own, columns in zip(
                some, segmented, self._descriptors(segmented), strict=True
            ):
                size = picture.width, picture.height, int(own.segment_map.max()) + 1
                yield Described(Sized(name, *size), _base_columns(own), columns)

    def describe_again(self, pictures: Iterable[tuple[Pixels, Pixels]]) -> Iterator[list[Columns]]:
        """The descriptors of pictures, each of which comes with its stored segment map."""
        for some in partition_all(PICTURES_PER_BATCH, pictures):
            yield from self._descriptors(list(starmap(_on_segments, some)))

    def write(self, shard: Shard, pictures: Sequence[Described]) -> None:
        self.write_descriptors(shard, [one.descriptors for one in pictures])
        shard.base.write_rows([one.base for one in pictures], pictures=[p.sized for p in pictures])

    def write_descriptors(self, shard: Shard, rows: Sequence[list[Columns]]) -> None:
        for (name, one), own in zip(self._sets.items(), zip(*rows, strict=True), strict=True):
            layouts = {level: list(map(astuple, layout)) for level, layout in one.layouts.items()}
            shard.new_descriptors(name).write_rows(own, layouts=layouts)

    def _descriptors(self, pictures: Sequence[Segmented]) -> Iterator[list[Columns]]:
        by_set = (one.descriptors(pictures) for one in self._sets.values())
        return map(list, zip(*by_set, strict=True))

    @property
    def _sets(self) -> dict[str, FeatureSet]:
        return {name: load_features(self.store, name) for name in kinds_in(self.features).values()}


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


@kept
def load_features(store: Store, name: str) -> FeatureSet:
    record = features_record(store, name)
    return persistence.load(record, feature_set(record.facts["tree"]["kind"]))


def features_record(store: Store, name: str) -> Record:
    return Record(store, f"{FOLDER}/{name}")
