"""The ids that version 0.1.0 gave to pictures, which that version's stores still use."""

from __future__ import annotations

from typing import TYPE_CHECKING

from PIL import Image

from annotate_dask.images import heif
from annotate_dask.images.containers import png_chunks
from annotate_dask.images.headers import decoders_orientation, exif_orientation
from annotate_dask.images.orientation import combined

if TYPE_CHECKING:
    from annotate_dask.images.identity import Identity


def former_identities(image: Image.Image, data: bytes, todays: list[Identity]) -> list[Identity]:
    """List what version 0.1.0 may have hashed to make an image file's id, likeliest first.

    `todays` lists what may be hashed by today's rules. Version 0.1.0 ignored a named colour space,
    and identified HEIC, AVIF and GIF files by all their bytes. It identified an animated PNG by its
    first frame alone, as version 0.2.0 did too.
    """
    profile = image.info.get("icc_profile") or b""
    if image.format not in (*heif.FORMATS, "GIF"):
        later = image.format == "PNG" and sum(name == b"fdAT" for name, _ in png_chunks(data))
        stills = [one._replace(parts=one.parts[:-later]) for one in todays if later]
        return [
            one._replace(header=(*one.header[:2], profile)) for one in stills or todays
        ] + stills
    reported = exif_orientation(image)
    seen = combined(decoders_orientation(image, data), reported)
    header = image.size, reported, profile
    return [todays[0]._replace(header=header, parts=[data], orientation=seen)]
