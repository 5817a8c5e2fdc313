"""Get the descriptors and previews of a few pictures without a cluster.

The descriptors of a picture that the store lacks are computed in this process, and nothing of that
picture is stored.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

from annotate_dask.drawing import Tile
from annotate_dask.errors import InputError
from annotate_dask.features.batch import Batch
from annotate_dask.features.describer import Describer
from annotate_dask.images.decode import Picture, decode
from annotate_dask.images.identity import picture_id
from annotate_dask.io import files
from annotate_dask.io.isolation import isolated
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.listing import source_location
from annotate_dask.sources.pictures import decode_file, file_shows, frames_of, read_unless_video
from annotate_storage import Store
from annotate_storage.catalogue import Catalogue, without_frames
from annotate_storage.shards import Shard
from annotate_storage.store import new_id

#: How many pictures are decoded and described together in this process.
PICTURES_AT_ONCE = 32


@contextmanager
def picture_batch(snapshot: Snapshot, image: str) -> Iterator[Batch]:
    """Provide a batch of one picture: that in the file `image`, or the stored one of that name.

    A video is represented by its most typical frame.
    """
    catalogue = snapshot.catalogue
    with files.naming(image):
        exists = files.filesystem(image).exists(files.to_path(image))
        picture = _shown(catalogue, image) if exists else _named(catalogue, image)
        known = snapshot.batch([picture])
        new = decode_file(image, decode_size(snapshot)) if exists and not known else None
    if new is None:
        yield known
    else:
        with unstored_batch(snapshot, new) as batch:
            yield batch


def decode_for(snapshot: Snapshot, data: bytes) -> Picture:
    """Decode an image file's bytes, at the size that the store's feature set needs."""
    return isolated(decode, data, decode_size(snapshot))


@contextmanager
def unstored_batch(snapshot: Snapshot, *pictures: Picture) -> Iterator[Batch]:
    """Compute pictures' descriptors on all cores, and provide them as a batch in memory only."""
    describer = Describer(snapshot.store, snapshot.manifest.features)
    shard = Shard(Store(f"memory://annotate-{new_id()}"), uuid4().hex)
    try:
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            named = ([(uuid4().hex, picture)] for picture in pictures)
            describer.write(shard, list(threads.map(next, map(describer.describe, named))))
        yield replace(
            Batch.of_shard(shard, describer.features), store=snapshot.store, scratch=shard.store
        )
    finally:
        shard.store.remove("")


def tiles(snapshot: Snapshot, captions: Sequence[tuple[str, list[str]]]) -> list[Tile]:
    """Make the tiles of a contact sheet from pairs of a picture's id and its caption lines.

    The tiles show the stored previews, so the original files need not be reachable.
    """
    batch = snapshot.batch(picture for picture, _ in captions)
    previews = dict(zip(batch.pictures, batch.previews(), strict=True))
    return [Tile(previews[picture], caption) for picture, caption in captions]


def decode_size(snapshot: Snapshot) -> int:
    """Return the long side to which pictures are decoded for the store's feature set."""
    return Describer(snapshot.store, snapshot.manifest.features).decode_size


def _shown(catalogue: Catalogue, image: str) -> str:
    """Return the id of the picture in the file `image`.

    A sidecar may give a file another orientation, and so another id, than its bytes alone do. The
    ids that the store has for this file are therefore tried first.
    """
    readable = catalogue.readable
    for picture in readable.picture[readable.url == source_location(image)].unique():
        if file_shows(image, picture):
            return str(picture)
    data = read_unless_video(image)
    return frames_of(image)[0] if data is None else isolated(picture_id, data)


def _named(catalogue: Catalogue, image: str) -> str:
    readable = without_frames(catalogue.readable)
    pictures = readable.picture[(readable.image == image) | (readable.url == image)].unique()
    if len(pictures) > 1:
        raise InputError("several sources have an image of this name: give the file's path")
    if not len(pictures):
        raise InputError("no such file, and no image of this name in the store")
    return str(pictures[0])
