"""What a SOURCE lists: a folder of images, one image, or a table."""

import os
import posixpath
from dataclasses import dataclass
from typing import NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.images import files
from annotate_dask.images.folders import find_images, has_image_suffix
from annotate_dask.images.keywords import distinct
from annotate_dask.images.table_keywords import read_keywords
from annotate_dask.images.tables import TABLE_SUFFIXES, Table, read_table


class Entry(NamedTuple):
    """One image of a source. Only `image` may be relative: it is the path as the source gave it."""

    image: str
    url: str
    keywords: tuple[str, ...] = ()
    mask: str | None = None


@dataclass(frozen=True)
class Source:
    """The images at `location`, and where the names of their masks' values are, if any."""

    location: str
    entries: list[Entry]
    classes: str | None = None


def read_source(
    location: str, *, keyword_separator: str | None = None, encoding: str | None = None
) -> Source:
    """List a source's images and keywords, without opening any image or mask.

    Parameters
    ----------
    location : the path or URL of a folder, an image, or a CSV or TSV table.
    keyword_separator : the characters that each end a keyword in a cell. By default, inferred.
    encoding : a table's encoding. By default its byte-order mark's, UTF-8 or Windows-1252.
    """
    url = source_location(location)
    with files.naming(location):
        fs, path = files.filesystem(location), files.to_path(url)
        name = os.path.basename(path)
        folder = path.removesuffix(name)
        if not fs.exists(path):
            raise InputError("no such file or folder")
        if fs.isdir(path):
            entries = [_file_entry(path, image) for image in sorted(find_images(path))]
            source = Source(url, entries)
        elif has_image_suffix(name):
            source = Source(url, [_file_entry(folder, name)])
        elif name.lower().endswith(TABLE_SUFFIXES):
            table = read_table(files.read_bytes(url), encoding)
            classes = files.resolve(folder, "classes.txt") if table.columns("mask") else None
            source = Source(url, _table_entries(table, folder, keyword_separator), classes)
        else:
            raise InputError("not a folder, an image, or a table saved as CSV or TSV")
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


def _file_entry(folder: str, name: str) -> Entry:
    return Entry(files.printable(name), files.to_url(posixpath.join(folder, name)))


def _table_entries(table: Table, folder: str, separator: str | None) -> list[Entry]:
    """One entry per image: the rows that name the same file merge."""

    def resolve(cell: str) -> str:
        return files.resolve(folder, cell.replace("\\", "/"))

    entries: dict[str, Entry] = {}
    rows = zip(
        table.cells("image"), read_keywords(table, separator), table.cells("mask"), strict=True
    )
    for number, (image, keywords, mask_cell) in zip(table.rows, rows, strict=True):
        if not image:
            if keywords or mask_cell:
                raise InputError(f"row {number} names no image: fill in its path")
            continue
        url, mask = resolve(image), resolve(mask_cell) if mask_cell else None
        known = entries.get(url, Entry(image, url))
        if mask and known.mask not in (None, mask):
            raise InputError(f"row {number} gives {image} a second mask: keep one")
        entries[url] = known._replace(
            keywords=distinct([*known.keywords, *keywords]), mask=mask or known.mask
        )
    return list(entries.values())
