"""The boxes of a HEIC or AVIF file (ISO/IEC 23008-12): its primary image, and its metadata.

The decoders do not say where the image's data lies, whether a box rotates it, or how AVIF codes its
colours. They also rewrite the metadata, and libheif crashes on some that is damaged.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, reduce
from typing import NamedTuple

from annotate_dask.images.containers import iso_boxes
from annotate_dask.images.orientation import combined

FORMATS = ("AVIF", "HEIF")
#: The properties that decide the stored pixels. Others hold orientations, titles or dates.
_PICTURE_PROPERTIES = frozenset({b"hvcC", b"av1C", b"ispe", b"clap", b"colr"})
#: The EXIF orientation for each value of the rotation box and of the mirror box.
_ORIENTATIONS = {b"irot": (1, 8, 3, 6), b"imir": (4, 2)}
_ALPHA_NAMES = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
_EXIF, _MIME = b"Exif", b"mime"
_EMPTY = memoryview(b"")


class MetadataItem(NamedTuple):
    """A block of metadata in the file.

    Attributes
    ----------
    kind : ``Exif``, or ``mime`` for any other content.
    header : for ``mime``, the item's name, media type and compression, each ended by a zero.
    stored : the content as it is stored. EXIF starts at its TIFF header.
    is_linked : whether the file says that the item is about the primary image.
    """

    kind: bytes
    header: bytes
    stored: bytes
    is_linked: bool

    @property
    def is_exif(self) -> bool:
        return self.kind == _EXIF

    @property
    def is_xmp(self) -> bool:
        return b"application/rdf+xml" in self.header

    def content(self, limit: int) -> bytes:
        """Return the content, decompressed to at most `limit` bytes.

        What cannot be decompressed is returned as it is, so that its reader finds it damaged.
        """
        if b"\0deflate" in self.header or b"\0compress_zlib" in self.header:
            # Programs disagree on whether "deflate" has zlib's header.
            for window_bits in (zlib.MAX_WBITS, -zlib.MAX_WBITS):
                with suppress(zlib.error):
                    unpacked = zlib.decompressobj(window_bits).decompress(self.stored, limit)
                    return unpacked or self.stored
        return self.stored


class Heif:
    """The items of a HEIC or AVIF file. A film without a still image has none.

    Each box is parsed when it is first needed, so that damage to one does not hide the others.
    """

    def __init__(self, data: bytes) -> None:
        self._file = memoryview(data)
        self._meta = dict(iso_boxes(dict(iso_boxes(self._file)).get(b"meta", _EMPTY)[4:]))
        self._primary = int.from_bytes(self._meta.get(b"pitm", _EMPTY)[4:])
        self._references = list(_references(self._meta.get(b"iref", _EMPTY)))

    @cached_property
    def _properties(self) -> dict[int, list[tuple[bytes, memoryview]]]:
        return _properties(self._meta.get(b"iprp", _EMPTY))

    def orientation(self) -> int | None:
        """Return the EXIF orientation that the rotation and mirror boxes amount to, if any."""
        steps = [
            _ORIENTATIONS[name][box[0] % len(_ORIENTATIONS[name])]
            for name, box in self._properties[self._primary]
            if name in _ORIENTATIONS
        ]
        return reduce(combined, steps) if steps else None

    def sizes(self) -> Iterator[tuple[int, int]]:
        """Yield the width and height that the image and each of its tiles state."""
        for item in self._with_tiles(self._primary):
            for name, box in self._properties[item]:
                if name == b"ispe":
                    yield int.from_bytes(box[4:8]), int.from_bytes(box[8:12])

    def colour_codes(self) -> tuple[int, int] | None:
        """Return H.273's numbers for the primaries and the curve. A grid's tiles may hold them."""
        for item in self._with_tiles(self._primary):
            for name, box in self._properties[item]:
                if name == b"colr" and box[:4] == b"nclx":
                    return int.from_bytes(box[4:6]), int.from_bytes(box[6:8])
        return None

    def metadata_items(self) -> Iterator[MetadataItem]:
        """Yield the primary image's metadata, as far as the boxes are not damaged.

        That includes items that are linked to no image. A phone's depth and gain maps have XMP of
        their own, which is left out.
        """
        linked = set(self._referring(b"cdsc"))
        of_others = {item for name, item, _ in self._references if name == b"cdsc"} - linked
        with suppress(ValueError):
            wanted = {
                item: (kind, header)
                for item, kind, header in _item_types(self._meta.get(b"iinf", _EMPTY))
                if kind in (_EXIF, _MIME) and item not in of_others
            }
            for item, extents in self._locations():
                # Extents may overlap, and so add up to far more than the file.
                if item in wanted and sum(map(len, extents)) <= len(self._file):
                    (kind, header), stored = wanted.pop(item), b"".join(extents)
                    if kind == _EXIF:  # It starts with the length of what precedes the TIFF header.
                        stored = stored[4 + int.from_bytes(stored[:4]) :]
                    yield MetadataItem(kind, header, stored, item in linked)

    def image_data(self) -> Iterator[memoryview]:
        """Yield the coded picture and its transparency, wherever an editor has put them."""
        if not self._primary:
            yield from (box for name, box in iso_boxes(self._file) if name == b"mdat")
            return
        extents = dict(self._locations())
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
        """Return the item and all that it is derived from, each once."""
        sources = {origin: to for name, origin, to in self._references if name == b"dimg"}
        items = [item]
        for found in items:
            items += sources.pop(found, [])
        return list(dict.fromkeys(items))

    def _locations(self) -> Iterator[tuple[int, list[memoryview]]]:
        """Yield each item's number, and the pieces of the file that hold its content."""
        fields = _Fields(self._meta.get(b"iloc", _EMPTY))
        offset_size, length_size = divmod(fields.take(1), 16)
        base_size, index_size = divmod(fields.take(1), 16)
        id_size = 4 if fields.version == 2 else 2
        for _ in range(fields.take(id_size)):
            item = fields.take(id_size)
            is_in_meta = fields.version > 0 and fields.take(2) % 16 == 1
            holder = self._meta.get(b"idat", _EMPTY) if is_in_meta else self._file
            fields.take(2)  # The number of the file that holds the item.
            base, count, extents = fields.take(base_size), fields.take(2), []
            # An extent without a length runs to the end, so there can be only one.
            for _ in range(count if length_size else min(count, 1)):
                fields.take(index_size if fields.version else 0)
                start, length = base + fields.take(offset_size), fields.take(length_size)
                extents.append(holder[start : start + length if length else None])
            yield item, extents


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


def _item_types(iinf: memoryview) -> Iterator[tuple[int, bytes, bytes]]:
    """Yield each item's number, its type, and the rest of its description."""
    if not iinf:
        return
    for _, entry in iso_boxes(iinf[8 if iinf[0] else 6 :]):
        fields = _Fields(entry)
        item = fields.take(4 if fields.version == 3 else 2)
        yield item, bytes(fields.rest[2:6]), bytes(fields.rest[6:])


def _references(iref: memoryview) -> Iterator[tuple[bytes, int, list[int]]]:
    for name, box in iso_boxes(iref[4:]):
        size = 4 if iref[0] else 2
        to = [int.from_bytes(box[at : at + size]) for at in range(size + 2, len(box), size)]
        yield name, int.from_bytes(box[:size]), to


def _properties(iprp: memoryview) -> dict[int, list[tuple[bytes, memoryview]]]:
    """Return each item's properties, in the order in which they apply."""
    listed = list(iso_boxes(dict(iso_boxes(iprp)).get(b"ipco", _EMPTY)))
    properties: dict[int, list[tuple[bytes, memoryview]]] = defaultdict(list)
    for fields in (_Fields(box) for name, box in iso_boxes(iprp) if name == b"ipma"):
        size, mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
        for _ in range(fields.take(4)):
            item = fields.take(4 if fields.version else 2)
            places = [fields.take(size) & mask for _ in range(fields.take(1))]
            properties[item] += [listed[place - 1] for place in places if place]
    return properties
