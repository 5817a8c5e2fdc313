"""DINOv2 as format 1 stored it. Such a store goes on describing its new pictures this way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from annotate_dask.features.base import Segmented
from annotate_dask.features.dinov2.description import Dinov2Features, image_vector
from annotate_dask.features.dinov2.network import Network, Tokens
from annotate_dask.features.segment_vectors import segment_vectors
from annotate_dask.numerics.arrays import Float32s, Pixels, directions_in_bytes
from annotate_storage.shards import Columns


class FirstDinov2Features(Dinov2Features):
    """It stores patch tokens in whole bytes, and the segments' vectors beside them."""

    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        tokens = self._network.embed_all([one.rgb for one in pictures], self.n_patches)
        return list(map(self._whole_bytes, tokens, (one.segment_map for one in pictures)))

    def _whole_bytes(self, tokens: Tokens, segment_map: Pixels) -> Columns:
        patches = directions_in_bytes(tokens.patches.reshape(-1, self.width))
        grid = np.array(tokens.patches.shape[:2])
        return {
            "image_vectors": image_vector(tokens)[None],
            "patch_grid": grid,
            "patches": patches,
            "segment_vectors": segment_vectors(patches, grid, segment_map),
        }

    @cached_property
    def _network(self) -> Network:
        return _UnbatchedNetwork(self.graph.tobytes())


class _UnbatchedNetwork(Network):
    """Its graph takes one picture, with no batch axis."""

    def run(self, pictures: Sequence[Pixels]) -> list[Sequence[Float32s]]:
        return [self._session.run(None, {"picture": picture}) for picture in pictures]
