"""What a SOURCE lists: a folder of images, one image, or a table."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.keywords import distinct
from annotate_dask.metadata.photo_groups import (
    TEXT_SUFFIX,
    XMP_SUFFIX,
    Photo,
    group_photos,
    has_image_suffix,
    stem,
    version_sidecar,
)
from annotate_dask.sources.entries import Entries, Entry, Source
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.folder_walk import find_photos
from annotate_dask.sources.tables.source import read_table_source

__all__ = ["Entry", "Source", "is_within_reach", "read_source", "source_location"]

_IMAGE_TREE = re.compile(r"(.*)/(images|JPEGImages)/(.+)", re.IGNORECASE | re.DOTALL)
_MOST_DELETED_VERSIONS = 8


def read_source(
    location: str,
    *,
    keywords_from: Collection[str] = ("metadata",),
    keyword_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_folder: str | None = None,
    exclude: Collection[str] | None = None,
) -> Source:
    """List the images at a path or URL, without opening any image, sidecar or mask.

    The options are those of `Settings`.
    """
    url = source_location(location)
    with files.naming(location):
        fs, path = files.filesystem(location), files.to_path(url)
        name = os.path.basename(path)
        folder = path.removesuffix(name)
        try:
            is_folder = fs.info(path)["type"] == "directory"
        except (FileNotFoundError, NotADirectoryError):
            raise InputError("no such file or folder") from None
        exclusions = Exclusions(path if is_folder else folder, exclude or ())
        if is_folder:
            source = _folder_source(url, path, keywords_from, exclusions)
        elif has_image_suffix(name):
            photo = _lone_photo(folder, name)
            labels = filter(fs.isfile, _label_paths(path))
            entry = _photo_entry(folder, photo, keywords_from, labels)
            source = Source(url, Entries([entry]), reads_metadata="metadata" in keywords_from)
        else:
            source = read_table_source(
                url,
                keyword_separator=keyword_separator,
                encoding=encoding,
                sheet=sheet,
                image_folder=image_folder,
            )
        if exclude:
            wanted = (e for e in source.entries if not exclusions.leave_out(files.to_path(e.url)))
            source = replace(source, entries=Entries(wanted), exclusions=exclusions)
        if not source.entries and exclusions.n_left_out:
            raise InputError("holds no images but those that the setting `exclude` leaves out")
        if not source.entries:
            unlisted = (
                f", unless in {files.printable(files.to_path(folder))}: {reason}"
                for folder, reason in source.passed_over.items()
            )
            raise InputError("holds no images" + next(unlisted, ""))
    return source


def source_location(location: str) -> str:
    """The name of a source that is the same from any working directory."""
    if not location:
        raise InputError("the source is blank: name a folder, an image or a table")
    with files.naming(location):
        return files.to_url(_canonical(files.to_path(location)))


def is_within_reach(location: str) -> bool:
    """An empty folder is taken for the mount point of a disk that is away."""
    try:
        with files.naming(location):
            fs, path = files.filesystem(location), files.to_path(location)
            if fs.info(path)["type"] != "directory":
                return True
            return any(posixpath.basename(name)[:1] != "." for name in fs.ls(path, detail=False))
    except InputError:
        return False


def _canonical(path: str) -> str:
    if files.is_remote(path):
        return path.rstrip("/")
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        return os.path.realpath(path)
    # A link to a table is not followed, since its paths are relative to where the user sees it.
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _folder_source(
    url: str, folder: str, keywords_from: Collection[str], exclusions: Exclusions
) -> Source:
    photos, passed_over = find_photos(folder, exclusions)
    names_in = cache(_names_in)

    def labels(photo: Photo) -> Iterator[str]:
        for path in _label_paths(posixpath.join(folder, photo.images[0])):
            parent, name = posixpath.split(path)
            # In a folder that may not be listed, a label file must not look deleted.
            if (names := names_in(parent)) is None or name in names:
                yield path

    entries = Entries(_photo_entry(folder, photo, keywords_from, labels(photo)) for photo in photos)
    return Source(url, entries, passed_over=passed_over, reads_metadata="metadata" in keywords_from)


def _label_paths(image: str) -> Iterator[str]:
    """Where a YOLO dataset has an image's labels, if it keeps them in a tree of their own."""
    if match := _IMAGE_TREE.fullmatch(image.replace(os.sep, "/")):
        above, tree, below = match.groups()
        yield f"{above}/{'Labels' if tree == 'Images' else 'labels'}/{stem(below)}{TEXT_SUFFIX}"


def _names_in(folder: str) -> set[str] | None:
    try:
        listing = files.filesystem(folder).ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    except PermissionError:
        return None
    return set(map(posixpath.basename, listing))


def _lone_photo(folder: str, name: str) -> Photo:
    """Its folder may be far too large to list."""

    def exists(other: str) -> bool:
        return bool(files.filesystem(folder).isfile(folder + other))

    suffixes = (XMP_SUFFIX, XMP_SUFFIX.upper(), TEXT_SUFFIX)
    possible = (base + suffix for base in (name, stem(name)) for suffix in suffixes)
    beside = list(filter(exists, possible))
    version = last = 0
    while (version := version + 1) <= last + _MOST_DELETED_VERSIONS + 1:
        if exists(sidecar := version_sidecar(name, version)) and not exists(stem(sidecar)):
            beside.append(sidecar)
            last = version
    return next(group_photos([name, *beside]))


def _photo_entry(
    folder: str, photo: Photo, keywords_from: Collection[str], labels: Iterable[str]
) -> Entry:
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
