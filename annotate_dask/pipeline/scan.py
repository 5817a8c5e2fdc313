"""The stage that finds which picture each of a source's files shows, and reads its keywords."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from toolz import partition_all

from annotate_dask.errors import InputError
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan_files import ScanResult, ScanTask, scan_entries
from annotate_dask.pipeline.unreachable_folders import with_kept_files
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.base import Listing
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.keyword_files import KeywordFile, KeywordReader, files_to_read
from annotate_storage import Store, scanned
from annotate_storage.catalogue import TABLES, Catalogue, starts_file
from annotate_storage.long_columns import page_out
from annotate_storage.schema import FILES, MANIFEST
from annotate_storage.store import from_parquet, to_parquet
from annotate_storage.tables import as_frame, as_table, each_of, joined, where

#: The least and the greatest size of a task. Checking a known file is quick, so tasks grow with the
#: number of files that the store knows.
FILES_PER_TASK, MOST_FILES_PER_TASK = 512, 4096
#: Scanning is mostly waiting for a disk or a server, so this process scans with several threads.
THREADS, FEWEST_FILES_PER_THREAD = 8, 32
#: A scan of this many files can be resumed, from the tasks that found this many changed files.
FEWEST_TO_RESUME, FEWEST_TO_KEEP = 2000, 32
MOST_NOTES = 10


@dataclass(frozen=True, eq=False)
class Scan:
    """The result of scanning a source. At least one of its files is readable.

    Attributes
    ----------
    listing : the source's entries, with the keywords that were read from their files. A video's
        entry is repeated for each of its frames.
    files : a row of the catalogue for each entry, in the same order.
    packed_keyword_files : the rows of the catalogue's table of keyword files, as Parquet parts.
    """

    listing: Listing
    files: pd.DataFrame
    packed_keyword_files: Sequence[bytes]

    def __post_init__(self) -> None:
        require_readable(self.listing, self.files)

    def only(self, chosen: NDArray[np.bool_]) -> Scan:
        """Return the scan of only the entries that the mask `chosen` selects."""
        files = self.files[chosen].reset_index(drop=True)
        return replace(self, listing=self.listing.only(chosen), files=files)

    def with_other_files(self, catalogue: Catalogue) -> pd.DataFrame:
        """Return the scanned files, followed by the catalogue's files of all other sources."""
        files = catalogue.files
        return joined(self.files, where(files, files.source != self.files.source.iloc[0]))


def scan_source(work: Work, request: Request) -> Scan:
    """Identify the picture in each of the source's files, and read the files' keywords.

    Unchanged files are not read again, even if only an interrupted scan has read them. Files in
    unreachable folders keep their stored records. Raises `InputError` if no image can be read.
    """
    listing, catalogue = request.listing, request.base.catalogue
    if listing.passed_over:
        listed = (entry for entry in listing.entries if not listing.is_passed_over(entry.url))
        listing = replace(listing, entries=Entries(listed))
    with work.cluster.progress.stage("scan"):
        found = sorted(_scan_all(work, request, listing.entries), key=lambda own: own.start)
    work.cluster.release_memory()
    _note_excluded(work, listing.exclusions)
    for notice in listing.notices:
        work.note(notice)
    _note_damaged(work, list({f.url: f for own in found for f in own.damaged}.values()))
    files = as_frame(FILES, (from_parquet(own.files) for own in found))
    if not listing.passed_over:
        require_readable(listing, files)

    keywords_in_files, held = listing.has_unread_keywords, [own.keyword_files for own in found]
    listing = replace(listing, entries=Entries.concatenate(own.entries for own in found))
    listing, files = with_kept_files(
        work, listing, request.source_id, files, catalogue, keywords_in_files=keywords_in_files
    )
    if listing.passed_over:
        old = catalogue.keyword_files.drop_duplicates("url", keep="last")
        held.insert(0, to_parquet(as_table(old[old.url.map(listing.is_passed_over).astype(bool)])))
    work.run.passed_over = _passed_over(listing, sum(own.n_live_clips for own in found))
    done = Scan(listing, files, held)
    if keywords_in_files:
        request.check_keywords(listing)
    return done


class _ByUrl:
    """An index of a table's rows by the hashes of their URLs, with no Python object for each.

    It finds the rows of the last source that has a URL: one for a file, or one for each frame.
    """

    def __init__(self, rows: pd.DataFrame) -> None:
        self._table = as_table(rows.drop(columns="source")).combine_chunks()
        hashes = np.fromiter(map(hash, each_of(self._table["url"])), np.int64)
        edges = np.append(np.flatnonzero(starts_file(rows)), len(rows))
        is_last = ~pd.Index(hashes[edges[:-1]]).duplicated(keep="last")
        self._rows, self._counts = edges[:-1][is_last], np.diff(edges)[is_last]
        self._hashes = pd.Index(hashes[self._rows])

    def __getitem__(self, urls: Iterable[str]) -> pa.Table:
        at = self._hashes.get_indexer(np.fromiter(map(hash, urls if len(self._rows) else ()), int))
        starts, counts = self._rows[at[at >= 0]], self._counts[at[at >= 0]]
        within = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
        return self._table.take(starts.repeat(counts) + within)


class KnownFiles:
    """What a store knows of files, from which the tasks of a scan are made.

    `with_unfinished` adds what interrupted scans have kept.
    """

    def __init__(self, snapshot: Snapshot, *, with_unfinished: bool) -> None:
        store, catalogue = snapshot.store, snapshot.catalogue
        known = {"files": catalogue.files, "keyword_files": catalogue.keyword_files}
        if with_unfinished and store.children(scanned.FOLDER):
            for name, rows in known.items():
                parts = chain([as_table(rows)], scanned.kept_rows(store, name))
                known[name] = as_frame(TABLES[name], parts)
        self._files = _ByUrl(known.pop("files")[["source", "url", "stamp", "picture", "problem"]])
        self._keyword_files = _ByUrl(known.pop("keyword_files"))

    def task(self, entries: Entries, rows: slice) -> ScanTask:
        """Make the task that scans some `rows` of a source's entries."""
        own = entries[rows]
        urls = dict.fromkeys(url for entry in own for url in files_to_read(entry))
        task = ScanTask(rows.start, own, self._files[urls], self._keyword_files[urls])
        page_out()
        return task


def _scan_all(work: Work, request: Request, entries: Entries) -> Iterator[ScanResult]:
    """Scan a source's files in this process, and on workers once many prove to have changed."""
    catalogue, settings = request.base.catalogue, request.settings
    is_long = len(entries) >= FEWEST_TO_RESUME and request.policy.publishes
    task = partial(KnownFiles(request.base, with_unfinished=is_long).task, entries)
    most = int(np.clip(len(catalogue.readable) // 256, FILES_PER_TASK, MOST_FILES_PER_TASK))
    reader = KeywordReader(settings.keyword_separator, settings.encoding)
    scan = partial(
        scan_entries, reader=reader, source=request.source_id, store=request.base.manifest.id
    )
    if is_long:
        if not work.store.exists(MANIFEST):  # A folder with anything else in it is no store.
            work.move_pointer(request.base.replace(awaits_language=request.awaits_language))
        scan = partial(_scan_and_keep, scan, work.store, work.run.id)
    n_done, executor = 0, work.executor
    if executor.is_undecided:
        # Files that could not be read are tried again in every run, and so count as changed.
        n_changed = -int(catalogue.of_source(request.source_id).picture.isna().sum())
        size = min(most, max(FEWEST_FILES_PER_THREAD, -(-len(entries) // THREADS)))
        with ThreadPoolExecutor(THREADS) as threads:
            for parts in partition_all(THREADS, work.cluster.parts(len(entries), size, task)):
                for found in threads.map(scan, parts):
                    n_changed += found.n_changed
                    yield found
                n_done += sum(map(len, parts))
                if n_done < len(entries) and not executor.fits_in_process(n_changed, Effort.LIGHT):
                    break
        if n_done == len(entries):
            return
        executor.declare(n_changed, Effort.LIGHT)
    rest = work.cluster.parts(
        len(entries) - n_done,
        most,
        lambda rows: task(slice(n_done + rows.start, n_done + rows.stop)),
    )
    yield from work.cluster.stream("scan", scan, rest)


def _scan_and_keep(
    scan: Callable[[ScanTask], ScanResult], store: Store, run: str, task: ScanTask
) -> ScanResult:
    """Scan a task's files, and keep the result for the next run, in case this one is stopped."""
    found = scan(task)
    if found.n_changed >= FEWEST_TO_KEEP:
        scanned.keep(store, run, files=found.files, keyword_files=found.keyword_files)
    return found


def require_readable(listing: Listing, files: pd.DataFrame) -> None:
    """Raise `InputError` if no file is readable, which usually means that a disk is unmounted."""
    if files.empty:
        raise InputError(f"{listing.location}: holds no images")
    if files.picture.isna().all():
        first = files.iloc[0]
        raise InputError(
            f"{listing.location}: no image can be read ({first.image}: {first.problem})"
        )


def _passed_over(listing: Listing, n_live_clips: int) -> dict[str, int]:
    """Count the source's files and folders that are not taken in, by kind, the commonest first."""
    kinds = Counter(listing.ignored)
    kinds["Live Photo clip"] += n_live_clips
    kinds["excluded"] += listing.exclusions.n_left_out
    kinds["folder out of reach"] += len(listing.passed_over)
    return dict(sorted((+kinds).items(), key=lambda pair: (-pair[1], pair[0])))


def _note_excluded(work: Work, exclusions: Exclusions) -> None:
    if n := exclusions.n_left_out:
        what = "file or folder" if n == 1 else "files or folders"
        work.note(f"Left out {n:,} {what}, by the setting `exclude`.")
    for pattern in exclusions.unused[:MOST_NOTES]:
        work.note(f"Nothing in this source matches {pattern!r} of the setting `exclude`.")


def _note_damaged(work: Work, damaged: Sequence[KeywordFile]) -> None:
    for file in damaged[:MOST_NOTES]:
        work.note(f"Keywords could not be read from {file.url}: {file.metadata.problem}")
    if len(damaged) > MOST_NOTES:
        work.note(f"… nor from {len(damaged) - MOST_NOTES:,} more files.")
