"""Draw search hits, groups of duplicates and explanations as contact sheets."""

from __future__ import annotations

import os
from collections.abc import Sequence

from PIL.Image import Image

from annotate_dask import drawing
from annotate_dask.search.duplicates import Group
from annotate_dask.search.explain import Explanation
from annotate_dask.snapshot.collection import Hit
from annotate_dask.snapshot.pictures import tiles
from annotate_dask.snapshot.snapshot import Snapshot


def draw_hits(snapshot: Snapshot, hits: Sequence[Hit], title: str) -> Image:
    """Draw search hits as a grid of previews, each with its score and name."""
    captions = [(hit.picture, [f"{hit.score:.2f}", hit.label]) for hit in hits]
    return drawing.contact_sheet(tiles(snapshot, captions), title.strip())


def draw_groups(snapshot: Snapshot, groups: Sequence[Group], most: int) -> Image:
    """Draw up to `most` pictures of the groups of duplicates, each with its group's number."""
    captions = [
        (picture, [f"{number}. {group.kind}", image])
        for number, group in enumerate(groups, start=1)
        for picture, image in zip(group.pictures, group.images, strict=True)
    ]
    return drawing.contact_sheet(tiles(snapshot, captions[:most]), "Duplicates")


def photo_of(snapshot: Snapshot, image: str) -> str:
    """Return the url of `image`, which is a file or the name of an image in the store."""
    readable = snapshot.catalogue.readable
    urls = readable.url[readable.image == image]
    return image if urls.empty or os.path.exists(image) else str(urls.iloc[0])


def draw_explanation(snapshot: Snapshot, found: Explanation) -> Image:
    """Draw a picture with its word's heat map, and the most similar training examples."""
    captions = [(e.picture, [f"similarity {e.likeness:.2f}", e.image]) for e in found.examples]
    title = f"{found.keyword}: probability {found.score:.2f}"
    return drawing.explanation(found.preview, found.heat, title, tiles(snapshot, captions))
