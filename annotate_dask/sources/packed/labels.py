"""The keywords, groups and splits of a packed dataset's samples, whose fields make a table."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any
from urllib.parse import unquote

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.io.text import decode_text
from annotate_dask.keywords import distinct
from annotate_dask.sources.base import ListingOptions
from annotate_dask.sources.datasets.splits import SplitFolders, split_among_words, usual_split
from annotate_dask.sources.entries import Entry
from annotate_dask.sources.packed.pack import Sample
from annotate_dask.sources.tables.detail_columns import read_details
from annotate_dask.sources.tables.json_tables import table_of_records
from annotate_dask.sources.tables.nested_labels import with_objects_as_keywords
from annotate_dask.sources.tables.source import table_entries
from annotate_dask.sources.tables.table import column_key, find_columns

#: The files that name a dataset's classes, one on each line, from class 0 on.
CLASS_FILES = ("classnames.txt", "class_names.txt", "classes.txt")
_NAME_OF_CLASS = re.compile("(label|class|category)(name|text)s?")


def sample_entries(
    samples: Sequence[Sample], root: str, options: ListingOptions
) -> Iterator[Entry]:
    """Yield an entry for each sample of the dataset that starts at the path `root`."""
    if not samples:
        return
    classes = cache(lambda folder: _class_names(folder, root, options.encoding))
    by_url = {sample.member.url: sample for sample in samples}
    members = [sample.member for sample in by_url.values()]
    records = []
    for url, (member, fields) in by_url.items():
        record = _partitions(member.pack, root) | _with_class_names(fields, member.pack, classes)
        records.append({k: v for k, v in record.items() if _is_label(k)} | {"image": url})
    try:
        table = table_of_records(enumerate(records, start=1))
        table, separator = with_objects_as_keywords(table), options.keyword_separator
        entries = table_entries(table, list(by_url), "", "", separator, read_details(table))
    except InputError as error:
        named = re.sub(r"^row (\d+)", lambda row: members[int(row[1]) - 1].path, str(error))
        raise InputError(files.printable(named)) from error
    folders = SplitFolders({posixpath.dirname(member.name) for member in members})
    split_of_pack = cache(lambda pack: _split_of_pack(pack, root))
    for entry, member in zip(entries, members, strict=True):
        split, names = folders.parts_of(member.name)
        in_folders = names if "folders" in options.keywords_from else ()
        yield entry._replace(
            image=member.name,
            url=member.url,
            keywords=distinct([*entry.keywords, *in_folders]),
            split=entry.split or split or split_of_pack(member.pack),
        )


def _is_label(field: str) -> bool:
    """Return False for a field that a table would take for the path of an image or of a mask."""
    return not (find_columns([field], "image") or find_columns([field], "mask"))


def _with_class_names(
    fields: dict[str, Any], pack: str, classes: Callable[[str], tuple[str, list[str]]]
) -> dict[str, Any]:
    """Replace the numbers of classes by names, from another field or from the dataset's list."""
    numbered = {
        name: numbers
        for name, value in fields.items()
        if (numbers := value if isinstance(value, list) else [value])
        and all(type(number) is int for number in numbers)
        and find_columns([name], "keywords")
    }
    if not numbered:
        return fields
    if any(_NAME_OF_CLASS.fullmatch(column_key(name)) for name in fields.keys() - numbered):
        return {name: value for name, value in fields.items() if name not in numbered}
    path, names = classes(posixpath.dirname(files.to_path(pack)))
    for number in (n for numbers in numbered.values() for n in numbers if path and n >= len(names)):
        raise InputError(
            f"{files.printable(files.to_path(pack))} has class {number}, but "
            f"{files.printable(path)} names only the classes 0 to {len(names) - 1}"
        )
    # A negative number marks a sample whose label is withheld.
    return fields | {
        name: [names[number] if path else number for number in numbers if number >= 0]
        for name, numbers in numbered.items()
    }


def _class_names(folder: str, root: str, encoding: str | None) -> tuple[str, list[str]]:
    """Return the path and lines of the list of classes nearest to a folder, if there is one."""
    while True:
        for path in (posixpath.join(folder, name) for name in CLASS_FILES):
            if files.is_named(url := files.to_url(path)):
                with files.naming(url):
                    return path, decode_text(files.read_bytes(url), encoding).rstrip().splitlines()
        above, name = posixpath.split(folder)
        if not (folder.startswith(f"{root}/") or usual_split(name)):
            return "", []
        folder = above


def _folders_of(pack: str, root: str) -> list[str]:
    """Return the names of the folders between a dataset's root and a pack, or else the pack's."""
    folder = posixpath.dirname(files.to_path(pack))
    is_below = folder.startswith(f"{root}/")
    return folder.removeprefix(f"{root}/").split("/") if is_below else [posixpath.basename(folder)]


def _partitions(pack: str, root: str) -> dict[str, str]:
    """Return the columns that a partitioned table has in its folders' names, as ``label=boat``."""
    pairs = (unquote(name).partition("=") for name in _folders_of(pack, root) if "=" in name)
    return {name: value for name, _, value in pairs if value != "__HIVE_DEFAULT_PARTITION__"}


def _split_of_pack(pack: str, root: str) -> str | None:
    """Return the split in a pack's name, as in ``train-0001.tar``, or in that of its folder."""
    in_folders = filter(None, map(usual_split, reversed(_folders_of(pack, root))))
    return next(in_folders, None) or split_among_words(posixpath.basename(pack))
