"""Reading the CSV and JSON listings that ExifTool makes of photos' metadata.

A file's keywords may be in any of several columns, which are merged as its XMP fields would be.
"""

import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache

from annotate_dask.images.formats import has_media_suffix
from annotate_dask.keywords import human_keywords
from annotate_dask.metadata.keyword_fields import (
    CATEGORIES,
    DIGIKAM,
    FLAT,
    LIGHTROOM,
    nested_keywords,
    split_joined,
)
from annotate_dask.metadata.photo_groups import XMP_SUFFIX, group_photos, stem
from annotate_dask.metadata.xmp import Field, Packet, xml_text
from annotate_dask.sources.tables.keyword_columns import (
    ambiguous,
    check_widths,
    naming_row,
    split_keywords,
)
from annotate_dask.sources.tables.list_cells import list_items
from annotate_dask.sources.tables.table import Cell, Table, as_text, column_key

logger = logging.getLogger(__name__)

_WINDOWS, _ACDSEE = "xpkeywords", "categories"
#: ExifTool's tags that hold keywords, each with an XMP field that has the same notation.
_FIELDS = {
    **dict.fromkeys(["keywords", "subject", _WINDOWS], FLAT),
    **dict.fromkeys(["hierarchicalsubject", "catalogsets"], LIGHTROOM),
    **dict.fromkeys(["tagslist", "lastkeywordxmp"], DIGIKAM),
}
_OF_EVERY_FILE = ("exiftoolversion", "filetype", "mimetype")

#: The keyword fields of one file, each with its name.
Fields = list[tuple[str, Cell]]


def is_listing(table: Table) -> bool:
    """Return whether ExifTool wrote a table, judging by the names of its columns."""
    keys = set(map(column_key, table.header))
    if table.columns("mask") or not keys.isdisjoint({"keyword", "tag", "tags"}):
        return False  # These are a person's columns.
    first = next(iter(table.rows.values()), [])
    tags = {tag for tag, _ in _tags(zip(table.header, first, strict=False))}
    if "sourcefile" in keys:
        has_fields = (_fields(table, row) for row in table.rows.values())
        return not tags.isdisjoint([*_FIELDS, *_OF_EVERY_FILE]) or any(has_fields)
    # Once SourceFile is renamed or deleted, "keywords" and "subject" alone prove nothing.
    own = tags.intersection(_FIELDS) - {"keywords", "subject"}
    return bool(own) or {"FileName", "Keywords", "Subject"}.issubset(table.header)


def with_fields_merged(table: Table, separator: str | None, is_json: bool) -> Table:
    """Convert an ExifTool listing to a table with the two columns "image" and "keywords"."""
    fields = {number: _fields(table, row) for number, row in table.rows.items()}
    keys = list(map(column_key, table.header))
    if keys[-1] in _FIELDS:  # Unquoted, its keywords spill over.
        for number, row in table.rows.items():
            fields[number] += [(keys[-1], cell) for cell in row[len(keys) :]]
    else:
        check_widths(table)
    list_mark = separator or _infer_separator(fields, is_json)
    keywords = {}
    for number, own in fields.items():
        with naming_row(number):
            keywords[number] = _merged(own, list_mark, separator)
    if "sourcefile" in keys:
        column = keys.index("sourcefile")
        table = Table(["image"], {number: [row[column]] for number, row in table.rows.items()})
    return Table(["image", "keywords"], _image_rows(dict(table.numbered("image")), keywords))


def _fields(table: Table, row: list[Cell]) -> Fields:
    return [
        (tag, cell)
        for tag, cell in _tags(zip(table.header, row, strict=False))
        # Canon's cameras have a tag with the name of ACDSee's.
        if (tag in _FIELDS and cell) or (tag == _ACDSEE and str(cell).startswith("<Categories"))
    ]


def _tags(cells: Iterable[tuple[str, Cell]]) -> Iterator[tuple[str, Cell]]:
    """Yield each tag's plain name and its value, whichever options ExifTool was run with.

    The option -G puts groups before a name, -g nests tags in groups, and -l nests values in tags.
    """
    for name, cell in cells:
        if isinstance(cell, Mapping) and "val" not in cell:
            yield from _tags(cell.items())
        else:
            value = cell["val"] if isinstance(cell, Mapping) else cell
            yield _tag(name), value if isinstance(value, list) else as_text(value or "")


@lru_cache(maxsize=1 << 12)
def _tag(name: str) -> str:
    return column_key(name.rpartition(":")[2])


def _infer_separator(fields: dict[int, Fields], is_json: bool) -> str:
    """Return the characters that separate the items of a list in this listing.

    ExifTool uses commas, unless its option -sep chose another sign. Semicolons may also come from
    within an item, where a program has joined several keywords.
    """
    lists = _FIELDS.keys() - {_WINDOWS}
    cells = [(n, tag, cell) for n, own in fields.items() for tag, cell in own if tag in lists]
    if not all(_is_text(cell) for _, _, cell in cells):
        return ";"  # Beside lists, text is a file's only keyword.
    semicolons = sum(";" in cell for _, _, cell in cells)
    commas = [(n, str(cell)) for n, _, cell in cells if "," in cell and ";" not in cell]
    if not commas and not semicolons:
        return "|" if not is_json and all(_FIELDS[tag] == FLAT for _, tag, _ in cells) else ";"
    if len(commas) < semicolons:
        return ";"
    if is_json or len(commas) == semicolons:
        raise ambiguous(*commas[0], splits=";,", keeps=";")
    return ";,"


def _is_text(cell: Cell) -> bool:
    """Return whether a cell is plain text, and not a list, even one that pandas saved as text."""
    return isinstance(cell, str) and not cell.startswith(("['", '["'))


def _merged(fields: Fields, list_mark: str, separator: str | None) -> list[str]:
    """Return one file's keywords from all its fields, as they would be read from its XMP."""
    found: dict[Field, list[str]] = defaultdict(list)
    joined: set[str] = set()
    for tag, cell in fields:
        if tag == _ACDSEE:
            items = [str(cell)]
        elif _is_text(cell):
            items = split_keywords(str(cell).splitlines(), ";" if tag == _WINDOWS else list_mark)
        else:
            items = list_items(cell) or []
        items = [xml_text(item.strip()) for item in items]
        found[_FIELDS.get(tag, CATEGORIES)] += items
        if len(items) > 1:  # PDF's field is no list, and repeats the others in one text.
            joined.add(", ".join(items))
    packet = Packet()
    for field, items in found.items():
        packet[field] = items
    texts = (text for text in (*nested_keywords(packet), *found[FLAT]) if text not in joined)
    return list(human_keywords(word for text in texts for word in split_joined(text, separator)))


def _image_rows(paths: dict[int, str], keywords: dict[int, list[str]]) -> dict[int, list[Cell]]:
    """Return a row for each image, with its sidecars' keywords if they have any, or else its own.

    ExifTool also lists sidecars and documents, which get no rows of their own.
    """
    paths = {number: path.replace("\\", "/") for number, path in paths.items()}
    by_path = {path: keywords[number] for number, path in paths.items()}
    for number, path in paths.items():
        if path.lower().endswith(XMP_SUFFIX) and has_media_suffix(stem(path)):
            paths[number] = path if stem(path) in by_path else stem(path)
    folders = defaultdict(list)
    for path in {*by_path, *paths.values()}:
        folders[posixpath.dirname(path)].append(path)
    from_sidecars: dict[str, list[str]] = {}
    used: set[str] = set()
    for photo in (photo for names in folders.values() for photo in group_photos(names)):
        stated = [keyword for sidecar in photo.sidecars for keyword in by_path[sidecar]]
        from_sidecars.update(dict.fromkeys(photo.images, stated))
        used.update(photo.images + photo.sidecars)
    if unused := [path for path in paths.values() if path and path not in used]:
        logger.warning("Passing over what is not an image: %s (%d in all).", unused[0], len(unused))
    return {
        number: [path, from_sidecars.get(path) or keywords[number]]
        for number, path in paths.items()
        if path in from_sidecars or not path
    }
