"""The keywords within a file: XMP, IPTC and Windows' EXIF field. Call these through `isolated`."""

from typing import NamedTuple

from bs4.dammit import UnicodeDammit
from PIL import ExifTags, Image, IptcImagePlugin

from annotate_dask.images import raw
from annotate_dask.images.headers import open_image
from annotate_dask.images.keywords import human_keywords, names_in, normalise
from annotate_dask.images.xmp import Packet
from annotate_dask.images.xmp_keywords import (
    FLAT,
    confirmations_in,
    keywords_in,
    take_ours_out,
)

_IPTC_KEYWORDS = (2, 25)
_IPTC_KEYWORD_BYTES = 64
_PACKET_START, _PACKET_END = b"<rdf:RDF", b"</rdf:RDF>"


class Stated(NamedTuple):
    """A file's keyword list, its marks of single confirmed words, and what could not be read."""

    keywords: tuple[str, ...] = ()
    confirmed: tuple[str, ...] = ()
    problem: str | None = None


def sidecar_keywords(data: bytes) -> Stated:
    return _stated(Packet(data))


def embedded_keywords(data: bytes) -> Stated:
    """Programs disagree on where keywords go, so those of all three places count."""
    if raw.is_raw(data):
        return _stated(Packet(_find_packet(data)))
    with open_image(data) as image:
        xmp = image.info.get("xmp") or b""
        if not xmp and image.format in ("PNG", "GIF"):  # Pillow stops looking at the pixels.
            xmp = _find_packet(data)
        iptc, windows = _iptc_keywords(image), _windows_keywords(image)
    try:
        packet = Packet((xmp.encode() if isinstance(xmp, str) else bytes(xmp)).rstrip(b"\0"))
    except ValueError as error:
        return Stated(human_keywords([*iptc, *windows]), problem=str(error))
    # What the older fields repeat from the XMP is judged there, our suggestions included.
    repeated = names_in(text for flat in packet[FLAT] for text in (flat, *_as_in_iptc(flat)))
    stated = _stated(packet)
    older = [keyword for keyword in (*iptc, *windows) if normalise(keyword) not in repeated]
    return stated._replace(keywords=human_keywords([*stated.keywords, *older]))


def _stated(packet: Packet) -> Stated:
    confirmed = confirmations_in(packet)
    take_ours_out(packet)
    return Stated(keywords_in(packet), confirmed)


def _find_packet(data: bytes) -> bytes:
    """XMP is made to be found by searching, in a file of any format."""
    end = data.find(_PACKET_END)
    start = data.rfind(_PACKET_START, 0, max(end, 0))
    return data[start : end + len(_PACKET_END)] if start >= 0 else b""


def _iptc_keywords(image: Image.Image) -> list[str]:
    found = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS)  # type: ignore[arg-type]
    items = filter(None, found if isinstance(found, list) else [found])
    texts = (UnicodeDammit(item, ["utf-8", "windows-1252"]).unicode_markup for item in items)
    return [text.strip("\0") for text in texts if text]


def _as_in_iptc(keyword: str) -> list[str]:
    """What is left of a keyword in IPTC, which cuts it short and may lack its letters."""
    return [
        keyword.encode(encoding, "replace")[:_IPTC_KEYWORD_BYTES].decode(encoding, "ignore")
        for encoding in ("utf-8", "windows-1252")
    ]


def _windows_keywords(image: Image.Image) -> list[str]:
    # PNG's override of this method decodes the pixels.
    value = Image.Image.getexif(image).get(ExifTags.Base.XPKeywords, b"")
    return bytes(value).decode("utf-16-le", "replace").strip("\0").split(";")
