"""A folder of photos as a source of images and keywords.

The setting `keywords_from` says where the keywords are: in the metadata of the images and their XMP
sidecars, in text files, or in the names of the subfolders.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import ClassVar

from annotate_dask.io import files
from annotate_dask.keywords import distinct
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, Photo, stem
from annotate_dask.sources.base import Listing, ListingOptions, SourceOfFiles
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder_walk import find_photos

_IMAGE_TREE = re.compile(r"(.*)/(images|JPEGImages)/(.+)", re.IGNORECASE | re.DOTALL)


class FolderSource(SourceOfFiles):
    """A source whose images are all the photos in a folder and its subfolders.

    Keywords come from the metadata of the images and their XMP sidecars, from text files, or from
    the names of the subfolders, as the setting `keywords_from` chooses.
    """

    is_directory: ClassVar[bool] = True
    reads_keywords_from_images: ClassVar[bool] = True

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        return is_directory

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        folder, keywords_from = self.path, options.keywords_from
        photos, passed_over = find_photos(folder, exclusions)
        names_in = cache(_names_in)

        def labels(photo: Photo) -> Iterator[str]:
            for path in yolo_label_paths(posixpath.join(folder, photo.images[0])):
                parent, name = posixpath.split(path)
                # In a folder that may not be listed, a label file must not look deleted.
                if (names := names_in(parent)) is None or name in names:
                    yield path

        entries = Entries(photo_entry(folder, p, keywords_from, labels(p)) for p in photos)
        reads_metadata = "metadata" in keywords_from
        return Listing(self, entries, passed_over=passed_over, reads_metadata=reads_metadata)


def photo_entry(
    folder: str, photo: Photo, keywords_from: Collection[str], labels: Iterable[str]
) -> Entry:
    """Return the `Entry` that lists a photo, whose paths are relative to `folder`.

    `labels` are the paths of the photo's YOLO label files. They are used only if `keywords_from`
    has "txt".
    """
    prefix = posixpath.join(folder, "")
    urls = {name: files.to_url(prefix + name) for name in chain(*photo[:3])}
    image, holders = files.printable(photo.images[0]), list[str]()
    for kind in keywords_from:
        if kind == "metadata":
            holders += [urls[name] for name in photo.images + photo.sidecars]
        elif kind == "txt":
            holders += [*(urls[name] for name in photo.texts), *map(files.to_url, labels)]
    return Entry(
        image,
        urls[photo.images[0]],
        keywords=distinct(image.split("/")[:-1]) if "folders" in keywords_from else (),
        keyword_files=tuple(holders),
        sidecars=tuple([urls[name] for name in photo.sidecars_of(photo.images[0])]),
    )


def yolo_label_paths(image: str) -> Iterator[str]:
    """Yield where a YOLO dataset has an image's labels, if it keeps them in a tree of their own."""
    if match := _IMAGE_TREE.fullmatch(image.replace(os.sep, "/")):
        above, tree, below = match.groups()
        yield f"{above}/{'Labels' if tree == 'Images' else 'labels'}/{stem(below)}{TEXT_SUFFIX}"


def _names_in(folder: str) -> set[str] | None:
    """Return the names in a folder, or None if we are not allowed to list it."""
    try:
        listing = files.filesystem(folder).ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except PermissionError:
        return None
    return set(map(posixpath.basename, listing))
