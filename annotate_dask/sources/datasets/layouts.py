"""Where a dataset in YOLO's or Pascal VOC's layout keeps an image's labels, and names its split."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache

from annotate_dask.io import files
from annotate_dask.io.text import decode_text
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XML_SUFFIX, stem
from annotate_dask.sources.datasets.splits import TEST, TRAIN, VALIDATION, usual_split

_IMAGE_TREE = re.compile(r"(.*)/(images|JPEGImages)/(.+)", re.IGNORECASE | re.DOTALL)
#: The folders of a VOC dataset whose images are masks, and not photos.
_MASK_FOLDERS = frozenset({"segmentationclass", "segmentationobject", "segmentationclassaug"})
_YOLO_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
#: The folders below a dataset's root that may list its splits. The last one that does counts.
_SPLIT_FOLDERS = ("", "ImageSets", "ImageSets/Segmentation", "ImageSets/Main")


class DatasetLayouts:
    """Finds the label files and the splits of images, listing each folder only once.

    With `lists_folders` False, it asks for single files instead, since a folder may be very large.
    """

    def __init__(self, *, lists_folders: bool = True) -> None:
        self._lists_folders, self._is_yolo = lists_folders, dict[str, bool]()
        self._names_in, self._splits_in = cache(_names_in), cache(self._read_splits)

    def yolo_labels(self, image: str) -> Iterator[str]:
        """Yield the path of an image's YOLO labels, if they are in a tree of their own."""
        return self._in_parallel_tree(image, "labels", TEXT_SUFFIX)

    def voc_labels(self, image: str) -> Iterator[str]:
        """Yield the path of an image's VOC annotation, if it is in a tree of its own."""
        return self._in_parallel_tree(image, "annotations", XML_SUFFIX)

    def describes_yolo(self, folder: str) -> bool:
        """Return whether a folder is the root of a dataset that Ultralytics' file describes."""
        if folder not in self._is_yolo:
            paths = (posixpath.join(folder, name) for name in _YOLO_DESCRIPTIONS)
            self._is_yolo[folder] = any(files.is_there(files.to_url(path)) for path in paths)
        return self._is_yolo[folder]

    def is_mask(self, image: str) -> bool:
        """Return whether an image is one of a VOC dataset's label maps."""
        root, name = posixpath.split(posixpath.dirname(image))
        return name.lower() in _MASK_FOLDERS and "JPEGImages" in (self._names_in(root) or ())

    def split_of(self, image: str, *, has_labels: bool) -> str | None:
        """Return an image's split, from the dataset's lists or else from the folders' names.

        A folder's name alone proves little: "train" may hold photos of trains. So it counts only
        next to a folder `images`, or if the image `has_labels` in a dataset's format.
        """
        if not (match := _IMAGE_TREE.fullmatch(image)):
            return split_in_name(image.split("/")[-2]) if has_labels else None
        root, _, below = match.groups()
        if not (has_labels or any(self._trees(root, kind) for kind in ("labels", "annotations"))):
            return None
        listed = self._splits_in(root)
        by_folder = (below.partition("/")[0] if "/" in below else "", posixpath.basename(root))
        found = (listed.get(stem(below)), *map(split_in_name, by_folder))
        return next(filter(None, found), None)

    def _in_parallel_tree(self, image: str, kind: str, suffix: str) -> Iterator[str]:
        if match := _IMAGE_TREE.fullmatch(image):
            root, _, below = match.groups()
            for tree in self._trees(root, kind):
                if self._has(path := f"{root}/{tree}/{stem(below)}{suffix}"):
                    yield path

    def _trees(self, root: str, kind: str) -> list[str]:
        names = self._names_in(root or "/")
        return [name for name in (kind, kind.title()) if names is None or name in names]

    def _has(self, path: str) -> bool:
        if not self._lists_folders:
            return bool(files.filesystem(path).isfile(path))
        # In a folder that may not be listed, a label file must not look deleted.
        folder, name = posixpath.split(path)
        return (names := self._names_in(folder)) is None or name in names

    def _read_splits(self, root: str) -> dict[str, str]:
        """Return the split of each listed image, by its path in the tree of images, less suffix."""
        splits = {}
        for folder in (posixpath.join(root, name).rstrip("/") or "/" for name in _SPLIT_FOLDERS):
            names = self._names_in(folder) or ()
            lists = {name: split_in_name(name.removeprefix("autosplit_")) for name in names}
            # An image that is in several lists must not be trained on.
            for split in (TRAIN, VALIDATION, TEST):
                for name in sorted(name for name in lists if lists[name] == split):
                    if name.endswith(TEXT_SUFFIX):
                        with files.naming(files.to_url(path := posixpath.join(folder, name))):
                            splits |= dict.fromkeys(listed_images(path), split)
        return splits


def listed_images(path: str) -> Iterator[str]:
    """Yield the images in a split's list, as paths within the tree of images, less their suffix."""
    lines = decode_text(files.read_bytes(files.to_url(path)), has_setting=False).splitlines()
    for line in filter(None, map(str.strip, lines)):
        # Darknet and Ultralytics list paths. VOC lists names, and in a class's list a flag too.
        as_path = _IMAGE_TREE.fullmatch("/" + line.replace("\\", "/"))
        yield stem(as_path[3]) if as_path else re.sub(r"\s+(-?1|0)$", "", line)


def split_in_name(name: str) -> str | None:
    """Return the split that a name such as `valid`, `train2017` or `test.txt` stands for."""
    return usual_split(name.removesuffix(TEXT_SUFFIX).rstrip("0123456789"))


def _names_in(folder: str) -> set[str] | None:
    """Return the names in a folder, or None if we are not allowed to list it."""
    try:
        listing = files.filesystem(folder).ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except PermissionError:
        return None
    return set(map(posixpath.basename, listing))
