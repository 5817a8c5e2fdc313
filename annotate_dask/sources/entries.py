"""What every kind of source is read into."""

from __future__ import annotations

import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, compress, islice
from typing import NamedTuple, overload

import numpy as np
from numpy.typing import NDArray
from toolz import partition_all

from annotate_dask.io.files import to_path
from annotate_dask.metadata.details import Details
from annotate_dask.sources.exclusions import Exclusions

ENTRIES_PER_BLOCK = 256


class Entry(NamedTuple):
    """One image of a source. Only `image` may be relative: it is the path as the source gave it.

    `keyword_files` hold more of its keywords, until a scan reads them. `confirmed` words are
    present, but unlike `keywords` make no other word absent. `sidecars` are the XMP files that
    speak of the file at `url`, whether or not keywords are read from them.

    In a table with a column for each word, a row is `all_ticked` if it has a 0 or a 1 in each.
    Only the other rows list their `zeros`.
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


class _Block(NamedTuple):
    """Of the entries in `packed`, only those from `start` to `stop` count."""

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
    """A list of entries that is kept compressed."""

    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self._blocks = list(map(_Block.of, partition_all(ENTRIES_PER_BLOCK, entries)))

    @classmethod
    def concatenate(cls, parts: Iterable[Entries]) -> Entries:
        return cls._of_blocks(block for part in parts for block in part._blocks)

    @classmethod
    def _of_blocks(cls, blocks: Iterable[_Block]) -> Entries:
        entries = cls()
        entries._blocks = list(blocks)
        return entries

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        return sum(block.stop - block.start for block in self._blocks)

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
        blocks, before = [], 0
        for packed, start, stop in self._blocks:
            shift, before = start - before, before + stop - start
            if (first := max(rows.start + shift, start)) < (last := min(rows.stop + shift, stop)):
                blocks.append(_Block(packed, first, last))
        return self._of_blocks(blocks)


@dataclass(frozen=True)
class Source:
    """The images at `location`, and where the names of their masks' values are, if any.

    `passed_over` has the url of each subfolder that could not be listed, and the reason.
    `reads_metadata` says that keywords come from the photos themselves. `exclusions` has the files
    and folders that the user wants left out.
    """

    location: str
    entries: Entries
    classes: str | None = None
    passed_over: dict[str, str] = field(default_factory=dict)
    reads_metadata: bool = False
    exclusions: Exclusions = field(default_factory=Exclusions, compare=False)

    def is_passed_over(self, url: str) -> bool:
        """Whether a file may well be there still, although it has no entry."""
        return to_path(url).startswith(tuple(f"{to_path(folder)}/" for folder in self.passed_over))

    def has_keywords(self) -> NDArray[np.bool_]:
        """For each entry, as far as they have been read."""
        return np.fromiter((bool(one.keywords or one.confirmed) for one in self.entries), bool)

    def only(self, chosen: NDArray[np.bool_]) -> Source:
        return replace(self, entries=Entries(compress(self.entries, chosen)))

    @cached_property
    def has_unread_keywords(self) -> bool:
        return any(entry.keyword_files for entry in self.entries)
