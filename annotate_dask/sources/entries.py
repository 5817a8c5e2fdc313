"""The record of one listed image, and a compressed list of such records."""

from __future__ import annotations

import pickle
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import NamedTuple, overload

from toolz import partition_all

from annotate_dask.io.files import FileState
from annotate_dask.metadata.details import Details
from annotate_dask.sources.datasets.annotations import Annotation

ENTRIES_PER_BLOCK, FEWEST_PER_BLOCK = 256, 16


class Entry(NamedTuple):
    """One image of a source.

    Attributes
    ----------
    image : the image's name for people, which is its path as the source gave it.
    url : what `registry.read_image` fetches the image by.
    keywords : the keywords that are known so far.
    mask : the url of a file that labels each pixel.
    keyword_files : the urls of files that hold more keywords, until a scan has read them.
    confirmed : words that are present but, unlike `keywords`, make no other word absent.
    sidecars : the urls of the image's XMP files, whether or not keywords are read from them.
    takeout : the url of the JSON file in which Google Takeout describes the image.
    details : the date, camera, rating, title and caption.
    zeros : the words marked as absent, in a table with a column for each word.
    all_ticked : whether the image's row in such a table has a 0 or a 1 in each of those columns.
        Such a row does not list its `zeros`.
    captured : when the photo was taken, to the second, by the camera's clock.
    series : the name that the source gives to the image's series, as in a table's column `group`.
    split : the part of a dataset that the image is in, as `splits.split_named` spells it.
    annotations : the boxes, outlines and masks that the source gives, in its own coordinates.
    orientations : for a scanned image with annotations, the EXIF orientation that its file states,
        and the one in which it is shown, which may be a sidecar's.
    has_still : whether this is a video named like a photo beside it, as a Live Photo's clip is.
    listed : the url and the state of those of the image's files that a server's listing has shown.
    """

    image: str
    url: str
    keywords: tuple[str, ...] = ()
    mask: str | None = None
    keyword_files: tuple[str, ...] = ()
    confirmed: tuple[str, ...] = ()
    sidecars: tuple[str, ...] = ()
    details: Details = Details()
    zeros: tuple[str, ...] = ()
    all_ticked: bool = False
    captured: datetime | None = None
    series: str | None = None
    split: str | None = None
    annotations: tuple[Annotation, ...] = ()
    orientations: tuple[int, int] = (1, 1)
    takeout: str | None = None
    has_still: bool = False
    listed: tuple[tuple[str, FileState], ...] = ()


class _Block(NamedTuple):
    """A compressed run of entries, of which only those from `start` to `stop` count."""

    packed: bytes
    start: int
    stop: int

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> _Block:
        columns = list(zip(*entries, strict=True))
        return cls(zlib.compress(pickle.dumps(columns), 1), 0, len(entries))

    def unpack(self) -> Iterator[Entry]:
        rows = zip(*pickle.loads(zlib.decompress(self.packed)), strict=True)
        return map(Entry._make, islice(rows, self.start, self.stop))


class Entries(Sequence[Entry]):
    """A list of entries that is kept compressed, so that a million of them take little memory."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._blocks = list(map(_Block.of, partition_all(ENTRIES_PER_BLOCK, entries)))

    @classmethod
    def concatenate(cls, parts: Iterable[Entries]) -> Entries:
        """Join several lists of entries, without decompressing them unless they are tiny."""
        joined = cls._of_blocks(block for part in parts for block in part._blocks)
        return joined if len(joined) >= FEWEST_PER_BLOCK * len(joined._blocks) else cls(joined)

    @classmethod
    def _of_blocks(cls, blocks: Iterable[_Block]) -> Entries:
        entries = cls()
        entries._blocks = list(blocks)
        return entries

    def __len__(self) -> int:
        return self._edges[-1]

    @cached_property
    def _edges(self) -> list[int]:
        """The number of each block's first entry, and then the number of all entries."""
        return list(accumulate((block.stop - block.start for block in self._blocks), initial=0))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __iter__(self) -> Iterator[Entry]:
        return chain.from_iterable(block.unpack() for block in self._blocks)

    @overload
    def __getitem__(self, at: int) -> Entry: ...
    @overload
    def __getitem__(self, at: slice) -> Entries: ...
    def __getitem__(self, at: int | slice) -> Entry | Entries:
        rows = range(len(self))[at]
        if isinstance(rows, int):
            return next(iter(self[rows : rows + 1]))
        assert rows.step == 1
        blocks, edges = [], self._edges
        for n in range(bisect_right(edges, rows.start) - 1, bisect_left(edges, rows.stop)):
            (packed, start, stop), shift = self._blocks[n], self._blocks[n].start - edges[n]
            if (first := max(rows.start + shift, start)) < (last := min(rows.stop + shift, stop)):
                blocks.append(_Block(packed, first, last))
        return self._of_blocks(blocks)
