"""The `dinov2` picture encoder, whose record holds DINOv2 as an ONNX graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from annotate_dask.features.converted import converted
from annotate_dask.features.dinov2.weights import DINOV2, PATCH_SIDE
from annotate_dask.features.fitted_constants import DINOV2_SMALL
from annotate_dask.features.network import Tokens
from annotate_dask.features.onnx.runner import Runner
from annotate_dask.features.onnx.session import precision_for
from annotate_dask.features.patch_features import (
    PATCH_STEP,
    PatchFeatures,
    long_side_for,
    resize_to_patches,
)
from annotate_dask.features.pytorch.checkpoint import IMAGENET, Checkpoint
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.records import Record

if TYPE_CHECKING:
    from annotate_dask.features.pytorch.runner import Tower


@dataclass(frozen=True)
class Dinov2Features(PatchFeatures, kind="dinov2"):
    """DINOv2 as a picture encoder. `graph` is the ONNX model."""

    constants = DINOV2_SMALL
    has_graph = True

    graph: NDArray[np.uint8]

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        weights = DINOV2.locate(settings.dinov2_model)
        precision = precision_for(settings.dinov2_precision)

        def convert() -> bytes:
            # ONNX takes a second to import, and only building a graph needs it.
            from annotate_dask.features.dinov2.graph import build_graph

            return build_graph(weights, precision)

        return cls(
            working_size=settings.working_size,
            segment_scale=settings.segment_scale,
            halves_for_segments=settings.describing != "thorough",
            model=settings.dinov2_model,
            revision=weights.revision,
            precision=precision,
            width=weights.architecture.width,
            n_patches=settings.n_patches,
            patch_step=PATCH_STEP,
            graph=converted(convert, weights.revision, "patches", precision),
        )

    @classmethod
    def can_run(cls, settings: FeatureSettings, *, hurried: bool = False) -> bool:
        return DINOV2.includes(settings.dinov2_model, hurried=hurried)

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        DINOV2.locate(settings.dinov2_model, hurried=hurried)

    @property
    def decode_size(self) -> int:
        return max(self.working_size, long_side_for(self.n_patches, PATCH_SIDE))

    def network_input(self, rgb: Pixels) -> Pixels:
        return resize_to_patches(rgb, self.n_patches, PATCH_SIDE)

    def run_graph(self, inputs: Sequence[Pixels]) -> list[Tokens]:
        return [
            Tokens(class_tokens, patches.reshape(len(own) // PATCH_SIDE, -1, self.width))
            for own, (class_tokens, patches) in zip(inputs, self._runner.run(inputs), strict=True)
        ]

    def tower(self, weights: Record) -> Tower:
        from annotate_dask.features.pytorch import runner, towers

        checkpoint = Checkpoint.of(self.model, DINOV2.locate(self.model, self.revision))
        forward = partial(towers.patch_tokens, patch_side=PATCH_SIDE)
        return runner.Tower(checkpoint, forward, *IMAGENET)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.graph.tobytes())
