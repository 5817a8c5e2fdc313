"""Reading a video's keywords, date, camera, title and caption.

They are presented as the EXIF block of a photo that states the same. So all the rules for photos,
such as which of a file and its sidecar wins, hold for videos without further code.
"""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from annotate_dask.images.formats import has_video_suffix
from annotate_dask.images.image_files import read_image_file
from annotate_dask.images.video import tags_and_length
from annotate_dask.io import files
from annotate_dask.io.isolation import isolated

_APPLE, _ANDROID = "com.apple.quicktime.", "com.android."
#: The names that FFmpeg gives the fields for keywords in QuickTime, Matroska, AVI and WMV.
_KEYWORDS = (f"{_APPLE}keywords", "keywords", "ikey", "wm/category")
_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)[T ](\d\d:\d\d:\d\d)(?:\.\d+)?(?:([-+]\d\d):?(\d\d))?")
#: A Live Photo's clip lasts about three seconds, unless it was made in a burst.
LONGEST_LIVE_CLIP = 6
_MOST_BOXES, _LARGEST_WINDOWS_BOX = 1000, 1 << 20


class VideoTags(NamedTuple):
    """A video's metadata as an `exif` block, and whether it is `like_a_live_clip` of a photo."""

    exif: bytes
    like_a_live_clip: bool


def video_tags(url: str) -> VideoTags:
    """Read the metadata of the video at `url`, or raise `UnreadableImage`."""
    with files.open_file(url) as file:
        return isolated(_read, file=file)


def metadata_bytes(url: str) -> bytes:
    """Return the bytes in which `embedded_metadata` finds the metadata of an image or a video."""
    return video_tags(url).exif if has_video_suffix(url) else read_image_file(url)


def _read(file: BinaryIO) -> VideoTags:
    tags, seconds = tags_and_length(file)

    def first(*names: str) -> str:
        return next(filter(None, map(tags.get, names)), "")

    listed = [tags.get(name, "").replace(",", ";") for name in _KEYWORDS]
    keywords = ";".join(filter(None, [*listed, *_windows_keywords(file)]))
    fields = {
        Tag.XMLPacket: first("xmp").encode(),
        Tag.Make: first(f"{_APPLE}make", f"{_ANDROID}manufacturer", "make"),
        Tag.Model: first(f"{_APPLE}model", f"{_ANDROID}model", "model"),
        Tag.XPKeywords: keywords.encode("utf-16-le"),
        Tag.XPTitle: first(f"{_APPLE}title", "title").encode("utf-16-le"),
        Tag.XPComment: first(f"{_APPLE}description", "description").encode("utf-16-le"),
    }
    # Editors reset `creation_time`, and it is in UTC, so it ranks only as a date of digitising.
    dates = {Tag.DateTimeDigitized: first("creation_time", "date")}
    if taken := _DATE.match(first(f"{_APPLE}creationdate", "date")):
        dates[Tag.DateTimeOriginal] = taken.expand(r"\1:\2:\3 \4")
        dates[Tag.OffsetTimeOriginal] = taken.expand(r"\5:\6") if taken[5] else ""
    exif = Image.Exif()
    exif.update({tag: value for tag, value in fields.items() if value})
    exif[ExifTags.IFD.Exif] = {tag: value for tag, value in dates.items() if value}
    is_short = seconds is not None and seconds <= LONGEST_LIVE_CLIP
    is_live = is_short or f"{_APPLE}content.identifier" in tags
    return VideoTags(exif.tobytes().removeprefix(b"Exif\0\0"), is_live)


def _windows_keywords(file: BinaryIO) -> Iterator[str]:
    """Yield the tags that Windows Explorer has given an MP4 file, which FFmpeg does not read."""
    box = _box(file, b"moov", b"udta", b"Xtra")
    # Each value has four bytes of its whole length, two of its type, and then its text.
    with suppress(struct.error):
        values = box.partition(b"WM/Category")[2]
        (count,), start = struct.unpack_from(">I", values), 4
        for _ in range(min(count, len(values))):
            (size,) = struct.unpack_from(">I", values, start)
            yield values[start + 6 : start + size].decode("utf-16-le", "replace").rstrip("\0")
            start += max(size, 6)


def _box(file: BinaryIO, *path: bytes) -> bytes:
    """Return the content of a box within other boxes of an MP4 file, or nothing if it has none."""
    start, end, names = 0, file.seek(0, os.SEEK_END), list(path)
    for _ in range(_MOST_BOXES):
        file.seek(start)
        header = file.read(16)
        size, skipped = int.from_bytes(header[:4]), 8
        if size == 1:
            size, skipped = int.from_bytes(header[8:]), 16
        if not skipped <= size <= end - start:
            break
        if header[4:8] != names[0]:
            start += size
            continue
        start, end, names = start + skipped, start + size, names[1:]
        if not names:
            file.seek(start)
            return file.read(min(end - start, _LARGEST_WINDOWS_BOX))
    return b""
