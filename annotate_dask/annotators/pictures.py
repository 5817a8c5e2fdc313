"""Reading from a batch what the models of patches need."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import repeat

from annotate_dask.features.batch import Batch
from annotate_dask.models.regions.locator import Picture
from annotate_dask.models.regions.patch_grid import Patches


def patches_of(batch: Batch) -> list[Patches]:
    """Read each picture's patch tokens.

    If a backbone has a text encoder, also read the vectors of the coarse regions that texts are
    compared with.
    """
    grids = [(int(rows), int(columns)) for rows, columns in batch.column("patch_grid")]
    regions = (
        batch.column(name) if batch.backbones.has_language else repeat(None)
        for name in ("language_regions", "language_map")
    )
    return list(map(Patches, batch.column("patches"), grids, *regions))


def pictures_of(batch: Batch) -> Iterator[Picture]:
    """Read each picture's patches, and decode its preview when its turn comes."""
    return map(Picture, patches_of(batch), batch.previews(), repeat(batch.constants))
