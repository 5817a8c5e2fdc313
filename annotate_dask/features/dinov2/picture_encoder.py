"""The `dinov2` picture encoder: image descriptors, patch tokens and segment descriptors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from annotate_dask.features.base import FeatureSet, Level, Segmented
from annotate_dask.features.dinov2.network import Network, Tokens
from annotate_dask.features.dinov2.pooling import image_descriptors
from annotate_dask.features.dinov2.weights import DINOV2, PATCH_SIDE
from annotate_dask.features.fitted_constants import (
    DINOV2_SMALL,
)
from annotate_dask.features.onnx.session import precision_for
from annotate_dask.features.segment_vectors import segment_vectors
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.neighbours.descriptors import Descriptor, Layout
from annotate_dask.numerics.arrays import Pixels, coarse_directions, directions_in_bytes
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.shards import Columns

IMAGE_DESCRIPTORS = ("subject", "look", "contents")
PATCH_STEP = 0.7


@dataclass(frozen=True)
class Dinov2Features(FeatureSet, kind="dinov2"):
    """DINOv2 as a picture encoder.

    `graph` is the ONNX model. The record's `patch_step` says how its shards hold patch tokens. With
    a step, tokens are rounded to that multiple of their root mean square, and segment vectors are
    computed from them when read. With None, tokens use a byte's whole range, and the segment
    vectors are stored beside them.
    """

    constants = DINOV2_SMALL

    model: str
    revision: str
    precision: str
    width: int
    n_patches: int
    graph: NDArray[np.uint8]
    patch_step: float | None

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        # ONNX takes a second to import, and only building a graph needs it.
        from annotate_dask.features.dinov2.graph import build_graph

        weights = DINOV2.locate(settings.dinov2_model)
        precision = precision_for(settings.dinov2_precision)
        return cls(
            settings.working_size,
            settings.segment_scale,
            settings.dinov2_model,
            weights.revision,
            precision,
            weights.architecture.width,
            settings.dinov2_patches,
            np.frombuffer(build_graph(weights, precision), np.uint8),
            PATCH_STEP,
        )

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        DINOV2.locate(settings.dinov2_model, hurried=hurried)

    @property
    def layouts(self) -> dict[Level, Layout]:
        return {
            "image": tuple(Descriptor(name, self.width, "l2") for name in IMAGE_DESCRIPTORS),
            "segment": (Descriptor("patches", self.width, "l2"),),
        }

    @property
    def decode_size(self) -> int:
        # Enough for the network's input up to proportions of 4 : 1.
        return max(self.working_size, round(2 * PATCH_SIDE * self.n_patches**0.5))

    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        tokens = self._network.embed_all([one.rgb for one in pictures], self.n_patches)
        return list(map(self._columns, tokens, (one.segment_map for one in pictures)))

    def _columns(self, tokens: Tokens, segment_map: Pixels) -> Columns:
        named = image_descriptors(tokens)
        patches, grid = tokens.patches.reshape(-1, self.width), np.array(tokens.patches.shape[:2])
        columns = {
            "image_vectors": np.concatenate([named[name] for name in IMAGE_DESCRIPTORS])[None],
            "patch_grid": grid,
        }
        if self.patch_step:
            return columns | {
                # The bits beyond float16 are noise, and would not compress.
                "image_vectors": columns["image_vectors"].astype(np.float16).astype(np.float32),
                "patches": coarse_directions(patches, self.patch_step),
            }
        # This record has no `patch_step`, and all shards of one record must have the same columns.
        packed = directions_in_bytes(patches)
        by_segment = segment_vectors(packed, grid, segment_map)
        return columns | {"patches": packed, "segment_vectors": by_segment}

    @cached_property
    def _network(self) -> Network:
        return Network(self.graph.tobytes())
