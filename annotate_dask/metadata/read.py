"""Reading the keywords and other metadata that one image or sidecar states.

Call these functions through `isolated`, because a damaged file can crash a parser.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from annotate_dask.errors import UnreadableImage
from annotate_dask.images import jpeg_xl, raw
from annotate_dask.images.heif import Heif
from annotate_dask.io import limits
from annotate_dask.keywords import human_keywords, last_name, names_in, normalise
from annotate_dask.metadata import provenance
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.embedded import Embedded, embedded_metadata
from annotate_dask.metadata.iptc_keywords import iptc_and_windows_keywords
from annotate_dask.metadata.keyword_fields import (
    DIGIKAM,
    FLAT,
    LIGHTROOM,
    is_suggestion,
    nested_as_written,
    nested_keywords,
    split_joined,
)
from annotate_dask.metadata.read_details import ORIENTATION, details_in
from annotate_dask.metadata.xmp import Field, Packet
from annotate_dask.migrations.sidecars import upgrade_packet

_DATE = Field("xmp", "http://ns.adobe.com/xap/1.0/", "MetadataDate", "text")
_EXTENSION_NOTE = "http://ns.adobe.com/xmp/note/"
_ANCESTORS, _MOST_ANCESTOR_BYTES = b"photoshop:DocumentAncestors", 4 << 20


@dataclass(frozen=True)
class TextOptions:
    """The user's settings for reading the text in a photo's files.

    Attributes
    ----------
    separator : what joins several keywords within one text.
    encoding : the encoding of text that does not declare its own.
    """

    separator: str | None = None
    encoding: str | None = None


class Metadata(NamedTuple):
    """What one image or sidecar states. `reconcile.ImageFiles` combines those of a photo.

    "Names" are normalised, as by `keywords.last_name`. A "copy" is a person's keyword that an
    export repeated here. The catalogue stores these fields by name.

    Attributes
    ----------
    keywords : the keywords that people have given, including copies.
    confirmed : the words that were confirmed in review, as ``store|keyword``.
    problem : why some of the file could not be read.
    tags : the names in digiKam's list, the only field that Immich edits. None without that list.
    only_flat : the names of the keywords that the hierarchical fields lack, if those have any.
    suggested : the names of the suggestions that the file holds now.
    offered : the names of the suggestions that the last export wrote, according to its records.
    declined : the names of exported keywords that someone has deleted.
    copies : the keywords that are here only through an export. None unless an export has written
        the file and no other program has changed it since.
    only_copied : the names that occur only in items that the records list as copies.
    inherited : the names with which a sidecar started, if an export created it.
    in_image : the image's keywords at the last export, or None if the file has no records.
    store : the id of the store that made the last export.
    started_from : the kind of file from which an export created this sidecar, if one did.
    has_inherited : whether such a sidecar got more than keywords from an image that had XMP.
    is_bare : whether the file has no XMP or keywords but an export's, as after it was stripped.
    dated : when the metadata was changed according to the XMP, in seconds since 1970.
    modified : when the file was changed according to the file system, in seconds since 1970.
    xmp_orientation : the orientation in the XMP, 1 to 8.
    orientation : for an image, the orientation with which it is shown without a sidecar. For a
        sidecar that an export created, that of its image at the last export.
    taken_at : the time taken, in XMP's format, unless an export only copied it here.
    rough_date : the day according to the GPS, a PNG's creation time or Google Takeout.
    changed_on : the day on which an image was last edited, according to its metadata.
    digest : a hash of the XMP without what exports added, or "" if nothing else is there.
    details : the fields of `Details`, as a tuple.
    like_a_live_clip : whether a video is as short as a Live Photo's clip, or is marked as one.
    """

    keywords: tuple[str, ...] = ()
    confirmed: tuple[str, ...] = ()
    problem: str | None = None
    tags: tuple[str, ...] | None = None
    only_flat: tuple[str, ...] = ()
    suggested: tuple[str, ...] = ()
    offered: tuple[str, ...] = ()
    declined: tuple[str, ...] = ()
    copies: tuple[str, ...] | None = None
    only_copied: tuple[str, ...] = ()
    inherited: tuple[str, ...] = ()
    in_image: tuple[str, ...] | None = None
    store: str | None = None
    started_from: provenance.Holder | None = None
    has_inherited: bool = False
    is_bare: bool = True
    dated: float | None = None
    modified: float | None = None
    xmp_orientation: int | None = None
    orientation: int | None = None
    taken_at: str | None = None
    rough_date: str | None = None
    changed_on: str | None = None
    digest: str = ""
    details: tuple[Any, ...] = Details()
    like_a_live_clip: bool = False


def sidecar_metadata(data: bytes, separator: str | None = None) -> Metadata:
    """Read an XMP sidecar. Raises `UnreadableImage` if it is damaged."""
    packet = Packet(data)
    metadata, stated = _metadata(packet, "sidecar", separator), details_in(packet)
    return metadata._replace(
        details=stated.details,
        taken_at=stated.taken_at,
        rough_date=stated.rough_date,
        orientation=_orientation(packet[provenance.IMAGE_ORIENTATION]),
    )


def image_metadata(
    data: bytes, separator: str | None = None, encoding: str | None = None
) -> Metadata:
    """Read the metadata within an image file. Any damage is reported as its `problem`.

    Programs disagree on where keywords go, so those of XMP, IPTC and EXIF all count.
    """
    embedded, problem, older = embedded_metadata(data), None, []
    try:
        packet = image_packet(embedded)
    except UnreadableImage as error:
        packet, problem = Packet(), str(error)
    try:
        older = iptc_and_windows_keywords(
            embedded, known_flat_keywords(packet), separator, encoding
        )
    except UnreadableImage as error:
        problem = str(error)
    try:
        metadata = _metadata(packet, "image", separator, older)._replace(problem=problem)
    except UnreadableImage as error:
        metadata = Metadata(human_keywords(older), problem=str(error))
    stated = details_in(packet, embedded, encoding)
    orientation = _header_orientation(data) or stated.exif_orientation or metadata.xmp_orientation
    return metadata._replace(
        details=stated.details,
        taken_at=stated.taken_at,
        rough_date=stated.rough_date,
        changed_on=stated.changed_on,
        orientation=orientation,
    )


def image_packet(embedded: Embedded) -> Packet:
    """Return an image's XMP as one packet. A JPEG file stores a long packet in parts."""
    packet, parts = Packet(), list(map(_without_ancestors, embedded.xmp))
    limits.XMP.check(sum(map(len, parts)))
    limits.check_xml(b"".join(parts))
    for part in reversed(parts):
        packet.update(Packet(part))
    packet.drop_namespace(_EXTENSION_NOTE)
    return packet


def _without_ancestors(xmp: bytes) -> bytes:
    """Cut a very long list of a Photoshop document's ancestors, which would break our limits."""
    start, end = xmp.find(b"<%s>" % _ANCESTORS), xmp.rfind(b"</%s>" % _ANCESTORS)
    is_long = start >= 0 and end - start > _MOST_ANCESTOR_BYTES
    return xmp[:start] + b"<%s>" % _ANCESTORS + xmp[end:] if is_long else xmp


def known_flat_keywords(packet: Packet) -> set[str]:
    """Return the flat keywords whose repeats in IPTC and Windows' field are to be ignored.

    They include the names of our suggestions, even deleted ones. They exclude our copies of a
    person's keywords, whose originals may be in those older fields.
    """
    # A person may have deleted a word that we had copied, and left its suggestion.
    others = names_in(k for k in nested_keywords(packet) if not is_suggestion(k))
    echoes = names_in(provenance.suggestions_in(packet)) - others
    copies = [text for text in packet[provenance.COPIED[FLAT]] if normalise(text) not in echoes]
    flat = [text for text in packet[FLAT] if text not in copies] + packet[provenance.ADDED[FLAT]]
    return {*flat, *(part for text in flat for part in split_joined(text))}


def keywords_in(
    packet: Packet, separator: str | None = None, older: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return a person's keywords in a packet from which `take_ours_out` has removed ours.

    `older` are further keywords to include, from an image's IPTC and Windows' field.
    """
    texts = [*nested_keywords(packet), *packet[FLAT]]
    keywords = dict.fromkeys(part for text in texts for part in split_joined(text, separator))
    limits.check_keywords(keywords)
    return human_keywords([*keywords, *older])


def _metadata(
    packet: Packet, holder: provenance.Holder, separator: str | None, older: Sequence[str] = ()
) -> Metadata:
    """Work out from a packet's keywords and records which are a person's and which are ours."""
    has_records = provenance.has_records(packet)
    upgrade_packet(packet, holder)
    fragments = provenance.fragments_in(packet)
    theirs = packet.copy()
    provenance.take_ours_out(theirs)
    keywords, tags = keywords_in(theirs, separator, older), nested_keywords(theirs, [DIGIKAM])
    copies, started_from = None, provenance.started_from(packet) if holder == "sidecar" else None
    without_copies, own = theirs, keywords
    if has_records:
        without_copies = packet.copy()
        provenance.take_ours_out(without_copies, copies=True)
        own = keywords_in(without_copies, separator, older)
    only_copied = names_in(keywords) - names_in([*own, *nested_as_written(without_copies)])
    if provenance.is_untouched(packet, holder):
        theirs, own = without_copies, () if started_from else own
        copies = tuple(keyword for keyword in keywords if keyword not in own)
        # A person's flat keyword is dropped as a repeat if a copy has a parent of that name, so it
        # is put back.
        keywords = (*keywords, *(keyword for keyword in own if keyword not in keywords))
    nested = set(nested_keywords(theirs, [LIGHTROOM, DIGIKAM]))
    listed = names_in(nested - set(packet[provenance.COPIED[LIGHTROOM]]))
    digest = provenance.digest(theirs)
    return Metadata(
        tuple(keyword for keyword in keywords if normalise(keyword) not in fragments),
        provenance.confirmations_in(packet),
        tags=tuple(sorted(names_in(tags))) if DIGIKAM in packet else None,
        only_flat=_last_names(k for k in keywords if listed and last_name(k) not in listed),
        suggested=_last_names(provenance.suggestions_in(packet)),
        offered=_last_names(filter(is_suggestion, packet[provenance.ADDED[LIGHTROOM]])),
        declined=tuple(sorted(provenance.declined_in(packet))),
        copies=copies,
        only_copied=tuple(sorted(only_copied)),
        inherited=tuple(sorted(set(packet[provenance.INHERITED]))),
        in_image=tuple(packet[provenance.IN_IMAGE]) if has_records else None,
        store=next(iter(packet[provenance.STORE]), None),
        started_from=started_from,
        has_inherited=bool(started_from and digest) and "image:" not in packet[provenance.CREATED],
        is_bare=not (digest or own or (has_records and copies is None)),
        dated=_date(packet),
        xmp_orientation=_orientation(packet[ORIENTATION]),
        digest=digest,
    )


def _orientation(texts: Sequence[str]) -> int | None:
    return int(texts[0]) if texts and texts[0] in set("12345678") else None


def _header_orientation(data: bytes) -> int | None:
    """Return the orientation in a HEIC, AVIF or JPEG XL header, which overrides EXIF."""
    # Damage to the header is reported later, when the picture is read.
    with suppress(Exception):
        if data.startswith(b"ftyp", 4) and not raw.is_raw(data):
            return Heif(data).orientation()
        if jpeg_xl.is_jpeg_xl(data):
            return jpeg_xl.read_header(data).orientation
    return None


def _last_names(keywords: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(last_name, keywords))))


def _date(packet: Packet) -> float | None:
    for text in packet[_DATE]:
        with suppress(ValueError):
            date = datetime.fromisoformat(text)
            return date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return None
