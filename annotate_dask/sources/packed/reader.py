"""Reading many images out of packs, with a few requests for each pack and none for each image."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from annotate_dask.errors import UnreadableImage
from annotate_dask.io import limits
from annotate_dask.io.members import Member, member_at
from annotate_dask.sources.packed.pack import Pack
from annotate_dask.sources.packed.parquet import ParquetPack
from annotate_dask.sources.packed.tar import TarPack

#: How many bytes of images are held before they are asked for.
MOST_BYTES_AHEAD = 48 << 20

_planned: ContextVar[PackReader | None] = ContextVar("planned", default=None)


@contextmanager
def reading_together(urls: Iterable[str]) -> Iterator[None]:
    """Announce the images of any source that the block will read, in their order.

    Those in packs are then fetched many at a time, and each pack's stamp only once. For ordinary
    files this changes nothing. It holds for this thread alone.
    """
    before = _planned.get()
    _planned.set(PackReader(filter(None, map(member_at, urls))))
    try:
        yield
    finally:
        _planned.set(before)


def reader_for(member: Member) -> PackReader:
    """Return the reader to which an image has been announced, or else a new one."""
    reader = _planned.get()
    return reader if reader is not None and member in reader else PackReader([member])


class PackReader:
    """Fetches images from packs, given as `members` in the order of their use.

    When an image is asked for, those of its pack that come next are read in the same pass. A pack's
    stamp is asked for only once, so a reader is for one task, and not for keeping.
    """

    def __init__(self, members: Iterable[Member]) -> None:
        self._turns = {member: turn for turn, member in enumerate(dict.fromkeys(members))}
        self._members_of: dict[str, list[Member]] = defaultdict(list)
        self._place_in_pack: dict[Member, int] = {}
        for member in self._turns:
            self._place_in_pack[member] = len(self._members_of[member.pack])
            self._members_of[member.pack].append(member)
        self._packs: dict[str, Pack | UnreadableImage] = {}
        self._held: dict[Member, bytes] = {}

    def __contains__(self, member: Member) -> bool:
        return member in self._turns

    def stamp(self, member: Member) -> str:
        """Return the stamp of the image's pack."""
        return self._pack(member.pack).stamp

    def read(self, member: Member) -> bytes:
        """Return an image's bytes. Raises `UnreadableImage` if they cannot be had."""
        if member not in self._held:
            turn = self._turns[member]
            self._held = {m: d for m, d in self._held.items() if self._turns[m] > turn}
            self._fetch(member)
        if not self._held[member]:
            raise UnreadableImage("is empty")
        return self._held[member]

    def _fetch(self, first: Member) -> None:
        pack, wanted = self._pack(first.pack), [first]
        limits.PACKED_IMAGE.check(pack.size_of(first))
        room = MOST_BYTES_AHEAD - sum(map(len, self._held.values()))
        planned = self._members_of[first.pack]
        for at in range(self._place_in_pack[first] + 1, len(planned)):
            if (room := room - pack.size_of(planned[at])) < 0:
                break
            wanted.append(planned[at])
        wanted.sort(key=lambda member: member.start)
        # Damage further on must not count against this image.
        with suppress(UnreadableImage):
            self._held.update(zip(wanted, pack.read(wanted), strict=True))
        if first not in self._held:
            (self._held[first],) = pack.read([first])

    def _pack(self, url: str) -> Pack:
        if url not in self._packs:
            kind = TarPack if url.lower().endswith(TarPack.suffixes) else ParquetPack
            try:
                self._packs[url] = kind(url)
            except UnreadableImage as error:
                self._packs[url] = error
        if isinstance(pack := self._packs[url], UnreadableImage):
            raise pack
        return pack
