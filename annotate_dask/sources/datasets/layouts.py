"""Where a dataset in YOLO's or Pascal VOC's layout keeps an image's labels, and names its split."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from annotate_dask.io import files, limits
from annotate_dask.io.text import decode_text
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XML_SUFFIX, stem
from annotate_dask.sources.datasets.splits import TEST, TRAIN, VALIDATION, usual_split

_IMAGE_TREE = re.compile(r"(.*)/(images|JPEGImages)/(.*)", re.IGNORECASE | re.DOTALL)
_LABEL_TREES = {TEXT_SUFFIX: "labels", XML_SUFFIX: "annotations"}
#: The folders of a VOC dataset whose images are masks, and not photos.
_MASK_FOLDERS = frozenset({"segmentationclass", "segmentationobject", "segmentationclassaug"})
_YOLO_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
#: The folders below a dataset's root that may list its splits. The last one that does counts.
_SPLIT_FOLDERS = ("", "ImageSets", "ImageSets/Segmentation", "ImageSets/Main")


class _Place(NamedTuple):
    """Where a folder of images lies in a dataset.

    Attributes
    ----------
    root : the dataset's folder.
    below : the folder's path within the tree of images, which is empty or ends with a slash.
    trees : by the suffix of their files, the parallel trees of labels that the dataset has.
    """

    root: str
    below: str
    trees: dict[str, list[str]]


class DatasetLayouts:
    """Finds the label files and the splits of images, listing each folder only once.

    With `lists_folders` False, it asks for single files instead, since a folder may be very large.
    """

    def __init__(self, *, lists_folders: bool = True) -> None:
        self._lists_folders = lists_folders
        self._names_in, self._splits_in = cache(_names_in), cache(self._read_splits)
        self._place_of = cache(self._find_place)
        #: The paths of the lists of splits that have been read.
        self.split_lists: list[str] = []
        #: Tells whether a folder is the root of a dataset that Ultralytics' file describes.
        self.describes_yolo = cache(_describes_yolo)

    def label_files(self, image: str, suffix: str) -> Iterator[str]:
        """Yield the url of an image's YOLO or VOC file, if that is in a tree of its own."""
        folder, _, name = image.rpartition("/")
        if place := self._place_of(folder):
            paths = (f"{tree}/{place.below}{stem(name)}{suffix}" for tree in place.trees[suffix])
            yield from map(files.to_url, filter(self._has, paths))

    def is_mask(self, image: str) -> bool:
        """Return whether an image is one of a VOC dataset's label maps."""
        root, _, name = image.rpartition("/")[0].rpartition("/")
        return name.lower() in _MASK_FOLDERS and "JPEGImages" in (self._names_in(root) or ())

    def split_of(self, image: str, *, has_labels: bool) -> str | None:
        """Return an image's split, from the dataset's lists or else from the folders' names.

        A folder's name alone proves little: "train" may hold photos of trains. So it counts only
        in a dataset with a tree of labels, or if the image `has_labels` in a file beside it.
        """
        folder, _, name = image.rpartition("/")
        if not (place := self._place_of(folder)):
            return split_in_name(posixpath.basename(folder)) if has_labels else None
        if not (has_labels or any(place.trees.values())):
            return None
        listed = self._splits_in(place.root).get(place.below + stem(name))
        by_folder = place.below.partition("/")[0], posixpath.basename(place.root)
        return next(filter(None, (listed, *map(split_in_name, by_folder))), None)

    def _find_place(self, folder: str) -> _Place | None:
        if not (match := _IMAGE_TREE.fullmatch(f"{folder}/")):
            return None
        root, _, below = match.groups()
        names = self._names_in(root or "/")
        trees = {
            suffix: [
                f"{root}/{name}"
                for name in (kind, kind.title())
                # The root may lie above all that we are allowed to list.
                if (self._names_in(f"{root}/{name}") if names is None else name in names)
            ]
            for suffix, kind in _LABEL_TREES.items()
        }
        return _Place(root, below, trees)

    def _has(self, path: str) -> bool:
        if not self._lists_folders:
            return bool(files.filesystem(path).isfile(path))
        # In a folder that may not be listed, a label file must not look deleted.
        folder, name = posixpath.split(path)
        return (names := self._names_in(folder)) is None or name in names

    def _read_splits(self, root: str) -> dict[str, str]:
        """Return the split of each listed image, by its path in the tree of images, less suffix."""
        splits: dict[str, str] = {}
        for folder in (posixpath.join(root, name).rstrip("/") or "/" for name in _SPLIT_FOLDERS):
            names = self._names_in(folder) or ()
            lists = {name: split_in_name(name.removeprefix("autosplit_")) for name in names}
            # An image that is in several lists must not be trained on.
            for split in (TRAIN, VALIDATION, TEST):
                for name in sorted(name for name in lists if lists[name] == split):
                    if name.lower().endswith(TEXT_SUFFIX):
                        with files.naming(files.to_url(path := posixpath.join(folder, name))):
                            splits |= dict.fromkeys(listed_images(path), split)
                        self.split_lists.append(path)
        return splits


def listed_images(path: str) -> Iterator[str]:
    """Yield the images in a split's list, as paths within the tree of images, less their suffix."""
    data = files.read_bytes(files.to_url(path), limits.TABLE)
    lines = decode_text(data, has_setting=False).splitlines()
    for line in filter(None, map(str.strip, lines)):
        # Darknet and Ultralytics list paths. VOC lists names, and in a class's list a flag too.
        as_path = _IMAGE_TREE.fullmatch("/" + line.replace("\\", "/"))
        yield stem(as_path[3]) if as_path else re.sub(r"\s+(-?1|0)$", "", line)


def split_in_name(name: str) -> str | None:
    """Return the split that a name such as `valid`, `train2017` or `test.txt` stands for."""
    return usual_split(name.lower().removesuffix(TEXT_SUFFIX).rstrip("0123456789"))


def _describes_yolo(folder: str) -> bool:
    paths = (posixpath.join(folder, name) for name in _YOLO_DESCRIPTIONS)
    return any(map(files.is_there, map(files.to_url, paths)))


def _names_in(folder: str) -> set[str] | None:
    """Return the names in a folder, or None if we are not allowed to list it."""
    try:
        listing = files.filesystem(folder).ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except PermissionError:
        return None
    return set(map(posixpath.basename, listing))
