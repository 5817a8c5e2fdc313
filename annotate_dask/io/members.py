"""The urls of images that are packed into a larger file, such as a tar archive or a Parquet file.

Such a file is a *pack*, and an image in it is a *member*. A member's url names the pack as if it
were a folder, and ends with the member's place, so that reading it needs no index::

    /data/train-000.tar/0042.jpg#bytes=1536+40213
    /data/train-000.parquet/0042.jpg#row=42
"""

from __future__ import annotations

import re
from typing import NamedTuple

from annotate_dask.io.files import to_path, to_url

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
PARQUET_SUFFIXES = (".parquet", ".pq")
PACK_SUFFIXES = (*TAR_SUFFIXES, *PARQUET_SUFFIXES)

_URL = re.compile(
    rf"(.*(?:{'|'.join(map(re.escape, PACK_SUFFIXES))}))/(.+)#(?:bytes|row)=(\d+)(?:\+(\d+))?",
    re.IGNORECASE | re.DOTALL,
)


class Member(NamedTuple):
    """Where an image is in the file at the url `pack`.

    In an archive, it has `size` bytes from the offset `start`. In a table, `start` is the number of
    its row, counted from 0, and `size` is None.
    """

    pack: str
    name: str
    start: int
    size: int | None = None

    @property
    def path(self) -> str:
        """The path that the image would have if its pack were a folder."""
        # A folder with a pack's suffix would be taken for the pack when the url is read.
        parts = (f"{p}_" if p.lower().endswith(PACK_SUFFIXES) else p for p in self.name.split("/"))
        return "/".join([to_path(self.pack), *parts])

    @property
    def url(self) -> str:
        place = f"row={self.start}" if self.size is None else f"bytes={self.start}+{self.size}"
        return to_url(f"{self.path}#{place}")


def member_at(url: str) -> Member | None:
    """Return the member that `url` names, or None if it names an ordinary file."""
    if not (url[-1:].isdigit() and (found := _URL.fullmatch(to_path(url)))):
        return None
    pack, name, start, size = found.groups()
    return Member(to_url(pack), name, int(start), None if size is None else int(size))


def file_holding(url: str) -> str:
    """Return the url of the file that holds an image: its pack, or else its own file."""
    return member.pack if (member := member_at(url)) else url
