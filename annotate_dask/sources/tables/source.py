"""The images that a table lists, whatever its format."""

import os
import posixpath
from collections.abc import Mapping

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.keywords import distinct
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.photo_groups import stem
from annotate_dask.sources.entries import Entries, Entry, Source
from annotate_dask.sources.tables import exiftool, json_and_parquet, label_studio
from annotate_dask.sources.tables.detail_columns import read_details
from annotate_dask.sources.tables.excel import WORKBOOK_SUFFIXES, read_workbook
from annotate_dask.sources.tables.keyword_columns import read_keywords
from annotate_dask.sources.tables.table import (
    CONFIRMED,
    SUGGESTED,
    TEXT_SUFFIXES,
    Table,
    decode_text,
    read_table,
)
from annotate_storage.passwords import take_password

_PARQUET_SUFFIXES = (".parquet", ".pq")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")


def read_table_source(
    url: str,
    *,
    keyword_separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    image_folder: str | None = None,
) -> Source:
    """The options are those of `Settings`."""
    path = files.to_path(url)
    name = os.path.basename(path)
    folder = path.removesuffix(name)
    table = read_any_table(url, encoding, sheet)
    details = read_details(table)
    originals = label_studio.original_paths(table)
    if is_listing := exiftool.is_listing(table):
        is_typed = name.lower().endswith(_JSON_SUFFIXES)
        table = exiftool.with_fields_merged(table, keyword_separator, is_typed)
    else:
        table = label_studio.with_controls_as_keywords(table)
    classes = files.resolve(folder, "classes.txt") if table.columns("mask") else None
    if image_folder:
        images = files.to_path(files.resolve(folder, image_folder))
    else:
        images = _coco_folder(table, path, originals) if name.lower().endswith(".json") else folder
    addresses = list(map(take_password, table.cells("image")))
    names = label_studio.file_names(addresses, images, originals)
    entries = _table_entries(table, names, folder, images, keyword_separator, details)
    # A listing repeats the photos' own keywords, which leave out as much as they do in a folder.
    return Source(url, entries, classes, reads_metadata=is_listing)


def read_any_table(url: str, encoding: str | None = None, sheet: str | None = None) -> Table:
    suffix = posixpath.splitext(url)[1].lower()
    if suffix in TEXT_SUFFIXES:
        return read_table(files.read_bytes(url), encoding)
    if suffix in WORKBOOK_SUFFIXES:
        return read_workbook(files.read_bytes(url), sheet)
    if suffix in _PARQUET_SUFFIXES:
        return json_and_parquet.read_parquet(files.read_bytes(url))
    if suffix in _JSON_SUFFIXES:
        read = json_and_parquet.read_json if suffix == ".json" else json_and_parquet.read_json_lines
        return read(decode_text(files.read_bytes(url), encoding))
    raise InputError(
        "not a folder, an image, or a table saved as CSV, TSV, XLSX, Parquet, JSONL or COCO JSON"
    )


def _coco_folder(table: Table, path: str, originals: Mapping[str, str]) -> str:
    """COCO files do not say where the images are. These are the usual places."""
    folder, name = posixpath.split(path)
    split = stem(name).rpartition("_")[2]
    some = [image.replace("\\", "/") for image in table.cells("image")[:10]]
    for place in (".", "images", "data", split, f"../{split}", f"../images/{split}", "../images"):
        candidate = files.to_path(files.resolve(folder, place))
        names = label_studio.file_names(some, candidate, originals)
        urls = (files.resolve(candidate, image) for image in names)
        if any(files.filesystem(url).isfile(files.to_path(url)) for url in urls):
            return candidate
    if some:
        raise InputError(f"{some[0]} is not beside it: say where with --set image_folder=FOLDER")
    return folder


def _table_entries(
    table: Table,
    names: list[str],
    folder: str,
    images: str,
    separator: str | None,
    details: Mapping[int, Details],
) -> Entries:
    """One entry per image. `names` has each row's path, and the rows of one file merge."""
    entries: dict[str, Entry] = {}
    cells = names, map(take_password, table.cells("mask")), table.cells("origin")
    for number, (keywords, zeros, all_ticked), image, mask_cell, origin in zip(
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
            known = known._replace(
                keywords=distinct([*known.keywords, *keywords]),
                zeros=known.zeros + zeros,
                all_ticked=known.all_ticked or all_ticked,
            )
        if number in details:
            known = known._replace(details=known.details.joined(details[number]))
        entries[url] = known._replace(mask=mask or known.mask)
    return Entries(entries.values())
