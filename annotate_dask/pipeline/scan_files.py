"""One task of a scan: identifying the pictures in some files, and reading their metadata."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from annotate_dask.cluster.ticks import counted
from annotate_dask.errors import UnreadableImage
from annotate_dask.images.formats import has_video_suffix
from annotate_dask.images.identity import picture_id
from annotate_dask.io import limits
from annotate_dask.io.failed_reads import report_failure
from annotate_dask.io.files import remembering, size_in_stamp
from annotate_dask.io.isolation import isolated
from annotate_dask.io.members import member_at
from annotate_dask.metadata.sidecar_orientation import (
    is_same_file,
    orientation_in_stamp,
    sidecar_orientation,
    stamp_with_orientation,
)
from annotate_dask.sources.datasets.annotations import from_text
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.keyword_files import (
    KeywordFile,
    KeywordReader,
    files_to_read,
    with_details,
    with_keywords,
)
from annotate_dask.sources.photo_copies import keep_copy
from annotate_dask.sources.pictures import decode_file, frames_of, read_unless_video
from annotate_dask.sources.registry import image_stamp, read_image, reading_together
from annotate_storage.schema import FILES, KEYWORD_FILES
from annotate_storage.store import to_parquet
from annotate_storage.tables import rows_of, table_of

#: Of the images that are larger than this, a process holds only one at a time.
LARGE_IMAGE_BYTES = 48 << 20

#: The size in pixels to which another machine decodes a photo that has failed here.
TRIAL_SIDE = 64


@dataclass(frozen=True)
class ScanTask:
    """Some of a source's entries, from number `start` on, with what the catalogue knows of them.

    `files` has the `url`, `stamp`, `picture` and `problem` of the known images, and `keyword_files`
    has the stored metadata of the files from which keywords are read.
    """

    start: int
    entries: Entries
    files: pa.Table
    keyword_files: pa.Table

    def __len__(self) -> int:
        return len(self.entries)


class ScanResult(NamedTuple):
    """The result of a `ScanTask`: its entries with their keywords, and their catalogue rows.

    `files` and `keyword_files` are Parquet. `damaged` has the keyword files that could not be read.
    A video has an entry and a row for each of its frames. The clip of a Live Photo has none, and is
    counted in `n_live_clips`.
    """

    start: int
    entries: Entries
    files: bytes
    keyword_files: bytes
    n_changed: int
    damaged: list[KeywordFile]
    n_live_clips: int


class _Seen(NamedTuple):
    """A file's `pictures`: one for an image, any for a video, none for a Live Photo's clip."""

    stamp: str | None = None
    pictures: tuple[str, ...] = ()
    problem: str | None = None


def scan_entries(
    task: ScanTask, reader: KeywordReader, source: str, store: str | None
) -> ScanResult:
    """Scan a task's entries. A file whose size and time are unchanged is not read again.

    `source` and `store` are the ids of the source and of the store.
    """
    listed = (state for entry in task.entries for state in entry.listed)
    with reading_together(entry.url for entry in task.entries), remembering(listed):
        return _scan_entries(task, reader, source, store)


def _scan_entries(
    task: ScanTask, reader: KeywordReader, source: str, store: str | None
) -> ScanResult:
    known: dict[str, _Seen] = {}
    for url, stamp, picture, problem in rows_of(task.files):
        if picture:
            known[url] = _Seen(stamp, (*known.get(url, _Seen()).pictures, picture))
        elif stamp and limits.is_lasting(problem):
            known[url] = _Seen(stamp, (), problem)
    stored = {row[0]: row for row in rows_of(task.keyword_files)}
    read, held = {url: KeywordFile.from_row(*row) for url, row in stored.items()}, {}
    entries, rows, damaged, n_changed, n_live_clips = [], [], [], 0, 0
    for entry in counted(task.entries):
        seen = known.get(entry.url, _Seen())
        files = [read.get(url) or KeywordFile(url) for url in files_to_read(entry)]
        before = seen, files
        try:
            seen, files = _scan_entry(entry, seen, files, reader)
        except UnreadableImage as error:
            seen, files = _Seen(problem=str(error)), []
        n_changed += (seen, files) != before
        for file in files:
            held[file.url] = stored[file.url] if file is read.get(file.url) else file.to_row()
            if file.metadata.problem and file.url in entry.keyword_files:
                damaged.append(file)
        entry = _with_metadata(_with_annotations(entry, seen, files), files, store)
        if entry.listed:  # Only a mask is looked at again.
            entry = entry._replace(listed=tuple(s for s in entry.listed if s[0] == entry.mask))
        if len(seen.pictures) > 1:  # The frames of a video must stay in one fold.
            entry = entry._replace(series=entry.series or seen.pictures[0])
        n_live_clips += seen == _Seen()
        for picture in [None] if seen.problem else seen.pictures:
            entries.append(entry)
            row = source, entry.image, entry.url, seen.stamp, picture, seen.problem, False
            rows.append((*row, *entry.details, entry.captured, entry.series, entry.split))
    tables = (
        table_of(FILES, rows),
        table_of(KEYWORD_FILES, ((source, *row) for row in held.values())),
    )
    new_files, new_held = map(to_parquet, tables)
    return ScanResult(
        task.start, Entries(entries), new_files, new_held, n_changed, damaged, n_live_clips
    )


def _scan_entry(
    entry: Entry, seen: _Seen, old: list[KeywordFile], reader: KeywordReader
) -> tuple[_Seen, list[KeywordFile]]:
    """Return what an entry's files hold now. An image that is over a limit is refused only once."""
    stamp = image_stamp(entry.url)
    if seen.problem and is_same_file(seen.stamp, stamp):
        return seen, []
    is_image = not (has_video_suffix(entry.url) or member_at(entry.url))
    try:
        with limits.taking_turns(is_large=is_image and size_in_stamp(stamp) > LARGE_IMAGE_BYTES):
            return _read_changes(entry, stamp, seen, old, reader)
    except UnreadableImage as error:
        if not limits.is_lasting(str(error)):
            report_failure(entry.url, partial(decode_file, entry.url, TRIAL_SIDE))
            raise
        return _Seen(stamp, (), str(error)), []


def _read_changes(
    entry: Entry, stamp: str, seen: _Seen, old: list[KeywordFile], reader: KeywordReader
) -> tuple[_Seen, list[KeywordFile]]:
    url = entry.url
    data = None if is_same_file(seen.stamp, stamp) else read_unless_video(url)
    files = [reader.refresh(f, stamp, data) if f.url == url else reader.refresh(f) for f in old]
    if has_video_suffix(url):
        if entry.has_still and any(file.metadata.like_a_live_clip for file in files):
            return _Seen(), files
        return seen if stamp == seen.stamp else _Seen(stamp, tuple(frames_of(url))), files
    orientation = sidecar_orientation(
        url, entry.sidecars, {f.url: f.metadata for f in files if entry.sidecars}
    )
    if (stamp := stamp_with_orientation(stamp, orientation)) != seen.stamp:
        data = data or read_image(url)
        if (picture := isolated(picture_id, data, orientation)) not in seen.pictures:
            keep_copy(url, data)
        seen = _Seen(stamp, (picture,))
    return seen, files


def _with_annotations(entry: Entry, seen: _Seen, files: list[KeywordFile]) -> Entry:
    """Add the shapes in the image's first label file that has any, and how the image is turned."""
    in_files = (from_text(file.annotations) for file in files if file.annotations)
    if not (files and (annotations := entry.annotations or next(in_files, ()))):
        return entry
    own = next(file.metadata.orientation for file in files if file.url == entry.url) or 1
    shown = orientation_in_stamp(seen.stamp or "") or own
    return entry._replace(annotations=annotations, orientations=(own, shown))


def _with_metadata(entry: Entry, files: list[KeywordFile], store: str | None) -> Entry:
    metadata = {file.url: file.metadata for file in files}
    if not metadata:
        return entry._replace(keyword_files=())
    entry = with_details(entry, metadata)
    return with_keywords(entry, metadata, store) if entry.keyword_files else entry
