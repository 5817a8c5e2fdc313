"""Counting what a source holds and what of it is new, from as many files as can be read quickly."""

from __future__ import annotations

import random
import time
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import VIDEO_SUFFIXES
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import KnownFiles, require_readable
from annotate_dask.pipeline.scan_files import scan_entries
from annotate_dask.pipeline.source_checks import keywords_in, words_of
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.keyword_files import KeywordReader
from annotate_dask.sources.photo_copies import keeping_no_copies
from annotate_dask.sources.pictures import decode_picture
from annotate_storage.catalogue import starts_file
from annotate_storage.keys import picture_keys
from annotate_storage.schema import FILES
from annotate_storage.store import from_parquet
from annotate_storage.tables import among, as_frame

#: How long to read the files that the store knows, and then as long those that it does not.
SECONDS_TO_READ = 10.0
#: Files are read in runs of this many neighbours. The runs come in a random order.
FILES_PER_RUN = 16
#: The number of new pictures whose decoding is timed, and the size to which they are decoded.
_N_DECODED, _DECODED_SIDE = 12, 500


class Survey(NamedTuple):
    """The counts of a source. If it `is_sample`, they are scaled up from the files that were read.

    Attributes
    ----------
    n_images, n_videos, n_labelled : the readable files, and those that are videos or have keywords.
    n_skipped : the files that cannot be read.
    n_changed : the files that are new, changed or gone since the store last saw the source.
    n_new : the different pictures that have no descriptors.
    n_keywords : the different keywords that were seen. This is never scaled up.
    scan_seconds, decode_seconds : one core's time to scan all files, and to decode one picture.
    """

    n_images: int
    n_videos: int
    n_labelled: int
    n_skipped: int
    n_changed: int
    n_new: int
    n_keywords: int
    scan_seconds: float
    decode_seconds: float
    is_sample: bool


def survey_source(request: Request) -> Survey:
    """Scan the request's source for a limited time, as a run would, but store nothing."""
    listing, settings, base = request.listing, request.settings, request.base
    described = base.catalogue.with_finished_shards(base.manifest.features)
    known = KnownFiles(base, with_unfinished=True)
    reader = KeywordReader(settings.keyword_separator, settings.encoding)
    stored = base.catalogue.of_source(request.source_id)
    is_known = np.asarray(among((entry.url for entry in listing.entries), stored.url))
    totals: Counter[str] = Counter()
    keywords = keywords_in(listing.entries)
    new: dict[str, str] = {}
    is_sample, scanned = False, []

    # A few new files among very many known ones must not be missed, so each kind has its own turn.
    for entries in (listing.only(is_known).entries, listing.only(~is_known).entries):
        counts, n_read, start = Counter[str](), 0, time.perf_counter()
        firsts = range(0, len(entries), FILES_PER_RUN)
        for first in random.Random(0).sample(firsts, len(firsts)):
            task = known.task(entries, slice(first, first + FILES_PER_RUN))
            with keeping_no_copies():
                result = scan_entries(task, reader, request.source_id, base.manifest.id)
            scanned.append(files := as_frame(FILES, [from_parquet(result.files)]))
            readable = files[files.picture.notna()]
            unseen = readable[~described.is_described(picture_keys(readable.picture))]
            n_before = len(new)
            new.update(zip(unseen.picture, unseen.url, strict=True))
            counts.update(_counts(files, result.entries))
            counts.update(n_new=len(new) - n_before, n_changed=result.n_changed)
            keywords |= keywords_in(result.entries)
            n_read += len(task)
            if time.perf_counter() - start > SECONDS_TO_READ:
                break
        counts["milliseconds"] = round(1000 * (time.perf_counter() - start))
        is_sample |= n_read < len(entries)
        totals.update(
            {name: round(n * len(entries) / max(n_read, 1)) for name, n in counts.items()}
        )
    if not (totals["n_images"] or listing.passed_over):
        require_readable(listing, pd.concat(scanned) if scanned else as_frame(FILES, []))
    # A file that cannot be read is tried by every scan, and has not changed for that.
    n_gone = max(0, stored.url.nunique() - int(is_known.sum()))
    totals["n_changed"] = n_gone + max(0, totals["n_changed"] - int(stored.picture.isna().sum()))
    return Survey(
        **{name: totals[name] for name in Survey._fields[:6]},
        n_keywords=len(words_of(keywords, settings)),
        scan_seconds=totals["milliseconds"] / 1000,
        decode_seconds=_seconds_to_decode(new),
        is_sample=is_sample,
    )


def _counts(files: pd.DataFrame, entries: Entries) -> dict[str, int]:
    """Count scanned files by kind. A video has a row and an entry for each of its frames."""
    is_file, is_readable = np.asarray(starts_file(files)), files.picture.notna().to_numpy()
    is_labelled = np.array([bool(entry.keywords or entry.confirmed) for entry in entries], bool)
    is_video = files.url.str.lower().str.endswith(VIDEO_SUFFIXES).to_numpy(bool)
    masks = {
        "n_images": is_readable,
        "n_videos": is_readable & is_video,
        "n_labelled": is_readable & is_labelled,
        "n_skipped": ~is_readable,
    }
    return {name: int((mask & is_file).sum()) for name, mask in masks.items()}


def _seconds_to_decode(urls: dict[str, str]) -> float:
    """Time the reading and decoding of a few pictures, whose `urls` are given by their ids."""
    seconds = []
    for picture in sorted(urls)[: _N_DECODED + 1]:  # The order of ids is a random one.
        start = time.perf_counter()
        with suppress(UnreadableImage):
            decode_picture(urls[picture], picture, _DECODED_SIDE)
        seconds.append(time.perf_counter() - start)
        if sum(seconds) > SECONDS_TO_READ / 2:
            break
    return float(np.mean(seconds[1:] or seconds or [0]))  # The first has also loaded the decoder.
