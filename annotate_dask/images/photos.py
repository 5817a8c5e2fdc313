"""Which files make one photo: an image, its camera RAW, and their sidecars."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from posixpath import splitext
from typing import NamedTuple

RAW_SUFFIXES = (
    *(".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".mrw", ".nef", ".nrw"),
    *(".orf", ".pef", ".raf", ".rw2", ".rwl", ".sr2", ".srw"),
)
#: What a camera saves beside a RAW file.
_CAMERA_SUFFIXES = (".jpg", ".jpeg", ".heic", ".heif", ".hif")
IMAGE_SUFFIXES = (
    *(".jpe", ".jfif", ".png", ".webp", ".tif", ".tiff", ".gif", ".bmp", ".avif"),
    *_CAMERA_SUFFIXES,
    *RAW_SUFFIXES,
)
XMP_SUFFIX, TEXT_SUFFIX = ".xmp", ".txt"


class Photo(NamedTuple):
    """The first of `images` is the one that is looked at, and any others are its RAW files.

    Unless it `owns_stem`, a sidecar named like ``photo.xmp`` would speak of another photo too.
    """

    images: tuple[str, ...]
    sidecars: tuple[str, ...]
    texts: tuple[str, ...]
    owns_stem: bool


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def has_raw_suffix(name: str) -> bool:
    return name.lower().endswith(RAW_SUFFIXES)


def stem(name: str) -> str:
    return splitext(name)[0]


def group_photos(names: Iterable[str]) -> Iterator[Photo]:
    """The photos among the files of one folder."""
    namesakes, beside = defaultdict(list), defaultdict(list)
    for name in sorted(names):
        if has_image_suffix(name):
            namesakes[stem(name)].append(name)
        elif name.lower().endswith((XMP_SUFFIX, TEXT_SUFFIX)):
            beside[_any_case(stem(name))].append(name)
    taken = {_any_case(name) for images in namesakes.values() for name in images}
    for shared, images in namesakes.items():
        groups = _pair(images)
        # Lightroom's photo.xmp belongs to the RAW file, and a.jpg.xmp to a.jpg, not to a.jpg.png.
        heirs = [group for group in groups if has_raw_suffix(group[-1])] or groups
        heirs = [] if _any_case(shared) in taken else heirs
        for group in groups:
            bases = [shared, *group] if group in heirs else group
            found = [name for base in bases for name in beside.get(_any_case(base), ())]
            sidecars = tuple(name for name in found if name.lower().endswith(XMP_SUFFIX))
            texts = tuple(name for name in found if name not in sidecars)
            yield Photo(tuple(group), sidecars, texts, heirs == [group])


def _pair(namesakes: list[str]) -> list[list[str]]:
    """The JPEG stands for its RAW, since it is quick to read and needs no extra package."""
    raws = [name for name in namesakes if has_raw_suffix(name)]
    groups = [[name] for name in namesakes if name not in raws]
    for group in groups:
        if group[0].lower().endswith(_CAMERA_SUFFIXES):
            group += raws
            return groups
    return [*groups, raws] if raws else groups


def _any_case(name: str) -> str:
    base, suffix = splitext(name)
    return base + suffix.lower()
