"""The `siglip2` picture encoder: vectors of a picture and its regions, to compare with texts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.cluster.hierarchy import fcluster, linkage

from annotate_dask.features.base import FeatureSet, Level, Segmented
from annotate_dask.features.fitted_constants import (
    SIGLIP2_BASE,
)
from annotate_dask.features.onnx.runner import Runner
from annotate_dask.features.onnx.session import precision_for
from annotate_dask.features.settings import FeatureSettings
from annotate_dask.features.siglip2.weights import SIGLIP2
from annotate_dask.neighbours.descriptors import Layout
from annotate_dask.numerics.arrays import Float32s, Pixels, coarse_directions, unit_rows
from annotate_dask.numerics.sharded import Sharded
from annotate_storage.records import Record
from annotate_storage.shards import Columns

#: The number of regions into which a picture's patches are merged. They locate a word nearly as
#: well as all patches do, in a sixth of the space.
N_REGIONS = 32
#: The step to which a region's vector is rounded, as a multiple of its root mean square.
REGION_STEP = 0.5


@dataclass(frozen=True)
class Siglip2Features(FeatureSet, kind="siglip2"):
    """SigLIP as a picture encoder. `graph` is the ONNX model of its picture tower."""

    constants = SIGLIP2_BASE

    model: str
    revision: str
    precision: str
    side: int
    graph: NDArray[np.uint8]

    @classmethod
    def check(cls, settings: FeatureSettings, *, hurried: bool = False) -> None:
        SIGLIP2.locate(settings.siglip2_model, hurried=hurried)

    @classmethod
    def prepare(cls, sample: Sharded[list[str]], settings: FeatureSettings) -> Self:
        # ONNX takes a second to import, and only building a graph needs it.
        from annotate_dask.features.onnx.graph import Tensors
        from annotate_dask.features.siglip2.graphs import PictureTower

        weights, precision = (
            SIGLIP2.locate(settings.siglip2_model),
            precision_for(settings.siglip2_precision),
        )
        tower = PictureTower(Tensors(weights.tensors_file), weights.architecture.vision, precision)
        graph, side = np.frombuffer(tower.model(), np.uint8), tower.side
        made_of = settings.siglip2_model, weights.revision, precision
        return cls(settings.working_size, settings.segment_scale, *made_of, side, graph)

    def write_text_encoder(self, record: Record) -> None:
        from annotate_dask.features.siglip2.write_text_encoder import write_text_tower

        write_text_tower(record, SIGLIP2.locate(self.model, self.revision))

    @property
    def layouts(self) -> dict[Level, Layout]:
        return {}

    @property
    def decode_size(self) -> int:
        # Enough for the network's input up to proportions of 2 : 1.
        return max(self.working_size, 2 * self.side)

    def descriptors(self, pictures: Sequence[Segmented]) -> list[Columns]:
        return list(map(_columns, self.embed([one.rgb for one in pictures])))

    def embed(self, photos: Sequence[Pixels]) -> list[Float32s]:
        """Embed each photo as (1 + n_patches, width) unit vectors: its own, then its patches'."""
        # Photos are squashed to a square, as in pretraining.
        size = self.side, self.side
        squares = [Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR) for rgb in photos]
        return [
            unit_rows(vectors) for (vectors,) in self._runner.run(list(map(np.asarray, squares)))
        ]

    @cached_property
    def _runner(self) -> Runner:
        return Runner(self.graph.tobytes())


def _columns(vectors: Float32s) -> Columns:
    regions = _group(vectors[1:])
    sums = np.equal.outer(np.arange(regions.max() + 1), regions).astype(np.float32) @ vectors[1:]
    return {
        "language_vector": vectors[:1].copy(),
        "language_regions": coarse_directions(sums, REGION_STEP),
        "language_map": regions,
    }


def _group(patches: Float32s) -> NDArray[np.intp]:
    """Cluster the patches into at most `N_REGIONS` regions, and return each patch's region.

    Ward's method is used because it keeps a small object apart if it is unlike all else.
    """
    if len(patches) <= N_REGIONS:
        return np.arange(len(patches))
    cosines = (patches @ patches.T)[np.triu_indices(len(patches), 1)]
    tree = linkage(np.sqrt(np.maximum(2 - 2 * cosines, 0)), "ward")
    return np.asarray(fcluster(tree, N_REGIONS, "maxclust") - 1)
