"""One file of a packed dataset, and reading parts of it with few requests."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import files
from annotate_dask.io.members import Member
from annotate_dask.io.seekable import SeekableReader
from annotate_dask.sources.base import ListingOptions


class Sample(NamedTuple):
    """An image in a pack, and what the pack says of it, like the cells of a table's row."""

    member: Member
    fields: dict[str, Any]


class Pack(ABC):
    """A file that holds many images. Making one asks for the file's `stamp`, and reads nothing.

    The methods raise `UnreadableImage` if the file is missing or damaged.

    Attributes
    ----------
    index : for a format without an index of its own, what `samples` has found out at some cost. It
        can be set from an earlier listing, as long as the stamp is the same.
    ignored : how many of the files within are of no use, by kind, once `samples` has listed them.
    """

    #: How the names of such files end.
    suffixes: ClassVar[tuple[str, ...]]
    #: What a message calls such a file.
    description: ClassVar[str]
    #: The errors by which the format's library says that a file is damaged.
    damage: ClassVar[tuple[type[Exception], ...]]

    def __init__(self, url: str) -> None:
        self.url, self.stamp = url, files.file_stamp(url)
        self.is_remote = files.is_remote(files.to_path(url))
        if not (size := self.stamp.partition(":")[0]).isdigit():
            raise UnreadableImage("its server does not say how large it is")
        self.size = int(size)
        self.index: bytes | None = None
        self.ignored = Counter[str]()

    @abstractmethod
    def samples(self, options: ListingOptions) -> list[Sample]:
        """List the images, in the order in which they are stored."""

    @abstractmethod
    def size_of(self, member: Member) -> int:
        """Return about how many bytes an image has."""

    @abstractmethod
    def read(self, members: Sequence[Member]) -> list[bytes]:
        """Read some images in one pass. The `members` are in the order in which they are stored."""

    @contextmanager
    def opened(self, read_ahead: int, stop: int | None = None) -> Iterator[Any]:
        """Provide the file up to the offset `stop`, fetching `read_ahead` bytes or more at once."""
        file = _Ranges(self.url, min(self.size, stop or self.size), read_ahead)
        try:
            yield file
        except self.damage as error:
            # Libraries report a server's failure as they do damage, but it is no fault of the file.
            if file.failure:
                raise file.failure from file.failure.__cause__
            reason = " ".join(str(error).split())
            raise UnreadableImage(f"not {self.description}, or a damaged one ({reason})") from error
        finally:
            file.close()


class _Ranges(SeekableReader):
    """A file that is read by ranges of bytes, on any file system, and that keeps the last range."""

    def __init__(self, url: str, size: int, read_ahead: int) -> None:
        super().__init__(size)
        self._url, self._read_ahead, self._start, self._held = url, read_ahead, 0, b""
        self.failure: Exception | None = None

    def read(self, size: int = -1) -> bytes:
        start = self._position
        stop = self._size if size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        if start < self._start or stop > self._start + len(self._held):
            self._fetch(start, min(max(stop, start + self._read_ahead), self._size))
        data = self._held[start - self._start : stop - self._start]
        self._position += len(data)
        return data

    def close(self) -> None:
        self._held = b""
        super().close()

    def _fetch(self, start: int, stop: int) -> None:
        try:
            with files.file_errors(self._url):
                path = files.to_path(self._url)
                self._held = bytes(files.filesystem(path).cat_file(path, start=start, end=stop))
        except Exception as error:
            self.failure = error
            raise
        # A plain web server ignores the range, and sends the whole file.
        self._start = 0 if len(self._held) > stop - start else start


def inner_name(name: str) -> str:
    """Return a name from within a pack as a relative path that cannot lead out of a folder."""
    parts = files.printable(name).replace("\\", "/").split("/")
    return "/".join(part for part in parts if part not in ("", ".", ".."))
