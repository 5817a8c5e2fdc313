"""The primary image of a HEIC or AVIF file, from the boxes of ISO/IEC 23008-12.

The decoders do not say where its data lies, whether a box turns it, or how AVIF codes its colours.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

from annotate_dask.images.containers import Parts
from annotate_dask.images.orientation import combined

FORMATS = ("AVIF", "HEIF")
#: The properties that decide the stored pixels. Others hold turns, titles or dates.
_PICTURE_PROPERTIES = frozenset({b"hvcC", b"av1C", b"ispe", b"clap", b"colr"})
#: Quarters anticlockwise, and mirrors, as EXIF orientations.
_TURNS = {b"irot": (1, 8, 3, 6), b"imir": (4, 2)}
_ALPHA_NAMES = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
_EMPTY = memoryview(b"")


class Heif:
    """A file's items. A film without a still image has none."""

    def __init__(self, data: bytes) -> None:
        self._file = memoryview(data)
        self._meta = dict(_boxes(dict(_boxes(self._file)).get(b"meta", _EMPTY)[4:]))
        self._primary = int.from_bytes(self._meta.get(b"pitm", _EMPTY)[4:])
        self._properties = _properties(self._meta.get(b"iprp", _EMPTY))
        self._references = list(_references(self._meta.get(b"iref", _EMPTY)))

    def turn(self) -> int | None:
        """What the rotation and mirror boxes amount to, if there are any."""
        turns = [
            _TURNS[name][box[0] % len(_TURNS[name])]
            for name, box in self._properties[self._primary]
            if name in _TURNS
        ]
        return reduce(combined, turns) if turns else None

    def sizes(self) -> Iterator[tuple[int, int]]:
        """The width and height that the image and each of its tiles state."""
        for item in self._with_tiles(self._primary):
            for name, box in self._properties[item]:
                if name == b"ispe":
                    yield int.from_bytes(box[4:8]), int.from_bytes(box[8:12])

    def colour_codes(self) -> tuple[int, int] | None:
        """H.273's numbers for the primaries and the curve. A grid's tiles may hold them."""
        for item in self._with_tiles(self._primary):
            for name, box in self._properties[item]:
                if name == b"colr" and box[:4] == b"nclx":
                    return int.from_bytes(box[4:6]), int.from_bytes(box[6:8])
        return None

    def metadata(self) -> dict[str, bytes]:
        """The EXIF and XMP as they are stored. The decoders rewrite the orientation in them."""
        kinds = dict(_kinds(self._meta.get(b"iinf", _EMPTY)))
        found: dict[str, bytes] = {}
        extents = self._extents()
        for item in self._referring(b"cdsc"):
            block = b"".join(extents.get(item, ()))
            if kinds.get(item) == b"Exif":
                found.setdefault("exif", block[4 + int.from_bytes(block[:4]) :])
            elif kinds.get(item) == b"mime":
                found.setdefault("xmp", block)
        return found

    def image_data(self) -> Iterator[memoryview]:
        """The coded picture and its transparency, wherever in the file an editor has put them."""
        if not self._primary:
            yield from (box for name, box in _boxes(self._file) if name == b"mdat")
            return
        extents = self._extents()
        for image in [self._primary, *filter(self._is_alpha, self._referring(b"auxl"))]:
            for item in self._with_tiles(image):
                yield from (b for name, b in self._properties[item] if name in _PICTURE_PROPERTIES)
                yield from extents.get(item, ())

    def _is_alpha(self, item: int) -> bool:
        names = (bytes(box[4:]) for name, box in self._properties[item] if name == b"auxC")
        return any(name.startswith(_ALPHA_NAMES) for name in names)

    def _referring(self, kind: bytes) -> list[int]:
        return [item for name, item, to in self._references if name == kind and self._primary in to]

    def _with_tiles(self, item: int) -> list[int]:
        """The item and all that it is derived from, each once."""
        sources = {origin: to for name, origin, to in self._references if name == b"dimg"}
        items = [item]
        for found in items:
            items += sources.pop(found, [])
        return list(dict.fromkeys(items))

    def _extents(self) -> dict[int, list[memoryview]]:
        if not self._primary:
            return {}
        fields = _Fields(self._meta[b"iloc"])
        offset_size, length_size = divmod(fields.take(1), 16)
        base_size, index_size = divmod(fields.take(1), 16)
        id_size = 4 if fields.version == 2 else 2
        extents = defaultdict(list)
        for _ in range(fields.take(id_size)):
            item = fields.take(id_size)
            is_in_meta = fields.version > 0 and fields.take(2) % 16 == 1
            source = self._meta[b"idat"] if is_in_meta else self._file
            fields.take(2)
            base = fields.take(base_size)
            for _ in range(fields.take(2)):
                fields.take(index_size if fields.version else 0)
                start, length = base + fields.take(offset_size), fields.take(length_size)
                extents[item].append(source[start : start + length if length else None])
        return extents


class _Fields:
    """The big-endian numbers of a box that starts with a version and flags."""

    def __init__(self, box: memoryview) -> None:
        self.rest = box
        self.version, self.flags = self.take(1), self.take(3)

    def take(self, size: int) -> int:
        if size > len(self.rest):
            raise ValueError("a box is cut short")
        number, self.rest = int.from_bytes(self.rest[:size]), self.rest[size:]
        return number


def _boxes(data: memoryview) -> Parts:
    while len(data) >= 8:
        size, header = int.from_bytes(data[:4]) or len(data), 8
        if size == 1:
            size, header = int.from_bytes(data[8:16]), 16
        if size < header:
            return
        yield bytes(data[4:8]), data[header:size]
        data = data[size:]


def _kinds(iinf: memoryview) -> Iterator[tuple[int, bytes]]:
    if not iinf:
        return
    for _, entry in _boxes(iinf[8 if iinf[0] else 6 :]):
        fields = _Fields(entry)
        yield fields.take(4 if fields.version == 3 else 2), bytes(fields.rest[2:6])


def _references(iref: memoryview) -> Iterator[tuple[bytes, int, list[int]]]:
    for name, box in _boxes(iref[4:]):
        size = 4 if iref[0] else 2
        to = [int.from_bytes(box[at : at + size]) for at in range(size + 2, len(box), size)]
        yield name, int.from_bytes(box[:size]), to


def _properties(iprp: memoryview) -> dict[int, list[tuple[bytes, memoryview]]]:
    """Each item's properties, in the order in which they apply."""
    listed = list(_boxes(dict(_boxes(iprp)).get(b"ipco", _EMPTY)))
    properties: dict[int, list[tuple[bytes, memoryview]]] = defaultdict(list)
    for fields in (_Fields(box) for name, box in _boxes(iprp) if name == b"ipma"):
        size, mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
        for _ in range(fields.take(4)):
            item = fields.take(4 if fields.version else 2)
            places = [fields.take(size) & mask for _ in range(fields.take(1))]
            properties[item] += [listed[place - 1] for place in places if place]
    return properties
