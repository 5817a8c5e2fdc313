"""Choosing the images that a long run publishes early, so that search works within minutes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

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
#: On a quick cluster, a large early result would keep the workers waiting for longer than it is
#: worth. One of more than this many pictures is made only if those before it took at most this
#: share of the time that describing the rest will take.
ALWAYS_WORTH, MOST_DELAY = 4000, 0.05
#: The size of an eager run's sample, which is to be read within seconds.
EAGER_SAMPLE = 256
#: The first instalment of an eager run has this many pictures for each worker thread.
FIRST_INSTALMENT = 8
#: Later ones are to take this long, or else this many times as long as publishing them does.
SECONDS_PER_INSTALMENT, WORK_PER_PUBLICATION = 20, 20
_TAKING_IN = ("download", "list", "scan", "prepare", "describe")


def early_sample(request: Request) -> Request | None:
    """Return a request for a random sample of a large source, with keyworded files first.

    A first run scans the sample first, so that it need not read the whole source before it has
    results. Returns None if the run is not a first one, or would not gain by a sample.
    """
    entries, size = request.listing.entries, SAMPLING * FIRST_SIZE
    size = EAGER_SAMPLE if request.asked.eager else size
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
    if not may_publish_early(request, snapshot):
        return
    known, size = request.base.catalogue.readable if of_sample is None else of_sample, FIRST_SIZE
    while size < 2 * len(known):
        size *= GROWTH
    if 2 * size > len(scan.files):
        return
    waiting = rows_to_describe(scan, snapshot.catalogue)
    while 2 * size <= len(waiting):
        yield _part(scan, snapshot, known, waiting[:size])
        size *= GROWTH


def is_worth_it(part: Scan, of: int, n_described: int, seconds: Mapping[str, float]) -> bool:
    """Tell whether to publish a `part` of a source's files, which number `of` in all.

    `seconds` has the time of each stage so far, in which `n_described` pictures were described.
    """
    if len(part.files) <= ALWAYS_WORTH or not n_described:
        return True
    learning = sum(own for stage, own in seconds.items() if not stage.startswith(_TAKING_IN))
    return learning <= MOST_DELAY * seconds.get("describe", 0) / n_described * (of - n_described)


class Instalments:
    """The growing subsets of a scan that an eager run publishes, without learning from them.

    The caller describes each, calls `note_described`, and publishes it. The sizes follow from how
    long that takes, so that publishing stays a small share of the run. The last pictures are left
    for the caller.
    """

    def __init__(self, snapshot: Snapshot, scan: Scan, n_slots: int) -> None:
        self._snapshot, self._scan, self._n_slots = snapshot, scan, n_slots
        self._described_at = 0.0

    def note_described(self) -> None:
        """Mark the moment at which the latest subset has its descriptors."""
        self._described_at = time.monotonic()

    def __iter__(self) -> Iterator[Scan]:
        catalogue = self._snapshot.catalogue
        waiting = rows_to_describe(self._scan, catalogue)
        n_done, size = 0, FIRST_INSTALMENT * self._n_slots
        while n_done + 2 * size <= len(waiting):
            n_done, started = n_done + size, time.monotonic()
            yield _part(self._scan, self._snapshot, catalogue.readable, waiting[:n_done])
            describing = self._described_at - started
            publishing = time.monotonic() - self._described_at
            seconds = max(SECONDS_PER_INSTALMENT, WORK_PER_PUBLICATION * publishing)
            # The first ones are slowed by loading, so that their times say little.
            size = int(np.clip(size * seconds / max(describing, 1e-3), self._n_slots, 4 * n_done))


def may_publish_early(request: Request, snapshot: Snapshot) -> bool:
    """Tell whether part of a run can stand beside what the store has published so far."""
    keeps_features = request.base.manifest.features in (FeatureList(), snapshot.manifest.features)
    return _is_plain_run(request) and keeps_features


def _part(scan: Scan, snapshot: Snapshot, known: pd.DataFrame, rows: NDArray[np.intp]) -> Scan:
    """Return the scan of the files with the pictures in `rows`, and of those that the store has."""
    files = scan.files[["url", "picture"]]
    readable = np.flatnonzero(files.picture.notna())
    keys, new = (picture_keys(files.picture.iloc[own]) for own in (readable, rows))
    # A file that the store has must not drop out of it for a while.
    is_in = among(files.url, known.url)
    is_in[readable] |= snapshot.catalogue.is_described(keys) | is_among(keys, new)
    return scan.only(is_in)


def _is_plain_run(request: Request) -> bool:
    return request.asked.command == "run" and not request.asked.verify
