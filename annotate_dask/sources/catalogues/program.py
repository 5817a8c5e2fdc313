"""What the module of each photo program provides, in terms that are the same for all of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.keywords import LEVEL_MARK

if TYPE_CHECKING:
    from apsw import Connection


class Root(NamedTuple):
    """A top folder of photos, as a catalogue records it.

    Attributes
    ----------
    path : where it is on the catalogue's machine, with slashes. For a folder on a `volume`, the
        path starts at wherever that volume is mounted.
    label : the name under which the program shows it.
    also_at : other paths that the catalogue gives for it, absolute or relative to its own folder.
    volume : the id of the disk, if the catalogue knows the disk by that alone.
    is_inferred : whether it is just what some folders share, and so may change as more are added.
    """

    path: str
    label: str = ""
    also_at: Sequence[str] = ()
    volume: str | None = None
    is_inferred: bool = False


class Folder(NamedTuple):
    """A folder of photos, with its `path` from its `root`. That is empty for the root itself."""

    root: Root
    path: str


class Tag(NamedTuple):
    """A keyword with its parents. It `is_container` if the program leaves it out of exports."""

    keyword: str
    synonyms: Sequence[str] = ()
    is_container: bool = False


@dataclass(frozen=True)
class Program:
    """How to read one photo program's catalogue.

    Attributes
    ----------
    tables : the tables that hold the photos and their keywords. They identify the program.
    folders : reads the folders of photos, by their ids.
    tags : reads the keywords, by their ids. The program's own tags are None.
    photos : returns a query with a row for each photo and each virtual copy, except those in the
        trash. Its columns are the id of the `folder`, the file's `name`, `is_copy`, `taken`,
        `rating`, `title`, `caption`, and the ids of the `tags` joined by commas.
    beside : by schema name, the further databases that lie beside the catalogue.
    """

    tables: Sequence[str]
    folders: Callable[[Connection], Mapping[int, Folder]]
    tags: Callable[[Connection], Mapping[int, Tag | None]]
    photos: Callable[[Connection], str]
    beside: Mapping[str, str] = field(default_factory=dict)


def as_text(value: bytes | None) -> str:
    """Decode a text that a query has cast to a blob, because it may not be valid UTF-8."""
    return (value or b"").decode(errors="replace")


def as_path(value: bytes | None) -> str:
    """Decode a path that a query has cast to a blob, and keep any bytes that are not UTF-8."""
    return (value or b"").decode(errors="surrogateescape")


def with_parents(tree: Iterable[tuple[int, int | None, bytes | None]]) -> dict[int, str]:
    """Turn rows of an id, a parent's id and a name into keywords like ``Animals|Dog``, by id."""
    nodes = {tag: (parent, as_text(name)) for tag, parent, name in tree}

    def keyword(tag: int | None) -> str:
        names: dict[int, str] = {}
        while tag in nodes:
            if tag in names:
                raise InputError(f"is damaged: the keyword {names[tag]!r} lies under itself")
            names[tag], tag = nodes[tag][1], nodes[tag][0]
        return LEVEL_MARK.join(filter(None, reversed(names.values())))

    return {tag: keyword(tag) for tag in nodes}
