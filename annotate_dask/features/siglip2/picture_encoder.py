"""The `siglip2` picture encoder, whose record holds SigLIP's picture tower as an ONNX graph."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from annotate_dask.features.converted import converted
from annotate_dask.features.fitted_constants import SIGLIP2_BASE
from annotate_dask.features.language_features import LanguageFeatures
from annotate_dask.features.network import Tokens
from annotate_dask.features.onnx.runner import Runner
from annotate_dask.features.onnx.session import precision_for
from annotate_dask.features.pytorch.checkpoint import HALVES, Checkpoint
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.records import Record

if TYPE_CHECKING:
    from annotate_dask.features.pytorch.runner import Tower


@dataclass(frozen=True)
class Siglip2Features(LanguageFeatures, kind="siglip2"):
    """SigLIP as a picture encoder. `graph` is the ONNX model of its picture tower."""

    constants = SIGLIP2_BASE
    has_graph = True

    graph: NDArray[np.uint8]

    @classmethod
    def can_run(cls, settings: FeatureSettings, *, hurried: bool = False) -> bool:
        return SIGLIP2.includes(settings.siglip2_model, hurried=hurried)

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        SIGLIP2.locate(settings.siglip2_model, hurried=hurried)

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        # ONNX takes a second to import, and only building a graph needs it.
        from annotate_dask.features.onnx.graph import Tensors
        from annotate_dask.features.siglip2.graphs import PictureTower

        weights = SIGLIP2.locate(settings.siglip2_model)
        precision = precision_for(settings.siglip2_precision)
        tensors, describing = Tensors(weights.tensors_file), settings.describing
        tower = PictureTower(tensors, weights.architecture.vision, precision, describing)
        return cls(
            working_size=settings.working_size,
            segment_scale=settings.segment_scale,
            model=settings.siglip2_model,
            revision=weights.revision,
            precision=precision,
            side=tower.side,
            graph=converted(tower.model, weights.revision, "pictures", precision, describing),
        )

    def write_text_encoder(self, record: Record) -> None:
        from annotate_dask.features.siglip2.write_text_encoder import write_text_tower

        write_text_tower(record, SIGLIP2.locate(self.model, self.revision))

    def run_graph(self, inputs: Sequence[Pixels]) -> list[Tokens]:
        return [
            Tokens(vectors[:1], vectors[1:].reshape(math.isqrt(len(vectors) - 1), -1, width))
            for (vectors,) in self._runner.run(inputs)
            for width in [vectors.shape[1]]
        ]

    def tower(self, weights: Record) -> Tower:
        from annotate_dask.features.pytorch import runner, towers

        checkpoint = Checkpoint.of(self.model, SIGLIP2.locate(self.model, self.revision))
        return runner.Tower(checkpoint, towers.language_tokens, *HALVES)

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.graph.tobytes())
