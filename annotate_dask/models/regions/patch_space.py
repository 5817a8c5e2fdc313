"""The whitened space in which a collection's patches are compared with words' prototypes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from annotate_dask.models.constants import Constants
from annotate_dask.models.regions.patch_grid import Patches, PatchGraph
from annotate_dask.numerics.arrays import Float32s, unit_rows
from annotate_dask.numerics.sharded import Sharded

#: What is added to each eigenvalue before whitening, as a share of their mean. The second value is
#: divided by the number of pictures, since a few would make all other pictures look unusual.
SHRINKAGE, SHRINKAGE_OF_ONE = 0.6, 30
MOST_AXES = 384
#: The weight of the region's part of a patch's vector, where its token's part has 1.
REGION_WEIGHT = 1.5


class View(NamedTuple):
    """A picture's patches as a graph, and as (n_patches, width) vectors in a `PatchSpace`."""

    graph: PatchGraph
    vectors: Float32s


@dataclass(frozen=True)
class Whitening:
    """A linear map that gives unit vectors about the same variance in every direction."""

    centre: Float32s
    axes: NDArray[np.float16]

    @classmethod
    def of(
        cls, n_pictures: int, count: int, total: NDArray[Any], products: NDArray[Any]
    ) -> Whitening:
        """Fit the map to some pictures' vectors, from their number, sum and outer products' sum."""
        centre = total / count
        variances, axes = np.linalg.eigh(products / count - np.outer(centre, centre))
        variances, mean = variances.clip(0), variances.mean() + 1e-6
        shrunk = variances + max(SHRINKAGE, SHRINKAGE_OF_ONE / n_pictures) * mean
        # More shrinkage must not change the vectors' length, on which other constants depend.
        usual, own = (np.sum(variances / by) for by in (variances + SHRINKAGE * mean, shrunk))
        axes *= np.sqrt(usual / (own + 1e-12) / shrunk)
        return cls(centre.astype(np.float32), axes[:, -MOST_AXES:].astype(np.float16))

    def __call__(self, directions: Float32s) -> Float32s:
        return (directions - self.centre) @ self._axes

    @cached_property
    def _axes(self) -> Float32s:
        return self.axes.astype(np.float32)


@dataclass(frozen=True)
class PatchSpace:
    """Describes a patch by its own token, and by the coarse region around it.

    The regions' vectors are those that texts are compared with. They tell kinds of things apart
    better than the tokens do, also if the words' names say nothing. `regions` is None without a
    text encoder.
    """

    tokens: Whitening
    regions: Whitening | None

    @classmethod
    def fit(cls, sample: Sharded[list[Patches]]) -> PatchSpace:
        """Fit the space to a random sample of a collection's pictures."""
        tokens, *regions = (Whitening.of(*own) for own in sample.sum("patch-moments", _moments))
        return cls(tokens, regions[0] if regions else None)

    @property
    def width(self) -> int:
        """The length of a patch's vector."""
        return sum(own.axes.shape[1] for own in (self.tokens, self.regions) if own)

    def view(self, patches: Patches, constants: Constants) -> View:
        """Return a picture's patches as a graph, and as vectors in this space."""
        graph = PatchGraph(patches, self.tokens.centre, constants)
        vectors = self.tokens(graph.directions)
        if self.regions is not None and patches.regions is not None:
            regions = REGION_WEIGHT * self.regions(unit_rows(patches.regions))
            vectors = np.hstack([vectors, graph.region_shares @ regions])
        return View(graph, vectors)


def _moments(part: list[Patches]) -> tuple[tuple[int, int, Any, Any], ...]:
    kinds = [np.concatenate([patches.directions for patches in part])]
    if regions := [patches.regions for patches in part if patches.regions is not None]:
        kinds.append(unit_rows(np.concatenate(regions)))
    return tuple(
        (len(part), len(rows), rows.sum(axis=0, dtype=float), (rows.T @ rows).astype(float))
        for rows in kinds
    )
