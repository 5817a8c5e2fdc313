"""Running a store's backbones on pictures, and writing the results into a shard."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from PIL import Image
from simplejpeg import encode_jpeg
from toolz import partition_all

from annotate_dask.features.backbones import Backbone, Backbones
from annotate_dask.features.base import FeatureSet, Segmented
from annotate_dask.features.devices import PROCESSOR, Device
from annotate_dask.features.network import NetworkFeatures
from annotate_dask.images.decode import Picture
from annotate_dask.numerics.arrays import Pixels
from annotate_storage import Store
from annotate_storage.feature_list import FeatureList
from annotate_storage.shards import Columns, PictureSize, Shard

T = TypeVar("T")
#: A function that waits for a backbone's output, and returns each picture's columns.
_Finish = Callable[[], list[Columns]]

PREVIEW_QUALITY = 80
#: The number of pictures that go through one network before the next: on a core, and for a GPU.
PICTURES_FOR_A_CORE, PICTURES_FOR_A_GPU = 4, 32
#: A task goes on decoding until this many of its batches are waiting for a GPU.
BATCHES_AHEAD = 2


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
    device: Device = PROCESSOR

    @property
    def decode_size(self) -> int:
        """The length in pixels of the long side to which pictures should be decoded."""
        return max(one.decode_size for one in self._encoders.values())

    def describe(self, pictures: Iterable[tuple[str, Picture]]) -> Iterator[Described]:
        """Segment pictures and compute their descriptors. Each comes as an (id, picture) pair."""
        first = next(iter(self._encoders.values()))
        segmented = (((name, own), first.segment(own.rgb)) for name, own in pictures)
        for (name, picture), own, columns in self._with_descriptors(segmented):
            size = picture.width, picture.height, int(own.segment_map.max()) + 1
            yield Described(PictureSize(name, *size), _base_columns(own), columns)

    def describe_again(self, pictures: Iterable[tuple[Pixels, Pixels]]) -> Iterator[list[Columns]]:
        """Compute each backbone's descriptors for pictures that were segmented before.

        Each picture is a pair of its RGB pixels and its stored map of segments.
        """
        segmented = ((None, _on_segments(*picture)) for picture in pictures)
        return (columns for _, _, columns in self._with_descriptors(segmented))

    def write(self, shard: Shard, pictures: Sequence[Described]) -> None:
        """Write a new shard: the descriptors first, and then the previews and segments."""
        self.write_descriptors(shard, [one.descriptors for one in pictures])
        shard.base.write_rows([one.base for one in pictures], pictures=[p.sized for p in pictures])

    def write_descriptors(self, shard: Shard, rows: Sequence[list[Columns]]) -> None:
        """Write descriptors into a shard. A row has one picture's columns for each backbone."""
        for (name, one), own in zip(self._encoders.items(), zip(*rows, strict=True), strict=True):
            layouts = {level: list(map(astuple, layout)) for level, layout in one.layouts.items()}
            shard.new_descriptors(name).write_rows(own, layouts=layouts)

    def _with_descriptors(
        self, pictures: Iterable[tuple[T, Segmented]]
    ) -> Iterator[tuple[T, Segmented, list[Columns]]]:
        """Add each backbone's columns to labelled pictures, and keep a GPU supplied meanwhile."""
        size, n_ahead = (
            (PICTURES_FOR_A_GPU, BATCHES_AHEAD) if self.device.gpus else (PICTURES_FOR_A_CORE, 0)
        )
        backbones = list(Backbones(self.store, self.features))
        started: deque[tuple[Sequence[T], Sequence[Segmented], list[_Finish]]] = deque()

        def finish_oldest() -> Iterator[tuple[T, Segmented, list[Columns]]]:
            labels, some, finishes = started.popleft()
            by_picture = zip(*(finish() for finish in finishes), strict=True)
            return zip(labels, some, map(list, by_picture), strict=True)

        for batch in partition_all(size, pictures):
            labels, some = zip(*batch, strict=True)
            started.append((labels, some, [self._start(one, some) for one in backbones]))
            if len(started) > n_ahead:
                yield from finish_oldest()
        while started:
            yield from finish_oldest()

    def _start(self, backbone: Backbone, pictures: Sequence[Segmented]) -> _Finish:
        encoder = backbone.picture_encoder()
        if not isinstance(encoder, NetworkFeatures):
            return lambda: encoder.descriptors(pictures)
        tokens = self.device.submit(backbone, [encoder.network_input(p.rgb) for p in pictures])
        return lambda: list(map(encoder.columns, tokens.result(), pictures))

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
