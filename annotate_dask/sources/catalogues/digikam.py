"""digiKam's catalogue, the file ``digikam4.db``."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import unquote

from annotate_dask.keywords import LEVEL_MARK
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

#: The top-level tags under which digiKam keeps its colour labels, and its own network's guesses.
#: Case counts, since a person's ``Auto`` is a car.
_OWN_BRANCHES = ("_Digikam_Internal_Tags_", "auto")
#: The values of `Images.status` for a visible and for a hidden photo. The others are in the trash.
_VISIBLE, _HIDDEN = 1, 2
#: The values of `ImageComments.type`.
_CAPTION, _TITLE = 1, 3


def _folders(database: Connection) -> dict[int, Folder]:
    roots = {
        root: _root(as_text(label), as_path(identifier), as_path(path))
        for root, label, identifier, path in database.execute(
            """SELECT id, CAST(label AS BLOB), CAST(identifier AS BLOB), CAST(specificPath AS BLOB)
            FROM AlbumRoots"""
        )
    }
    rows = database.execute("SELECT id, albumRoot, CAST(relativePath AS BLOB) FROM Albums")
    return {
        album: Folder(roots[root], as_path(path)) for album, root, path in rows if root in roots
    }


def _root(label: str, identifier: str, path: str) -> Root:
    """Interpret a collection's identifier, such as ``volumeid:?uuid=…``, and its path."""
    pairs = [part.partition("=") for part in identifier.partition("?")[2].split("&")]
    starts = [unquote(value) for name, _, value in pairs if name in ("path", "mountpath")]
    if not starts:
        return Root(path, label, volume=unquote(pairs[0][2]) or identifier)
    first, *others = (start.rstrip("/\\") + path for start in starts)
    return Root(first, label, tuple(others))


def _tags(database: Connection) -> dict[int, Tag | None]:
    keywords = with_parents(
        database.execute("SELECT id, pid, CAST(name AS BLOB) FROM Tags WHERE id > 0")
    )
    # These stand for faces that nobody has named yet. Their names depend on the language.
    own = {
        tag
        for (tag,) in database.execute(
            """SELECT tagid FROM TagProperties WHERE property
            IN ('internalTag', 'unknownPerson', 'unconfirmedPerson', 'ignoredPerson')"""
        )
    }
    branches = tuple(name + LEVEL_MARK for name in _OWN_BRANCHES)
    return {
        tag: None if tag in own or keyword.startswith(branches) else Tag(keyword)
        for tag, keyword in keywords.items()
    }


def _photos(_: Connection) -> str:
    # digiKam takes the file's modification time for the date of a photo that states none.
    return f"""
        SELECT album AS folder,
            name,
            0 AS is_copy,
            nullif(creationDate, modificationDate) AS taken,
            iif(is_rejected, -1, max(rating, 0)) AS rating,
            {_comment(_TITLE)} AS title,
            {_comment(_CAPTION)} AS caption,
            tags
        FROM Images
        LEFT JOIN ImageInformation AS information ON information.imageid = Images.id
        LEFT JOIN (
            SELECT imageid, group_concat(tagid) AS tags,
                max(Tags.name = 'Pick Label Rejected') AS is_rejected
            FROM ImageTags LEFT JOIN Tags ON Tags.id = tagid GROUP BY imageid
        ) AS tagged ON tagged.imageid = Images.id
        WHERE status IN ({_VISIBLE}, {_HIDDEN}) AND album IS NOT NULL
    """


def _comment(kind: int) -> str:
    return f"""(
        SELECT comment FROM ImageComments WHERE imageid = Images.id AND type = {kind}
        AND comment != '' ORDER BY language != 'x-default' LIMIT 1
    )"""


DIGIKAM = Program(("Images", "Albums", "AlbumRoots", "Tags", "ImageTags"), _folders, _tags, _photos)
