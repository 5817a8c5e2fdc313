"""What a SOURCE lists: a folder of images, one image, or a table."""

import os
import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.images import files, records
from annotate_dask.images.folders import find_photos
from annotate_dask.images.keywords import distinct
from annotate_dask.images.photos import (
    TEXT_SUFFIX,
    XMP_SUFFIX,
    Photo,
    group_photos,
    has_image_suffix,
    stem,
)
from annotate_dask.images.table_keywords import read_keywords
from annotate_dask.images.tables import (
    CONFIRMED,
    SUGGESTED,
    TEXT_SUFFIXES,
    Table,
    decode_text,
    read_table,
)
from annotate_dask.images.workbooks import WORKBOOK_SUFFIXES, read_workbook


class Entry(NamedTuple):
    """One image of a source. Only `image` may be relative: it is the path as the source gave it.

    `keyword_files` hold more of its keywords, until a scan reads them. `confirmed` words are
    present, but unlike `keywords` make no other word absent.
    """

    image: str
    url: str
    keywords: tuple[str, ...] = ()
    mask: str | None = None
    keyword_files: tuple[str, ...] = ()
    confirmed: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """The images at `location`, and where the names of their masks' values are, if any."""

    location: str
    entries: list[Entry]
    classes: str | None = None

    @property
    def has_unread_keywords(self) -> bool:
        return any(entry.keyword_files for entry in self.entries)


def read_source(
    location: str,
    *,
    keywords_from: Collection[str] = ("metadata",),
    keyword_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_folder: str | None = None,
) -> Source:
    """List the images at a path or URL, without opening any image, sidecar or mask.

    The options are those of `Settings`.
    """
    url = source_location(location)
    with files.naming(location):
        fs, path = files.filesystem(location), files.to_path(url)
        name = os.path.basename(path)
        folder = path.removesuffix(name)
        if not fs.exists(path):
            raise InputError("no such file or folder")
        if fs.isdir(path):
            photos = sorted(find_photos(path))
            source = Source(url, [_photo_entry(path, photo, keywords_from) for photo in photos])
        elif has_image_suffix(name):
            source = Source(url, [_photo_entry(folder, _lone_photo(folder, name), keywords_from)])
        else:
            table = _read_any_table(url, encoding, sheet)
            classes = files.resolve(folder, "classes.txt") if table.columns("mask") else None
            if image_folder:
                images = files.to_path(files.resolve(folder, image_folder))
            else:
                images = _coco_folder(table, path) if name.lower().endswith(".json") else folder
            source = Source(url, _table_entries(table, folder, images, keyword_separator), classes)
        if not source.entries:
            raise InputError("holds no images")
    return source


def source_location(location: str) -> str:
    """The name of a source that is the same from any working directory."""
    if not location:
        raise InputError("the source is blank: name a folder, an image or a table")
    with files.naming(location):
        return files.to_url(_canonical(files.to_path(location)))


def _canonical(path: str) -> str:
    if files.is_remote(path):
        return path.rstrip("/")
    path = os.path.expanduser(path)
    if os.path.isdir(path):
        return os.path.realpath(path)
    # A link to a table is not followed, since its paths are relative to where the user sees it.
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)


def _lone_photo(folder: str, name: str) -> Photo:
    """Its folder may be far too large to list."""
    suffixes = (XMP_SUFFIX, XMP_SUFFIX.upper(), TEXT_SUFFIX)
    possible = (base + suffix for base in (name, stem(name)) for suffix in suffixes)
    beside = [other for other in possible if files.filesystem(folder).isfile(folder + other)]
    return next(group_photos([name, *beside]))


def _photo_entry(folder: str, photo: Photo, keywords_from: Collection[str]) -> Entry:
    def url(name: str) -> str:
        return files.to_url(posixpath.join(folder, name))

    image = files.printable(photo.images[0])
    holders = {"metadata": photo.images + photo.sidecars, "txt": photo.texts}
    return Entry(
        image,
        url(photo.images[0]),
        keywords=distinct(image.split("/")[:-1]) if "folders" in keywords_from else (),
        keyword_files=tuple(url(name) for kind in keywords_from for name in holders.get(kind, ())),
    )


def _read_any_table(url: str, encoding: str | None, sheet: str | None) -> Table:
    suffix = posixpath.splitext(url)[1].lower()
    if suffix in TEXT_SUFFIXES:
        return read_table(files.read_bytes(url), encoding)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(files.read_bytes(url), sheet)
    if suffix in (".parquet", ".pq"):
        return records.read_parquet(files.read_bytes(url))
    if suffix in (".jsonl", ".ndjson", ".json"):
        read = records.read_json if suffix == ".json" else records.read_json_lines
        return read(decode_text(files.read_bytes(url), encoding))
    raise InputError(
        "not a folder, an image, or a table saved as CSV, TSV, XLSX, Parquet, JSONL or COCO JSON"
    )


def _coco_folder(table: Table, path: str) -> str:
    """COCO files do not say where the images are. These are the usual places."""
    folder, name = posixpath.split(path)
    split = stem(name).rpartition("_")[2]
    some = [image.replace("\\", "/") for image in table.cells("image")[:10]]
    for place in (".", "images", "data", split, f"../{split}", f"../images/{split}", "../images"):
        candidate = files.to_path(files.resolve(folder, place))
        urls = (files.resolve(candidate, image) for image in some)
        if any(files.filesystem(url).isfile(files.to_path(url)) for url in urls):
            return candidate
    if some:
        raise InputError(f"{some[0]} is not beside it: say where with --set image_folder=FOLDER")
    return folder


def _table_entries(table: Table, folder: str, images: str, separator: str | None) -> list[Entry]:
    """One entry per image: the rows that name the same file merge."""
    entries: dict[str, Entry] = {}
    cells = map(table.cells, ("image", "mask", "origin"))
    for number, keywords, image, mask_cell, origin in zip(
        table.rows, read_keywords(table, separator), *cells, strict=True
    ):
        if not image:
            if distinct(keywords) or mask_cell:
                raise InputError(f"row {number} names no image: fill in its path")
            continue
        url = files.resolve(images, image.replace("\\", "/"))
        mask = files.resolve(folder, mask_cell.replace("\\", "/")) if mask_cell else None
        known = entries.get(url, Entry(image, url))
        if mask and known.mask not in (None, mask):
            raise InputError(f"row {number} gives {image} a second mask: keep one")
        if origin == CONFIRMED:
            known = known._replace(confirmed=distinct([*known.confirmed, *keywords]))
        elif origin != SUGGESTED:
            known = known._replace(keywords=distinct([*known.keywords, *keywords]))
        entries[url] = known._replace(mask=mask or known.mask)
    return list(entries.values())
