"""Finding the metadata within an image file, without interpreting it or decoding any pixel."""

import re
import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import Literal, NamedTuple

from annotate_dask.images import jpeg_xl, raw
from annotate_dask.images.containers import jpeg_segments, png_chunks, webp_chunks
from annotate_dask.images.heif import Heif

#: The most that a compressed block is unpacked to. Photoshop's list of a document's ancestors can
#: take a packet past 100 MB.
MAX_TEXT_BYTES = 160 * 10**6

_Kind = Literal["xmp", "spare xmp", "iptc", "windows", "exif", "creation time"]
#: A file's metadata blocks, each with its kind. "Spare" XMP lies where programs do not keep it up
#: to date, and counts only if the file has no other XMP.
_Blocks = Iterator[tuple[_Kind, bytes]]

_EXIF_HEADER = b"Exif\0"
_XMP_HEADER = b"http://ns.adobe.com/xap/1.0/"
_EXTENSION_HEADER = b"http://ns.adobe.com/xmp/extension/\0"
_PHOTOSHOP_HEADER = b"Photoshop 3.0\0"
_APP1, _APP13 = b"\xe1", b"\xed"
_PNG_XMP, _PNG_CREATION_TIME = b"xml:com.adobe.xmp", b"creation time"
_PNG_PROFILE = re.compile(rb"raw profile type (xmp|iptc|8bim|exif|app1)")
_GIF_XMP, _GIF_XMP_END = b"\x21\xff\x0bXMP DataXMP", b"\x01\xff\xfe\xfd"

_XMP_TAG, _IPTC_TAG, _PHOTOSHOP_TAG, _WINDOWS_TAG = 700, 33723, 34377, 40094
#: The bytes in one value of each type that these tags are written with.
_TIFF_WIDTHS = {1: 1, 2: 1, 3: 2, 4: 4, 6: 1, 7: 1}
_RESOURCES: dict[bytes, _Kind] = {b"8BIM\x04\x04": "iptc", b"8BIM\x04\x24": "spare xmp"}
_IPTC_MARK, _IPTC_KEYWORDS, _IPTC_CHARACTER_SET = b"\x1c", (2, 25), (1, 90)
_IPTC_UTF8 = b"\x1b%G"


class Embedded(NamedTuple):
    """The blocks of metadata within one image file.

    Attributes
    ----------
    xmp : the XMP packets, with the main one first.
    iptc : IPTC's keywords, not yet decoded.
    iptc_is_utf8 : whether the IPTC block declares that its text is UTF-8.
    windows : the text of Windows' keyword field in EXIF, with semicolons between the keywords.
    iptc_others : the first value of each of IPTC's descriptive fields, by its dataset number.
    exif : the EXIF block, which is laid out as a TIFF file.
    creation_time : a PNG file's text of that name.
    """

    xmp: tuple[bytes, ...] = ()
    iptc: tuple[bytes, ...] = ()
    iptc_is_utf8: bool = False
    windows: str = ""
    iptc_others: Mapping[int, bytes] = MappingProxyType({})
    exif: bytes = b""
    creation_time: str = ""


def embedded_metadata(data: bytes) -> Embedded:
    """Return the metadata blocks in the content of an image file, of any format that we read.

    A damaged block gives what is left of it, and does not hide the other blocks.
    """
    found, n_unpacked = defaultdict(list), 0
    for kind, block in _blocks(data):
        if block.strip(b"\0 \r\n"):
            found[kind].append(block)
        if kind == "xmp" and (n_unpacked := n_unpacked + len(block)) >= MAX_TEXT_BYTES:
            break  # Its reader refuses it already.
    packets = map(_unpadded, found["xmp"] or found["spare xmp"][:1])
    datasets = [dataset for block in found["iptc"] for dataset in _iptc_datasets(block)]
    windows = next(iter(found["windows"]), b"")
    return Embedded(
        tuple(dict.fromkeys(packets)),
        tuple(dict.fromkeys(value for name, value in datasets if name == _IPTC_KEYWORDS)),
        any(name == _IPTC_CHARACTER_SET and _IPTC_UTF8 in value for name, value in datasets),
        windows[: len(windows) & ~1].decode("utf-16-le", "replace").partition("\0")[0],
        {number: value for (record, number), value in reversed(datasets) if record == 2},
        next(iter(found["exif"]), b""),
        next(iter(found["creation time"]), b"").decode(errors="replace"),
    )


def _blocks(data: bytes) -> _Blocks:
    if raw.is_raw(data):
        yield from _in_raw(data)
    elif data.startswith(b"\xff\xd8"):
        yield from _in_jpeg(data)
    elif data.startswith(b"\x89PNG"):
        yield from _in_png(data)
    elif data.startswith((b"II", b"MM")):
        yield from _in_tiff(data, "xmp")
    elif data.startswith(b"RIFF"):
        yield from _in_webp(data)
    elif data.startswith(b"GIF"):
        yield "xmp", data.partition(_GIF_XMP)[2].partition(_GIF_XMP_END)[0]
    elif data.startswith(b"ftyp", 4):
        yield from _in_heif(data)
    elif jpeg_xl.is_jpeg_xl(data):
        for name, content in jpeg_xl.metadata_boxes(data):
            if name == b"Exif":
                yield from _in_exif(content)
            else:
                yield "xmp", content


def _in_jpeg(data: bytes) -> _Blocks:
    """Yield a JPEG file's metadata blocks.

    A segment holds only 64 kB, so Photoshop's resources and long XMP are joined from several.
    """
    packets, resources = [], []
    extensions: dict[bytes, dict[bytes, bytes]] = defaultdict(dict)
    for marker, segment in jpeg_segments(data):
        content = bytes(segment[2:]) if marker in (_APP1, _APP13) else b""
        if content.startswith(_XMP_HEADER):
            packets.append(content[len(_XMP_HEADER) + 1 :])
        elif content.startswith(_EXTENSION_HEADER):
            part = content.removeprefix(_EXTENSION_HEADER)
            digest, offset, text = part[:32], part[36:40], part[40:]
            extensions[digest][offset] = text
        elif content.startswith(_PHOTOSHOP_HEADER):
            resources.append(content.removeprefix(_PHOTOSHOP_HEADER))
        elif content.startswith(_EXIF_HEADER):
            yield from _in_exif(content)
    yield from (("xmp", packet) for packet in packets)
    for digest, parts in extensions.items():
        # A program that knows no extensions may leave one behind.
        if any(digest in packet for packet in packets):
            yield "xmp", b"".join(parts[offset] for offset in sorted(parts))
    yield from _in_resources(b"".join(resources))


def _in_png(data: bytes) -> _Blocks:
    texts: dict[bytes, tuple[bytes, bytes]] = {}
    for name, chunk in png_chunks(data):
        if name in (b"eXIf", b"exIf"):
            yield from _in_exif(bytes(chunk))
        elif name in (b"tEXt", b"zTXt", b"iTXt"):
            key, _, content = bytes(chunk).partition(b"\0")
            texts.setdefault(key.lower(), (name, content))
    if _PNG_CREATION_TIME in texts:
        yield "creation time", _png_text(*texts[_PNG_CREATION_TIME])[:100]
    if _PNG_XMP in texts:
        yield "xmp", _png_text(*texts[_PNG_XMP])
    for key in filter(_PNG_PROFILE.fullmatch, texts):
        profile = _from_hex(_png_text(*texts[key]))
        if key.endswith(b"xmp") or profile.startswith(_XMP_HEADER):
            yield "xmp", profile.removeprefix(_XMP_HEADER + b"\0")
        elif key.endswith((b"exif", b"app1")):
            yield from _in_exif(profile)
        elif profile.startswith(_IPTC_MARK):
            yield "iptc", profile
        else:
            yield from _in_resources(profile.removeprefix(_PHOTOSHOP_HEADER))


def _png_text(chunk_name: bytes, content: bytes) -> bytes:
    if chunk_name == b"tEXt":
        return content
    if chunk_name == b"zTXt":
        return _unpacked(content[1:])
    text = content[2:].split(b"\0", 2)[-1]  # after a flag, a method, a language and a second key
    return text if content.startswith(b"\0") else _unpacked(text)


def _unpacked(packed: bytes) -> bytes:
    """Decompress zlib data. Damaged data is returned as it is, so that its reader reports it."""
    with suppress(zlib.error):
        return zlib.decompressobj().decompress(packed, MAX_TEXT_BYTES) or packed
    return packed


def _from_hex(text: bytes) -> bytes:
    """Decode a PNG profile as ImageMagick writes it: a name, a length, and lines of hex digits."""
    with suppress(ValueError):
        _, _, sized = text.removeprefix(b"\n").partition(b"\n")
        _, digits = sized.rstrip(b"\0").split(maxsplit=1)
        return bytes.fromhex(digits.decode())
    return text


def _in_webp(data: bytes) -> _Blocks:
    for name, chunk in webp_chunks(data):
        if name.startswith(b"XMP"):
            yield "xmp", bytes(chunk).removeprefix(_XMP_HEADER + b"\0")
        elif name == b"EXIF":
            yield from _in_exif(bytes(chunk))


def _in_heif(data: bytes) -> _Blocks:
    for item in Heif(data).metadata_items():
        if item.is_exif:
            yield from _in_exif(item.stored)
        elif item.is_xmp:
            yield "xmp", item.content(MAX_TEXT_BYTES)


def _in_raw(data: bytes) -> _Blocks:
    """Yield a camera RAW file's metadata blocks.

    Most RAW formats are TIFF but for their signature, and the others have a TIFF or JPEG file
    within.
    """
    if data.startswith(b"FUJIFILM"):
        start, size = int.from_bytes(data[84:88]), int.from_bytes(data[88:92])
        yield from _in_jpeg(data[start : start + size])
    elif box := re.match(rb"(?s)(\0MRM.{0,4096}?\0TTW.{4}|.{4}ftypcrx .{0,4096}?CMT1)", data):
        yield from _in_tiff(data[box.end() :], "xmp")
    else:
        yield from _in_tiff(data, "xmp")
    yield "spare xmp", _search_for_packet(data)


def _in_exif(exif: bytes) -> _Blocks:
    return _in_tiff(exif[6:] if exif.startswith(_EXIF_HEADER) else exif, "spare xmp")


def _in_tiff(data: bytes, xmp_kind: _Kind) -> _Blocks:
    tags = dict(_tiff_tags(data))
    yield "exif", data
    yield xmp_kind, tags.get(_XMP_TAG, b"")
    yield "windows", tags.get(_WINDOWS_TAG, b"")
    yield "iptc", tags.get(_IPTC_TAG, b"")
    # ImageMagick cuts the IPTC tag short, and leaves the copy in here whole.
    yield from _in_resources(tags.get(_PHOTOSHOP_TAG, b""))


def _tiff_tags(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number and raw bytes of each metadata tag on a TIFF file's first page.

    Pillow is not used, because it would convert the bytes to numbers according to the tag's type.
    """
    order = "<" if data.startswith(b"II") else ">"
    is_big = data[2:4] in (b"+\0", b"\0+")
    counter, pointer = (struct.Struct(order + code) for code in ("QQ" if is_big else "HI"))
    entry = struct.Struct(order + ("HHQ8s" if is_big else "HHI4s"))
    unread = {_XMP_TAG, _IPTC_TAG, _PHOTOSHOP_TAG, _WINDOWS_TAG}
    with suppress(struct.error, OverflowError):
        (start,) = pointer.unpack_from(data, pointer.size)
        (entries,) = counter.unpack_from(data, start)
        for index in range(min(entries, 1 << 16)):
            tag, kind, n, value = entry.unpack_from(data, start + counter.size + index * entry.size)
            if tag in unread:
                unread.remove(tag)
                size, (offset,) = n * _TIFF_WIDTHS.get(kind, 0), pointer.unpack(value)
                yield tag, value[:size] if size <= len(value) else data[offset : offset + size]


def _in_resources(data: bytes) -> _Blocks:
    """Yield the IPTC and XMP blocks among Photoshop's image resources.

    Each resource has a type, a name and a content, and the last two are padded to an even length.
    """
    start = 0
    while start + 12 <= len(data):
        sized = start + 8 + (data[start + 6] & ~1)
        size = int.from_bytes(data[sized : sized + 4])
        end = sized + 4 + size
        if kind := _RESOURCES.get(data[start : start + 6]):
            yield kind, data[sized + 4 : end]
        start = end if data.startswith(b"8BIM", end) else end + size % 2


def _iptc_datasets(data: bytes) -> Iterator[tuple[tuple[int, int], bytes]]:
    """Yield each field of an IPTC block as ``((record, dataset), value)``."""
    end = 0
    while 0 <= (start := data.find(_IPTC_MARK, end)) <= len(data) - 5:
        record, dataset, size = struct.unpack_from(">xBBH", data, start)
        start += 5
        if size & 0x8000:  # The size is in that many more bytes.
            more = size & 0x7FFF
            size, start = int.from_bytes(data[start : start + more]), start + more
        if (end := start + size) <= len(data):
            yield (record, dataset), data[start:end]


def _search_for_packet(data: bytes) -> bytes:
    """Find an XMP packet by scanning the bytes, which the standard allows for any file format."""
    for element in (b"x:xmpmeta", b"rdf:RDF"):
        closing = b"</%s>" % element
        end = data.find(closing)
        if (start := data.rfind(b"<" + element, 0, max(end, 0))) >= 0:
            return data[start : end + len(closing)]
    return b""


def _unpadded(packet: bytes) -> bytes:
    """Strip the zeros after a packet, except in UTF-16 or -32, where they are part of a letter."""
    return packet if b"\0" in packet[:4] else packet.rstrip(b"\0")
