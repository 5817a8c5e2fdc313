"""A table as a source: each row names an image file, and may give its keywords."""

import posixpath
from collections.abc import Mapping
from datetime import datetime
from typing import ClassVar

from annotate_dask.errors import InputError, TooLarge
from annotate_dask.io import files, limits
from annotate_dask.keywords import distinct
from annotate_dask.metadata.details import Details
from annotate_dask.metadata.photo_groups import stem
from annotate_dask.sources.base import Listing, ListingOptions, SourceOfFiles
from annotate_dask.sources.datasets.layouts import split_in_name
from annotate_dask.sources.entries import Entries, Entry
from annotate_dask.sources.exclusions import Exclusions
from annotate_dask.sources.tables import exiftool, label_studio
from annotate_dask.sources.tables.detail_columns import notices_on_dates, read_details
from annotate_dask.sources.tables.formats import JSON_SUFFIXES, read_any_table
from annotate_dask.sources.tables.keyword_columns import has_verdicts, read_keywords
from annotate_dask.sources.tables.nested_labels import with_objects_as_keywords
from annotate_dask.sources.tables.series_and_splits import read_series, read_splits
from annotate_dask.sources.tables.shape_cells import read_annotations
from annotate_dask.sources.tables.table import CONFIRMED, SUGGESTED, Table
from annotate_storage.passwords import take_password


class TableSource(SourceOfFiles):
    """The images that a table lists, in any of the formats that `read_any_table` reads."""

    reads_keywords_from_images: ClassVar[bool] = False

    @staticmethod
    def recognises(path: str, *, is_directory: bool) -> bool:
        return not is_directory

    def list_images(self, options: ListingOptions, exclusions: Exclusions) -> Listing:
        name, separator = posixpath.basename(self.path), options.keyword_separator
        folder = self.path.removesuffix(name)
        table = read_any_table(self.location, options.encoding, options.sheet)
        details, notices = read_details(table), tuple(notices_on_dates(table))
        originals = label_studio.original_paths(table)
        if is_from_exiftool := exiftool.is_listing(table):
            is_typed = name.lower().endswith(JSON_SUFFIXES)
            table = exiftool.with_fields_merged(table, separator, is_typed)
        else:
            table = with_objects_as_keywords(label_studio.with_controls_as_keywords(table))
        classes = files.resolve(folder, "classes.txt") if table.columns("mask") else None
        if options.image_folder:
            images = files.to_path(files.resolve(folder, options.image_folder))
        elif name.lower().endswith(".json"):
            images = _coco_folder(table, self.path, originals)
        else:
            images = folder
        addresses = list(map(take_password, table.cells("image")))
        names = label_studio.file_names(addresses, images, originals)
        entries = table_entries(table, names, folder, images, separator, details)
        if name.lower().endswith(".json") and (split := _coco_split(self.path)):
            entries = Entries(entry._replace(split=entry.split or split) for entry in entries)
        # ExifTool lists the photos' own keywords, which are as incomplete as they are in a folder.
        is_partial = is_from_exiftool or has_verdicts(table)
        return Listing(self, entries, classes, reads_metadata=is_partial, notices=notices)


def _coco_folder(table: Table, path: str, originals: Mapping[str, str]) -> str:
    """Find the images in the usual places, since a COCO file does not say where they are."""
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


def _coco_split(path: str) -> str | None:
    """Return the split of ``instances_val2017.json``, or of ``valid/_annotations.coco.json``."""
    folder, name = posixpath.split(path)
    if name == "_annotations.coco.json":
        return split_in_name(posixpath.basename(folder))
    return split_in_name(stem(name).rpartition("_")[2])


def table_entries(
    table: Table,
    names: list[str],
    folder: str,
    images: str,
    separator: str | None,
    details: Mapping[int, tuple[Details, datetime | None]],
) -> Entries:
    """Return one entry per image. `names` has each row's path, and the rows of one file merge."""
    entries: dict[str, Entry] = {}
    cells = names, map(take_password, table.cells("mask")), table.cells("origin")
    parts = read_series(table), read_splits(table)
    labels = read_keywords(table, separator), read_annotations(table, separator)
    last_row_has_all_shapes = label_studio.has_a_row_for_each_annotation(table)
    for number, (keywords, zeros, all_ticked), shapes, image, mask_cell, origin, *part in zip(
        table.rows, *labels, *cells, *parts, strict=True
    ):
        series, split = part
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
                annotations=shapes if last_row_has_all_shapes else known.annotations + shapes,
            )
        try:
            limits.check_keywords([*known.keywords, *known.confirmed])
            limits.SHAPES.check(len(known.annotations))
        except TooLarge as error:
            raise InputError(f"row {number} takes {image} {error}") from None
        if number in details:
            own, captured = details[number]
            known = known._replace(
                details=known.details.joined(own), captured=known.captured or captured
            )
        entries[url] = known._replace(
            mask=mask or known.mask, series=known.series or series, split=known.split or split
        )
    return Entries(entries.values())
