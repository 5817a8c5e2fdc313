"""Reading a file's date, camera, rating, title, caption and orientation from XMP, EXIF and IPTC.

To read another field, add it to `details.Details` and to `details_in`. Keywords have their own
modules, `keyword_fields` and `iptc_keywords`.
"""

import warnings
from bisect import bisect_right
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from annotate_dask.images.orientation import ORIENTATIONS
from annotate_dask.metadata.dates import is_same_time, time_taken
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.embedded import Embedded
from annotate_dask.metadata.provenance import COPIED_DATE
from annotate_dask.metadata.undeclared_text import decode_undeclared
from annotate_dask.metadata.xmp import Field, Packet

_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MicrosoftPhoto_1": "http://ns.microsoft.com/photo/1.0",  # Windows has written both.
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}
_IPTC_TITLE, _IPTC_DATE, _IPTC_HEADLINE, _IPTC_CAPTION = 5, 55, 105, 120
#: Windows stores 1 to 5 stars as 1, 25, 50, 75 and 99 percent. These are the least for each.
_LEAST_PERCENT = (1, 13, 38, 63, 88)
_WINDOWS_TAGS = (Tag.XPTitle, Tag.XPComment)
ORIENTATION = Field("tiff", _NAMESPACES["tiff"], "Orientation", "text")


class StatedDetails(NamedTuple):
    """The details and the EXIF orientation that one image or sidecar states.

    The date in `details` may be one of digitising, or one that an export copied here. `taken_at` is
    only ever the file's own time of taking, and has the time of day too. `rough_date` is the
    day by the GPS or by a PNG's creation time, and `changed_on` the day of the last edit.
    """

    details: Details
    taken_at: str | None
    exif_orientation: int | None
    rough_date: str | None
    changed_on: str | None


def details_in(
    packet: Packet, embedded: Embedded | None = None, encoding: str | None = None
) -> StatedDetails:
    """Read the details in a sidecar's packet, or in an image's packet and `embedded` metadata."""
    tags, datasets = (_exif_tags(embedded.exif), embedded.iptc_others) if embedded else ({}, {})

    def xmp(name: str) -> str:
        """Return a field's text. A title or caption in several languages is joined into one."""
        prefix, _, own = name.partition(":")
        return " / ".join(dict.fromkeys(packet[Field(prefix, _NAMESPACES[prefix], own)]))

    def exif(tag: int) -> str:
        value = tags.get(tag, "")
        if tag in _WINDOWS_TAGS and isinstance(value, bytes | tuple):
            return bytes(byte & 0xFF for byte in value).decode("utf-16-le", "ignore")
        # Pillow reads text as Latin-1.
        data = value if isinstance(value, bytes) else str(value).encode("latin-1", "replace")
        return decode_undeclared(data, encoding, "replace")

    def iptc(dataset: int) -> str:
        return decode_undeclared(datasets.get(dataset, b""), encoding, "replace")

    in_xmp = xmp("exif:DateTimeOriginal")
    is_repeated = embedded is None and is_same_time(in_xmp, "".join(packet[COPIED_DATE]))
    in_exif, fraction, zone = (
        exif(tag).strip("\0 ")
        for tag in (Tag.DateTimeOriginal, Tag.SubsecTimeOriginal, Tag.OffsetTimeOriginal)
    )
    in_exif += (f".{fraction}" if fraction.isdigit() else "") + zone
    dates = ["" if is_repeated else in_xmp, xmp("photoshop:DateCreated"), in_exif, iptc(_IPTC_DATE)]
    details = Details.parse(
        taken=(*dates, in_xmp, xmp("xmp:CreateDate"), exif(Tag.DateTimeDigitized)),
        camera=(
            camera_name(xmp("tiff:Make"), xmp("tiff:Model")),
            camera_name(exif(Tag.Make), exif(Tag.Model)),
        ),
        rating=(
            xmp("xmp:Rating"),
            exif(Tag.Rating),
            _stars(xmp("MicrosoftPhoto:Rating") or xmp("MicrosoftPhoto_1:Rating")),
            _stars(exif(Tag.RatingPercent)),
        ),
        title=(
            xmp("dc:title"),
            iptc(_IPTC_TITLE),
            exif(Tag.XPTitle),
            xmp("photoshop:Headline"),
            iptc(_IPTC_HEADLINE),
        ),
        caption=(
            xmp("dc:description"),
            iptc(_IPTC_CAPTION),
            exif(Tag.XPComment),
            exif(Tag.ImageDescription),
        ),
    )
    stated = tags.get(Tag.Orientation)
    orientation = next((known for known in ORIENTATIONS if known == stated), None)
    created = _from_rfc_1123(embedded.creation_time) if embedded else ""
    rough = Details.parse(
        taken=(xmp("exif:GPSTimeStamp"), exif(ExifTags.GPS.GPSDateStamp), created)
    )
    # A sidecar's date of modification is that of the sidecar itself.
    changed = Details.parse(taken=(exif(Tag.DateTime), xmp("xmp:ModifyDate")) if embedded else ())
    return StatedDetails(details, time_taken(dates), orientation, rough.taken, changed.taken)


def camera_name(make: str, model: str) -> str:
    """Join a camera's make and model, unless the model's name starts with the make already."""
    brand = "".join(make.lower().split()[:1]).strip("\0")
    return model if model.lower().startswith(brand) and model else f"{make} {model}"


def _stars(percent: str) -> str:
    """Convert Windows' rating in percent to stars. Any other text gives an empty one."""
    is_valid = percent.isdecimal() and len(percent) <= 3 and int(percent) <= 100
    return str(bisect_right(_LEAST_PERCENT, int(percent))) if is_valid else ""


def _from_rfc_1123(text: str) -> str:
    """Rewrite a date as PNG recommends it, ``Sun, 14 Mar 2021 10:15:00``. Other text stays."""
    with suppress(ValueError, OverflowError):
        return str(parsedate_to_datetime(text))
    return text


def _exif_tags(tiff: bytes) -> dict[int, Any]:
    """Return the EXIF tags by number, passing over any that are damaged."""
    tags: dict[int, Any] = {}
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        # Some RAW files differ from TIFF in their signature alone.
        is_standard = tiff[2:4] in (b"*\0", b"\0*", b"+\0", b"\0+")
        exif = Image.Exif()
        exif.load(tiff if is_standard or not tiff else b"II*\0" + tiff[4:])
        tags |= exif
        tags |= exif.get_ifd(ExifTags.IFD.Exif)
        gps_date = ExifTags.GPS.GPSDateStamp
        tags[gps_date] = exif.get_ifd(ExifTags.IFD.GPSInfo).get(gps_date, "")
    return tags
