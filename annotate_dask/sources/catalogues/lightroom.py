"""Lightroom Classic's catalogue, a file that ends in ``.lrcat``."""

from __future__ import annotations

import html
import re
import zlib
from collections import defaultdict
from typing import TYPE_CHECKING, Any

from annotate_dask.errors import InputError
from annotate_dask.sources.catalogues.program import (
    Folder,
    Program,
    Root,
    Tag,
    as_path,
    as_text,
    with_parents,
)

if TYPE_CHECKING:
    from apsw import Connection

#: The first text of the title. Lightroom writes every packet itself, and always in this form.
_TITLE = re.compile(rb"<dc:title>\s*<rdf:Alt>\s*<rdf:li[^>]*(?<!/)>([^<]*)")
_MOST_XMP_BYTES = 16 << 20


def _folders(database: Connection) -> dict[int, Folder]:
    roots = {
        root: Root(as_path(path), as_text(name), (as_path(relative),) if relative else ())
        for root, path, name, relative in database.execute(
            """SELECT id_local, CAST(absolutePath AS BLOB), CAST(name AS BLOB),
                CAST(relativePathFromCatalog AS BLOB)
            FROM AgLibraryRootFolder"""
        )
    }
    rows = database.execute(
        "SELECT id_local, rootFolder, CAST(pathFromRoot AS BLOB) FROM AgLibraryFolder"
    )
    return {
        folder: Folder(roots[root], as_path(path)) for folder, root, path in rows if root in roots
    }


def _tags(database: Connection) -> dict[int, Tag | None]:
    synonyms = defaultdict(list)
    for tag, name in database.execute(
        "SELECT keyword, CAST(name AS BLOB) FROM AgLibraryKeywordSynonym ORDER BY id_local"
    ):
        synonyms[tag].append(as_text(name))
    rows: list[Any] = database.execute(
        "SELECT id_local, parent, CAST(name AS BLOB), includeOnExport FROM AgLibraryKeyword"
    ).fetchall()
    keywords = with_parents(row[:3] for row in rows)
    return {tag: Tag(keywords[tag], synonyms[tag], not exported) for tag, _, _, exported in rows}


def _photos(database: Connection) -> str:
    database.create_scalar_function("title_in", lambda *row: _title_in(row[0]), 1)
    return """
        SELECT file.folder,
            baseName || iif(extension = '', '', '.' || extension) AS name,
            masterImage IS NOT NULL AS is_copy,
            captureTime AS taken,
            iif(pick < 0, -1, rating) AS rating,
            title,
            caption,
            tags
        FROM Adobe_images AS photo
        JOIN AgLibraryFile AS file ON file.id_local = photo.rootFile
        LEFT JOIN (
            SELECT image, max(caption) AS caption FROM AgLibraryIPTC GROUP BY image
        ) AS captions ON captions.image = photo.id_local
        LEFT JOIN (
            SELECT image, max(title_in(CAST(xmp AS BLOB))) AS title
            FROM Adobe_AdditionalMetadata GROUP BY image
        ) AS titles ON titles.image = photo.id_local
        LEFT JOIN (
            SELECT image, group_concat(tag) AS tags FROM AgLibraryKeywordImage GROUP BY image
        ) AS tagged ON tagged.image = photo.id_local
    """


def _title_in(xmp: Any) -> str | None:
    """Return the title in a photo's XMP, which is the only place where the catalogue has it.

    Recent versions compress the packet with zlib, after four bytes that give its length.
    """
    if xmp and xmp.startswith(b"\0"):
        try:
            xmp = zlib.decompressobj().decompress(xmp[4:], _MOST_XMP_BYTES)
        except zlib.error as error:
            raise InputError(f"is damaged: a photo's metadata cannot be read ({error})") from None
    match = _TITLE.search(xmp or b"")
    return html.unescape(as_text(match[1])) if match else None


LIGHTROOM = Program(
    (
        *("Adobe_images", "AgLibraryFile", "AgLibraryFolder", "AgLibraryRootFolder"),
        *("AgLibraryKeyword", "AgLibraryKeywordImage"),
    ),
    _folders,
    _tags,
    _photos,
)
