"""What a long run publishes on its way, so that search works within minutes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from annotate_dask.pipeline.describing import in_turn
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scanning import Scan
from annotate_dask.snapshot.state import Snapshot
from annotate_storage.keys import is_among, picture_keys
from annotate_storage.tables import among

#: Each is trained and tagged anew, which at this growth adds a seventh to that work.
FIRST_SIZE, GROWTH = 1000, 8


def first_parts(request: Request, snapshot: Snapshot, scan: Scan) -> Iterator[Scan]:
    """Ever more of the scan, each at least twice what the store had, and at most half of it all."""
    asked, base = request.asked, request.base
    keeps_features = base.manifest.features in ("", snapshot.manifest.features)
    if asked.command != "run" or asked.verify or not keeps_features:
        return
    known, size = base.catalogue.readable, FIRST_SIZE
    while size < 2 * len(known):
        size *= GROWTH
    if 2 * size > len(scan.files):
        return
    files = scan.files[["url", "picture"]]
    readable = np.flatnonzero(files.picture.notna())
    keys, waiting = picture_keys(files.picture.iloc[readable]), in_turn(scan, snapshot.catalogue)
    # A file that the store has must not drop out of it for a while.
    is_in = among(files.url, known.url)
    is_in[readable] |= snapshot.catalogue.is_described(keys)
    while 2 * size <= len(waiting):
        is_in[readable] |= is_among(keys, picture_keys(files.picture.iloc[waiting[:size]]))
        yield scan.only(is_in)
        size *= GROWTH
