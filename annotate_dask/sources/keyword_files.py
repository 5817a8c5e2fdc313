"""Reading the files that hold a photo's keywords, and reusing the result for unchanged ones."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.io import limits
from annotate_dask.io.files import modification_time, size_in_stamp
from annotate_dask.io.isolation import isolated
from annotate_dask.io.members import member_at
from annotate_dask.keywords import LEVEL_MARK, distinct, human_keywords, last_name, names_in
from annotate_dask.metadata.dates import capture_time
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.photo_groups import XMP_SUFFIX
from annotate_dask.metadata.read import Metadata, TextOptions, image_metadata, sidecar_metadata
from annotate_dask.metadata.reconcile import ImageFiles, merged_details
from annotate_dask.metadata.takeout import JSON_SUFFIX, takeout_metadata
from annotate_dask.metadata.video_tags import video_tags
from annotate_dask.sources.datasets.annotations import to_text
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.pictures import read_unless_video
from annotate_dask.sources.registry import image_stamp
from annotate_dask.sources.text_keywords import is_text_file, text_labels, text_stamp
from annotate_storage.catalogue import Catalogue
from annotate_storage.tables import as_table, rows_of

#: A part of each stored stamp. Raise it when the reading changes, so that all files are read again.
_READER_VERSION = 5
#: The fields of `Metadata` that the catalogue stores under another key.
_STORED_KEYS = {"xmp_orientation": "turn"}
_FIELD_NAMES = {key: name for name, key in _STORED_KEYS.items()}
#: Parsing takes many times a file's size in memory, so larger ones are read one at a time.
_LARGE_TEXT_BYTES = 1 << 20
_UNREAD, _NO_DETAILS = Metadata(), Details()


class KeywordFile(NamedTuple):
    """The metadata of an image, sidecar or text file, as it was last read.

    `stamp` changes whenever the file or the settings for reading it do. It is None for a file that
    could not be read whole, so that the next scan tries again, unless the file is over a limit.
    `annotations` has a text file's boxes and outlines, as `annotations.to_text` gives them.
    """

    url: str
    stamp: str | None = None
    metadata: Metadata = _UNREAD
    annotations: str = ""

    @property
    def is_text(self) -> bool:
        """Whether this is a text file, and not an image or a sidecar."""
        return is_text_file(self.url)

    @classmethod
    def from_row(
        cls,
        url: str,
        stamp: str | None,
        keywords: Sequence[str],
        confirmed: Sequence[str],
        details: str | None,
    ) -> KeywordFile:
        """Rebuild the record from its row in the catalogue."""
        stored = json.loads(details or "{}")
        annotations = stored.pop("annotations", "")
        rest: dict[str, Any] = {
            _FIELD_NAMES.get(key, key): tuple(value) if type(value) is list else value
            for key, value in stored.items()
        }
        metadata = Metadata(tuple(keywords), tuple(confirmed), **rest)
        return cls(url, stamp or None, metadata, annotations)

    def to_row(self) -> tuple[str, str | None, tuple[str, ...], tuple[str, ...], str]:
        """Return the catalogue's row, whose last column has the other metadata as JSON."""
        problem = self.metadata.problem if self.stamp else None
        rest = self.metadata._replace(keywords=(), confirmed=(), problem=problem)._asdict()
        details = {
            _STORED_KEYS.get(name, name): value
            for name, value in rest.items()
            if value != getattr(_UNREAD, name)
        }
        details |= {"annotations": self.annotations} if self.annotations else {}
        text = json.dumps(details, ensure_ascii=False, separators=(",", ":"))
        return self.url, self.stamp, self.metadata.keywords, self.metadata.confirmed, text


class KeywordReader(TextOptions):
    """Reads an image's, a sidecar's or a text file's metadata, unless the file is unchanged."""

    def refresh(
        self, old: KeywordFile, stamp: str | None = None, data: bytes | None = None
    ) -> KeywordFile:
        """Return `old` if its file is unchanged, and otherwise what the file states now.

        Give the file's `stamp` and `data` if they are at hand. A file that cannot be read keeps
        the keywords that it had, and gets a `problem`.
        """
        try:
            stamp = self._stamp(old.url, stamp or image_stamp(old.url))
            if stamp == old.stamp:
                return old
            new = self._read(old.url, size_in_stamp(stamp), data)
        except InputError as error:
            new = old._replace(metadata=old.metadata._replace(problem=str(error)))
        if limits.is_lasting(problem := new.metadata.problem):
            keywords = distinct([*old.metadata.keywords, *new.metadata.keywords])
            metadata = new.metadata._replace(keywords=keywords, confirmed=old.metadata.confirmed)
            return new._replace(stamp=stamp, metadata=metadata)
        return new._replace(stamp=None if problem else stamp)

    def _stamp(self, url: str, stamp: str) -> str:
        if is_text_file(url):
            return text_stamp(url, stamp, self.separator, self.encoding)
        return f"{stamp}:{_READER_VERSION}:{self.separator or ''}:{self.encoding or ''}"

    def _read(self, url: str, size: int, data: bytes | None) -> KeywordFile:
        is_sidecar = url.lower().endswith(XMP_SUFFIX)
        if not (is_sidecar or is_text_file(url) or url.endswith(JSON_SUFFIX)):
            return KeywordFile(url, None, _dated(url, self._in_image(url, data)))
        (limits.XMP if is_sidecar else limits.LABEL_FILE).check(size)
        with limits.taking_turns(is_large=size > _LARGE_TEXT_BYTES):
            data = read_unless_video(url) or b""
            if is_sidecar:
                metadata = isolated(sidecar_metadata, data, self.separator)
                return KeywordFile(url, None, _dated(url, metadata))
            if not is_text_file(url):
                return KeywordFile(url, None, takeout_metadata(data))
            keywords, annotations = text_labels(url, data, self.separator, self.encoding)
            return KeywordFile(url, None, Metadata(keywords), to_text(annotations))

    def _in_image(self, url: str, data: bytes | None) -> Metadata:
        if (data := data or read_unless_video(url)) is not None:
            return isolated(image_metadata, data, self.separator, self.encoding)
        exif, is_like = video_tags(url)
        metadata = isolated(image_metadata, exif, self.separator, self.encoding)
        return metadata._replace(like_a_live_clip=is_like)


def _dated(url: str, metadata: Metadata) -> Metadata:
    return metadata if member_at(url) else metadata._replace(modified=modification_time(url))


def stored_keyword_files(catalogue: Catalogue) -> dict[str, KeywordFile]:
    """Return what the last run read from each file, by url."""
    rows = rows_of(as_table(catalogue.keyword_files.drop(columns="source")))
    return {row[0]: KeywordFile.from_row(*row) for row in rows}


def files_to_read(entry: Entry) -> tuple[str, ...]:
    """Return the urls of the files whose metadata a scan needs for one entry.

    The image and its sidecars are always among them, for the details and the orientation.
    """
    urls = *entry.keyword_files, entry.url, *entry.sidecars, entry.takeout
    return tuple(dict.fromkeys(filter(None, urls)))


def with_details(entry: Entry, files: Mapping[str, Metadata]) -> Entry:
    """Return `entry` with the details and the capture time from its files' metadata.

    Values that a table has given stay. A RAW file beside the image counts last, but its date taken
    beats a date of digitising.
    """
    if len(files) == 1 and entry.details == _NO_DETAILS:
        ranked, details = [files[entry.url]], Details(*files[entry.url].details)
        details = details if details.taken else merged_details(ranked, entry.image)
    else:
        own = ImageFiles(files[entry.url], [files[url] for url in entry.sidecars])
        ranked = [*own.by_precedence, *reversed(list(files.values()))]
        details = Details.merge(entry.details, merged_details(ranked, entry.image))
    times = (file.taken_at for file in ranked if file.taken_at)
    captured = entry.captured or capture_time(times, details.taken)
    return entry._replace(details=details, captured=captured)


def with_keywords(entry: Entry, files: Mapping[str, Metadata], store: str | None = None) -> Entry:
    """Return `entry` with the keywords that its files state.

    Words that the files mark as confirmed in the store with the id `store` are left out, since
    that store has the answers themselves.
    """
    if not (
        entry.keywords or entry.confirmed or any(f.keywords or f.confirmed for f in files.values())
    ):
        return entry._replace(keyword_files=())
    found = list(entry.keywords)
    raws = [url for url in entry.keyword_files if url != entry.url and has_image_suffix(url)]
    of_raws = [
        files[url]
        for url in entry.keyword_files
        if url.lower().endswith(XMP_SUFFIX) and url not in entry.sidecars
    ]
    for url in entry.keyword_files:
        if url == entry.url:
            found += ImageFiles(files[url], [files[own] for own in entry.sidecars], store).keywords
        elif url in raws:
            found += ImageFiles(files[url], of_raws, store).keywords
        elif is_text_file(url):
            found += files[url].keywords
    keywords = human_keywords(found)
    metadata = [files[url] for url in entry.keyword_files]
    declined = {name for file in metadata for name in file.declined}
    marks = [mark.partition(LEVEL_MARK) for file in metadata for mark in file.confirmed]
    # Confirmed words lose their record when a program copies them from a sidecar into the image.
    # They must still not count as a full list of keywords, which would make all other words absent.
    if marks and names_in(keywords) <= names_in(keyword for _, _, keyword in marks):
        keywords = ()
    elsewhere = (k for where, _, k in marks if where != store and last_name(k) not in declined)
    confirmed = distinct([*entry.confirmed, *elsewhere])
    return entry._replace(keywords=keywords, keyword_files=(), confirmed=confirmed)
