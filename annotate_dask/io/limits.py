"""How large each kind of input may be. The page docs/reference/limits.md lists these for users.

A size is checked before the file is read, and a count before the items are worked on.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from annotate_dask.errors import TooLarge

_MB = 10**6
#: Work that needs less memory than this is started without looking at how much there is.
_LITTLE_MEMORY = 200 * _MB
_one_large_file = threading.RLock()


class Limit(NamedTuple):
    """The `most` of something that one input may have, and `what` that is, as in "levels"."""

    most: int
    what: str

    @property
    def refusal(self) -> str:
        """The reason that is given for an input over the limit."""
        return f"over the limit of {self.most:,} {self.what}"

    def check(self, count: int) -> None:
        """Raise `TooLarge` if `count` is over the limit."""
        if count > self.most:
            raise TooLarge(self.refusal)


class SizeLimit(NamedTuple):
    """The `most` bytes of a `kind` of file, and how many `times` its size it takes in memory."""

    most: int
    kind: str
    times: int = 1

    @property
    def refusal(self) -> str:
        """The reason that is given for a file over the limit."""
        return f"over the limit of {self.most // _MB:,} MB for {self.kind}"

    def check(self, size: int) -> None:
        """Raise `TooLarge` if a file of `size` bytes is over the limit, or too large for memory."""
        if size > self.most:
            raise TooLarge(self.refusal)
        require_memory(self.times * size)


#: A scan holds an image twice, in its own process and in the decoder's, which also needs room.
UNKNOWN_IMAGE = SizeLimit(128 * _MB, "a file in no known image format", 3)
COMPRESSED_IMAGE = SizeLimit(512 * _MB, "an image that is not TIFF, PNG or BMP", 3)
IMAGE = SizeLimit(8000 * _MB, "an image", 3)
PACKED_IMAGE = SizeLimit(512 * _MB, "an image in a packed dataset", 3)
#: Lightroom keeps masks of many megabytes in XMP.
XMP = SizeLimit(32 * _MB, "a sidecar or a photo's XMP")
LABEL_FILE = SizeLimit(16 * _MB, "a photo's text or label file")
CLASS_LIST = SizeLimit(2 * _MB, "a list of classes")
LIST = SizeLimit(32 * _MB, "a file of words or settings")
TABLE = SizeLimit(2000 * _MB, "a table or an annotation file", 12)
#: The memory that each row of a table takes while it is read, however short it is.
ROW_BYTES = 1000
ANSWERS = SizeLimit(2000 * _MB, "saved answers", 12)
#: Most of a large Parquet file is in columns that are not read, such as embeddings.
PARQUET_FILE = SizeLimit(8000 * _MB, "a Parquet table", 2)

PIXELS = Limit(500, "megapixels")
XML_PARTS = Limit(500_000, "XML tags and attributes")
#: lxml takes quadratic time for one element's attributes. Lightroom writes a few hundred.
XML_ATTRIBUTES = Limit(2000, "attributes in one XML tag")
KEYWORDS = Limit(5000, "keywords for one photo")
KEYWORD_LENGTH = Limit(5000, "characters in a keyword")
SHAPES = Limit(50_000, "boxes, outlines or lines of labels for one photo")
FOLDER_DEPTH = Limit(200, "levels of subfolders")

_LASTING_REFUSALS = frozenset(
    limit.refusal
    for limit in (
        *(UNKNOWN_IMAGE, COMPRESSED_IMAGE, IMAGE, PACKED_IMAGE, XMP, LABEL_FILE),
        *(PIXELS, XML_PARTS, XML_ATTRIBUTES, KEYWORDS, KEYWORD_LENGTH, SHAPES),
    )
)


def is_lasting(problem: str | None) -> bool:
    """Tell whether a photo's file has broken a limit, and need not be read until it changes."""
    return problem in _LASTING_REFUSALS


def check_keywords(keywords: Collection[str] | Collection[bytes]) -> None:
    """Raise `TooLarge` if these are too many keywords for one photo, or one is too long."""
    KEYWORDS.check(len(keywords))
    KEYWORD_LENGTH.check(max(map(len, keywords), default=0))


def check_xml(data: bytes) -> None:
    """Raise `TooLarge` if a document has too many parts, each of which takes time and memory."""
    XML_PARTS.check(data.count(b"<") + data.count(b"="))


def require_memory(n_bytes: int) -> None:
    """Raise `TooLarge` if this process may not use so much memory, as under a container's cap."""
    if n_bytes > _LITTLE_MEMORY and n_bytes > (limit := _memory_limit()):
        raise TooLarge(
            f"too large for the memory: it needs about {n_bytes / 1e9:.1f} GB, "
            f"and {limit / 1e9:.1f} GB may be used here"
        )


def taking_turns(*, is_large: bool) -> AbstractContextManager[object]:
    """Return a context in which only one thread at a time works on a large file."""
    return _one_large_file if is_large else nullcontext()


def _memory_limit() -> int:
    """Return the least of the machine's memory, a container's cap and the caps of `ulimit`."""
    caps = [psutil.virtual_memory().total]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            caps.append(int(Path("/sys/fs/cgroup", name).read_text(encoding="ascii")))
    if sys.platform != "win32":
        import resource

        kinds = resource.RLIMIT_AS, resource.RLIMIT_DATA, resource.RLIMIT_RSS
        caps += [resource.getrlimit(kind)[0] for kind in kinds]
    return int(min(cap for cap in caps if cap > 0))
