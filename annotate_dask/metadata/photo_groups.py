"""Grouping files into photos by their names: an image, its camera RAW, and their sidecars.

A video counts as a photo of its own.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from posixpath import splitext
from typing import NamedTuple

from toolz import groupby, unique

from annotate_dask.images.formats import (
    CAMERA_SUFFIXES,
    has_image_suffix,
    has_media_suffix,
    has_raw_suffix,
)

XMP_SUFFIX, TEXT_SUFFIX, XML_SUFFIX = ".xmp", ".txt", ".xml"
#: The number of a darktable duplicate, as in ``a_01.jpg``. Four digits would be the camera's count
#: of its photos.
_VERSION = re.compile(r"_(0[1-9]|[1-9]\d\d?)(?=\.\w+$)")
#: What a Pixel phone adds to the name of one file of a pair.
_PIXEL_MARKS = re.compile(
    r"(?<=PXL_\d{8}_\d{9})(\.[A-Z][A-Z\d_-]*)+"  # PXL_20200101_100000000.NIGHT.RAW-01.COVER
    r"|\.RAW-\d\d(\.[A-Z_]+)*|\.MP$"  # the same, after the first part was renamed
    r"|\bMV(?=IMG_\d{8}_\d{6})",  # MVIMG_20190101_100000
    re.IGNORECASE,
)
#: The extensions of a Live Photo's clip, and what a download from iCloud may add to its name.
_LIVE_SUFFIXES, _LIVE_MARK = (".mov", ".mp4"), "_HEVC"


class Photo(NamedTuple):
    """The paths of the files that make one photo.

    Attributes
    ----------
    images : first the image that is decoded, then any RAW files of the same shot.
    sidecars, texts : the XMP files, and the text or XML files, beside those images.
    owns_stem : whether a sidecar named like ``photo.xmp`` would apply to this photo alone.
    takeout : the JSON file in which Google Takeout describes the photo, if a folder walk found one.
    has_still : whether this is a video named like a camera's image, as a Live Photo's clip is.
    """

    images: tuple[str, ...]
    sidecars: tuple[str, ...]
    texts: tuple[str, ...]
    owns_stem: bool
    takeout: str | None = None
    has_still: bool = False

    def sidecars_of(self, image: str) -> tuple[str, ...]:
        """Return an image's sidecars: ``a.jpg.xmp``, darktable's ``a_01.jpg.xmp``, ``a.xmp``."""
        if not self.sidecars:
            return ()
        long = [name for name in self.sidecars if _any_case(stem(name)) == _any_case(image)]
        versions = [name for name in self.sidecars if _versioned_image(name) == _any_case(image)]
        short = [name for name in self.sidecars if _any_case(stem(name)) == _any_case(stem(image))]
        # Lightroom's a.xmp is the RAW file's, and says nothing of the JPEG's keywords.
        owner = [other for other in self.images if stem(other) == stem(image)][-1]
        return tuple(dict.fromkeys([*long, *versions, *(short if image == owner else ())]))


def stem(name: str) -> str:
    """Return a name or path without its last extension."""
    return _split(name)[0]


def version_sidecar(image: str, version: int) -> str:
    """Return the name of the sidecar in which darktable keeps a duplicate of `image`."""
    base, suffix = splitext(image)
    return f"{base}_{version:02}{suffix}{XMP_SUFFIX}"


def group_photos(names: Iterable[str]) -> Iterator[Photo]:
    """Group the names of one folder's files into photos, and leave out all other files."""
    names = sorted(names)
    images = [name for name in names if has_media_suffix(name)]
    taken = set(map(_any_case, images))
    namesakes, beside = groupby(stem, images), defaultdict(list)
    for name in names:
        if name.lower().endswith((XMP_SUFFIX, TEXT_SUFFIX, XML_SUFFIX)):
            base = _any_case(stem(name))
            is_orphan = base not in taken and stem(name) not in namesakes
            beside[_versioned_image(name) if is_orphan else base].append(name)

    def owners_of(shared: str) -> list[str]:
        """Return the images to which the sidecar ``{shared}.xmp`` belongs by their stem.

        Lightroom's photo.xmp is the RAW file's, and a.jpg.xmp is a.jpg's, not a.jpg.png's. It is a
        video's only if no image has that stem.
        """
        if _any_case(shared) in taken:
            return []
        stills = list(filter(has_image_suffix, namesakes[shared]))
        return list(filter(has_raw_suffix, stills)) or stills or namesakes[shared]

    def has_still(name: str) -> bool:
        if not name.lower().endswith(_LIVE_SUFFIXES):
            return False
        others = namesakes.get(stem(name).removesuffix(_LIVE_MARK), ())
        return any(other.lower().endswith(CAMERA_SUFFIXES) for other in others)

    for group in _pairs(namesakes):
        if not beside and namesakes[shared := stem(group[0])] == group:
            owns_stem = "." not in shared or _any_case(shared) not in taken
            yield Photo(tuple(group), (), (), owns_stem, has_still=has_still(group[0]))
            continue
        stems = {shared: set(owners_of(shared)) for shared in map(stem, group)}
        bases = [shared for shared, owners in stems.items() if not owners.isdisjoint(group)]
        found = [name for base in unique(map(_any_case, bases + group)) for name in beside[base]]
        sidecars = tuple(name for name in found if name.lower().endswith(XMP_SUFFIX))
        texts = tuple(name for name in found if name not in sidecars)
        owns_stem = all(owners and owners <= set(group) for owners in stems.values())
        yield Photo(tuple(group), sidecars, texts, owns_stem, has_still=has_still(group[0]))


def _pairs(namesakes: dict[str, list[str]]) -> Iterator[list[str]]:
    """Yield the image files of each photo, given the images' names by their stem."""
    for stems in groupby(_shot, namesakes).values():
        if len(stems) == len(namesakes[stems[0]]) == 1:
            yield namesakes[stems[0]]
            continue
        groups = [group for shared in stems for group in _pair(namesakes[shared])]
        # Of several JPEG files, the phone shows the one that it calls the cover.
        lone = [g for g in groups if len(g) == 1 and g[0].lower().endswith(CAMERA_SUFFIXES)]
        raws = [group for group in groups if has_raw_suffix(group[0])]
        if lone and raws:
            min(lone, key=lambda group: ("COVER" not in group[0], len(group[0]))).extend(raws[0])
            groups.remove(raws[0])
        yield from groups


def _pair(namesakes: list[str]) -> list[list[str]]:
    """Group images of one stem into photos, joining any RAW files to the camera's JPEG or HEIC.

    The JPEG comes first and is the one decoded, since it is quick to read and needs no extra
    package.
    """
    raws = [name for name in namesakes if has_raw_suffix(name)]
    groups = [[name] for name in namesakes if name not in raws]
    for group in groups:
        if group[0].lower().endswith(CAMERA_SUFFIXES):
            group += raws
            return groups
    return [*groups, raws] if raws else groups


def _shot(shared: str) -> str:
    """Return the part of a stem that all the files from one press of the shutter share."""
    return _PIXEL_MARKS.sub("", shared).lower()


def _versioned_image(name: str) -> str:
    """Return the name of a sidecar's image, without the number of a darktable duplicate."""
    image = _any_case(stem(name))
    return _VERSION.sub("", image) if name.lower().endswith(XMP_SUFFIX) else image


def _any_case(name: str) -> str:
    """Return a name with its extension in lower case."""
    base, suffix = _split(name)
    return base + suffix.lower()


#: `splitext`, cached because grouping asks for each name's parts several times.
_split = lru_cache(1 << 14)(splitext)
