"""Reading the files that hold a photo's keywords, unless they are as they were last time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.images.files import file_stamp, read_bytes
from annotate_dask.images.isolation import isolated
from annotate_dask.images.keywords import LEVEL_MARK, distinct, human_keywords, names_in
from annotate_dask.images.metadata import Stated, embedded_keywords, sidecar_keywords
from annotate_dask.images.photos import TEXT_SUFFIX, XMP_SUFFIX
from annotate_dask.images.sources import Entry
from annotate_dask.images.table_keywords import split_keywords
from annotate_dask.images.tables import decode_text


class KeywordFile(NamedTuple):
    """An image, sidecar or text file, as it was last read. One with a problem has no stamp."""

    url: str
    stamp: str | None = None
    keywords: tuple[str, ...] = ()
    confirmed: tuple[str, ...] = ()
    problem: str | None = None


@dataclass(frozen=True)
class KeywordReader:
    """`separator` and `encoding` are those of text files."""

    separator: str | None = None
    encoding: str | None = None

    def refresh(
        self, old: KeywordFile, stamp: str | None = None, data: bytes | None = None
    ) -> KeywordFile:
        """Give the file's `stamp` and `data` if they are at hand.

        A file that cannot be read keeps the keywords that it had.
        """
        try:
            stamp = stamp or file_stamp(old.url)
            if old.url.lower().endswith(TEXT_SUFFIX):
                stamp += f":{self.separator}:{self.encoding}"
            if stamp == old.stamp:
                return old
            stated = self._read(old.url.lower(), data or read_bytes(old.url))
        except InputError as error:
            return old._replace(stamp=None, problem=str(error))
        return KeywordFile(old.url, None if stated.problem else stamp, *stated)

    def _read(self, name: str, data: bytes) -> Stated:
        if name.endswith(TEXT_SUFFIX):
            lines = decode_text(data, self.encoding).splitlines()
            return Stated(distinct(split_keywords(lines, self.separator or ";,")))
        return isolated(sidecar_keywords if name.endswith(XMP_SUFFIX) else embedded_keywords, data)


def with_keywords(entry: Entry, files: Iterable[KeywordFile], store: str | None = None) -> Entry:
    """`entry`, with what its files say. `store` knows best what was confirmed in it."""
    files = list(files)
    keywords = human_keywords([*entry.keywords, *(k for file in files for k in file.keywords)])
    marks = [mark.partition(LEVEL_MARK) for file in files for mark in file.confirmed]
    # Copied from a sidecar into the image, confirmed words lose their mark, and are still no list.
    if marks and names_in(keywords) <= names_in(keyword for _, _, keyword in marks):
        keywords = ()
    elsewhere = (keyword for where, _, keyword in marks if where != store)
    confirmed = distinct([*entry.confirmed, *elsewhere])
    return entry._replace(keywords=keywords, keyword_files=(), confirmed=confirmed)
