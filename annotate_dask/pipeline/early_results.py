"""Choosing the images that a long run publishes early, so that search works within minutes."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from annotate_dask.features.registry import has_codebooks
from annotate_dask.pipeline.describe import rows_to_describe
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import is_among, picture_keys
from annotate_storage.tables import among

#: The number of pictures in the first early result, and the factor by which each next one grows.
#: Each is trained and tagged anew, which at this growth adds a seventh to that work.
FIRST_SIZE, GROWTH = 1000, 8
#: The early sample has this many times the files of the first result, and is drawn only from a
#: source that is this many times larger again.
SAMPLING = 4


def early_sample(request: Request) -> Request | None:
    """Return a request for a random sample of a large source, with keyworded files first.

    A first run scans the sample first, so that it need not read the whole source before it has
    results. Returns None if the run is not a first one, or would not gain by a sample.
    """
    entries, size = request.listing.entries, SAMPLING * FIRST_SIZE
    # Codebooks are learned only once, so they must be learned from the whole source.
    if not _is_plain_run(request) or has_codebooks(request.feature_set):
        return None
    if len(entries) < SAMPLING * size or len(request.base.catalogue.readable):
        return None
    chance = np.random.default_rng(request.settings.seed).random(len(entries))
    chance = chance[np.arange(len(entries)) // request.listing.source.images_per_read]
    chosen = np.zeros(len(entries), bool)
    chosen[np.lexsort((chance, ~request.listing.has_keywords()))[:size]] = True
    return replace(request, listing=request.listing.only(chosen))


def early_parts(
    request: Request, snapshot: Snapshot, scan: Scan, of_sample: pd.DataFrame | None = None
) -> Iterator[Scan]:
    """Yield growing subsets of the scanned files, to publish before all have descriptors.

    Each subset has at least twice as many new pictures as the store had, and at most half of those
    that lack descriptors. `of_sample` has the files that this run has published already, if any.
    """
    keeps_features = request.base.manifest.features in (FeatureList(), snapshot.manifest.features)
    if not (_is_plain_run(request) and keeps_features):
        return
    known, size = request.base.catalogue.readable if of_sample is None else of_sample, FIRST_SIZE
    while size < 2 * len(known):
        size *= GROWTH
    if 2 * size > len(scan.files):
        return
    files = scan.files[["url", "picture"]]
    readable = np.flatnonzero(files.picture.notna())
    keys, waiting = (
        picture_keys(files.picture.iloc[readable]),
        rows_to_describe(scan, snapshot.catalogue),
    )
    # A file that the store has must not drop out of it for a while.
    is_in = among(files.url, known.url)
    is_in[readable] |= snapshot.catalogue.is_described(keys)
    while 2 * size <= len(waiting):
        is_in[readable] |= is_among(keys, picture_keys(files.picture.iloc[waiting[:size]]))
        yield scan.only(is_in)
        size *= GROWTH


def _is_plain_run(request: Request) -> bool:
    return request.asked.command == "run" and not request.asked.verify
