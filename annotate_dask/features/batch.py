"""Batches: the pictures that one task works on, read from their shards when needed."""

from __future__ import annotations

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image
from scipy import sparse

from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.cache import cached_in_process
from annotate_dask.features.backbones import Backbones
from annotate_dask.features.base import Level
from annotate_dask.features.segment_vectors import segment_vectors
from annotate_dask.models.constants import (
    Constants,
)
from annotate_dask.neighbours.descriptors import (
    Descriptor,
    Descriptors,
    Layout,
    boundaries,
    split_layout,
)
from annotate_dask.numerics.sharded import mix
from annotate_storage import Store
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import picture_keys
from annotate_storage.schema import BASE_COLUMNS
from annotate_storage.shards import ColumnRecord, Shard


class Place(NamedTuple):
    """Where a picture's data is stored, with the picture's size and its number of segments.

    `picture` is the picture's id, and `row` its row in `shard`.
    """

    picture: str
    shard: str
    row: int
    width: int
    height: int
    segments: int


def places(pictures: pd.DataFrame) -> tuple[Place, ...]:
    """Convert rows of the catalogue's table of pictures to `Place` tuples."""
    return tuple(map(Place._make, pictures[list(Place._fields)].to_numpy(object).tolist()))


@dataclass(frozen=True)
class Batch:
    """A list of a store's pictures, whose stored descriptors and previews are read on demand.

    For pictures that are tagged but not added to the store, `scratch` is the temporary store that
    holds their shards. The backbones still come from `store`.
    """

    store: Store
    features: FeatureList
    places: tuple[Place, ...]
    scratch: Store | None = None

    @classmethod
    def of_shard(cls, shard: Shard, features: FeatureList) -> Batch:
        """Make a batch of all the pictures in a shard."""
        return cls(shard.store, features, tuple(Place(*row[:-1]) for row in shard.catalogue_rows()))

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Sequence[int]) -> Batch:
        return self.of(self.places[row] for row in rows)

    def of(self, places: Iterable[Place]) -> Batch:
        """Make a batch of other pictures, with the same store and features as this one."""
        return replace(self, places=tuple(places))

    def cut(self, cluster: Cluster, most: int) -> list[Batch]:
        """Split this batch into even batches of at most `most` pictures."""
        return [self.of(self.places[rows]) for rows in cluster.cut(len(self), most)]

    @property
    def pictures(self) -> list[str]:
        """The ids of the pictures, in the batch's order."""
        return [place.picture for place in self.places]

    @property
    def backbones(self) -> Backbones:
        """The backbones that described these pictures."""
        return Backbones(self.store, self.features)

    @property
    def constants(self) -> Constants:
        """The thresholds and weights fitted to the outputs of these pictures' backbones."""
        return self.backbones.constants

    def n_rows(self, level: Level) -> NDArray[np.int64]:
        """Count each picture's rows of descriptors: one for the image, or one for each segment."""
        return np.array([place.segments if level == "segment" else 1 for place in self.places])

    def keys(self, level: Level) -> NDArray[np.uint64]:
        """Return a hash for each image or segment, which is the same in whatever batch it is."""
        counts = self.n_rows(level)
        ranks = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return mix(np.repeat(picture_keys(self.pictures), counts), ranks)

    def column(self, name: str) -> list[NDArray[Any]]:
        """Read one of the columns in `annotate_storage.schema`, as an array for each picture."""
        if name == "segment_vectors" and not self._first.has(name):
            stored = self.column("patches"), self.column("patch_grid"), self.segment_maps()
            return list(map(segment_vectors, *stored))
        parts = []
        for shard, run in groupby(self.places, key=lambda place: place.shard):
            parts += self._holder(shard, name).cells(name, [place.row for place in run])
        return parts

    def layout(self, level: Level) -> Layout:
        """Return the names, widths and metrics of the image or segment descriptors."""
        return tuple(Descriptor(*fields) for fields in self._first.facts["layouts"][level])

    def descriptors(self, level: Level) -> Descriptors:
        """Read the normalised descriptors, with a row for each image or for each segment."""
        return _read_descriptors(self, level)

    def language_vectors(self) -> NDArray[np.float32]:
        """Read the pictures' vectors for comparison with texts, of shape (n_pictures, width)."""
        return np.concatenate(self.column("language_vector"), dtype=np.float32)

    def token_features(self) -> NDArray[np.float32]:
        """Read the features by which segments are clustered, of shape (n_segments, n_features).

        The papers call a cluster a token. If the backbone stores no features for this purpose, the
        segments' vectors serve instead.
        """
        name = "token_features" if self._first.has("token_features") else "segment_vectors"
        return np.concatenate(self.column(name), dtype=np.float32)

    def segment_maps(self) -> list[NDArray[np.uint8]]:
        """Read each picture's (height, width) map of segment numbers, at its preview's size."""
        maps = zip(self.column("segment_map"), self.column("map_shape"), strict=True)
        return [flat.reshape(shape) for flat, shape in maps]

    def previews(self) -> Iterable[NDArray[np.uint8]]:
        """Decode the pictures' stored previews, one at a time, as RGB arrays."""
        for jpeg in self.column("preview"):
            yield np.asarray(Image.open(io.BytesIO(jpeg.tobytes())))

    @property
    def _first(self) -> ColumnRecord:
        """The record of the first backbone's descriptors, in the first picture's shard."""
        return self._shard(self.places[0].shard).descriptors(self.features.names[0])

    def _holder(self, name: str, column: str) -> ColumnRecord:
        """Find the record that holds `column` in the shard called `name`."""
        shard = self._shard(name)
        if column in BASE_COLUMNS:
            return shard.base
        return next(r for r in map(shard.descriptors, self.features.names) if r.has(column))

    def _shard(self, name: str) -> Shard:
        return Shard(self.scratch or self.store, name)


@dataclass(frozen=True)
class UnreadDescriptors:
    """A batch's descriptors, left in the store until some rows are asked for."""

    batch: Batch
    level: Level

    def __getitem__(self, rows: NDArray[Any]) -> Descriptors:
        return self.batch.descriptors(self.level)[rows]


@cached_in_process
def _read_descriptors(batch: Batch, level: Level) -> Descriptors:
    layout = batch.layout(level)
    dense, histograms = split_layout(layout)
    n_rows = int(batch.n_rows(level).sum())

    def joined(name: str, dtype: type) -> NDArray[Any]:
        return np.concatenate(batch.column(f"{level}_{name}"), dtype=dtype, casting="unsafe")

    counts = sparse.csr_array((n_rows, 0), dtype=np.float32)
    if histograms:
        indptr = np.append(np.int32(0), np.cumsum(joined("lengths", np.int32), dtype=np.int32))
        parts = joined("counts", np.float32), joined("bins", np.int32), indptr
        counts = sparse.csr_array(parts, shape=(n_rows, boundaries(histograms)[-1]))
    vectors = joined("vectors", np.float32) if dense else np.empty((n_rows, 0), np.float32)
    descriptors = Descriptors(layout, vectors, counts)
    descriptors.normalise()
    return descriptors
