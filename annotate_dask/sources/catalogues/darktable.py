"""darktable's catalogue: the photos are in ``library.db``, and the tags' names in ``data.db``."""

from __future__ import annotations

from itertools import takewhile
from typing import TYPE_CHECKING

from toolz import groupby

from annotate_dask.sources.catalogues.program import Folder, Program, Root, Tag, as_path, as_text

if TYPE_CHECKING:
    from apsw import Connection

#: The bits of `tags.flags` for a tag that darktable leaves out of exports.
_CATEGORY, _PRIVATE = 1, 2
#: The bits of `images.flags`. Old versions marked a rejected photo with six stars.
_STARS, _REJECTED, _SIX_STARS, _REMOVED = 7, 8, 6, 256
#: The values of `meta_data.key`.
_TITLE, _DESCRIPTION = 2, 3
#: Since version 4.0, a time is counted in microseconds from the year 1. Before, it was a text.
_SECONDS_BEFORE_1970 = 62_135_596_800


def _folders(database: Connection) -> dict[int, Folder]:
    """Read the film rolls, and take the folder that those of one disk share as their root."""
    rows = database.execute("SELECT id, CAST(folder AS BLOB) FROM film_rolls")
    rolls = {roll: _with_slashes(as_path(path)).rstrip("/").split("/") for roll, path in rows}
    folders: dict[int, Folder] = {}
    for own in groupby(lambda roll: _disk(rolls[roll]), rolls).values():
        shared = _shared_start([rolls[roll] for roll in own])
        root = Root("/".join(shared) + "/", is_inferred=True)
        folders |= {roll: Folder(root, "/".join(rolls[roll][len(shared) :])) for roll in own}
    return folders


def _shared_start(paths: list[list[str]]) -> list[str]:
    alike = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))
    return [parts[0] for parts in alike]


def _disk(parts: list[str]) -> tuple[str, ...]:
    """Return enough of a path to tell disks apart, as in ``D:`` or ``/Volumes/Archive``."""
    return tuple(parts[:1] if parts[0] else parts[: 4 if parts[1:2] in ([""], ["media"]) else 3])


def _with_slashes(path: str) -> str:
    return path if path.startswith("/") else path.replace("\\", "/")


def _tags(database: Connection) -> dict[int, Tag | None]:
    rows = database.execute(
        f"""SELECT id, CAST(name AS BLOB), CAST(synonyms AS BLOB),
            flags & {_CATEGORY | _PRIVATE}, name LIKE 'darktable|%'
        FROM data.tags"""
    )
    return {
        tag: None if is_own else Tag(as_text(name), as_text(synonyms).split(","), bool(is_hidden))
        for tag, name, synonyms, is_hidden, is_own in rows
    }


def _photos(_: Connection) -> str:
    return f"""
        SELECT film_id AS folder,
            filename AS name,
            version AS is_copy,
            iif(
                typeof(datetime_taken) = 'integer',
                datetime(datetime_taken / 1000000 - {_SECONDS_BEFORE_1970}, 'unixepoch'),
                datetime_taken
            ) AS taken,
            iif(flags & {_REJECTED} OR flags & {_STARS} = {_SIX_STARS}, -1, flags & {_STARS})
                AS rating,
            title,
            caption,
            tags
        FROM images
        LEFT JOIN (
            SELECT id, max(iif(key = {_TITLE}, value, NULL)) AS title,
                max(iif(key = {_DESCRIPTION}, value, NULL)) AS caption
            FROM main.meta_data GROUP BY id
        ) AS texts ON texts.id = images.id
        LEFT JOIN (
            SELECT imgid, group_concat(tagid) AS tags FROM tagged_images GROUP BY imgid
        ) AS tagged ON tagged.imgid = images.id
        WHERE NOT coalesce(flags, 0) & {_REMOVED}
    """


DARKTABLE = Program(
    ("images", "film_rolls", "tagged_images"),
    _folders,
    _tags,
    _photos,
    beside={"data": "data.db"},
)
