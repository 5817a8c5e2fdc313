"""Finding the files of a packed dataset, in a folder or by a pattern."""

import posixpath
import re
from collections.abc import Iterator
from itertools import islice

from braceexpand import braceexpand
from fsspec.utils import glob_translate

from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.io.members import PACK_SUFFIXES
from annotate_dask.sources.folder_walk import files_under

#: The most names that the braces in a pattern may stand for.
MOST_PACKS = 100_000
_WILDCARD = re.compile(r"[*?]")
_SPECIAL = re.compile(r"[*?]|\{[^{}]*(\.\.|,)")


def is_pattern(path: str) -> bool:
    """Return whether a path stands for several packs, as ``*.tar`` and ``{000..127}.tar`` do."""
    return path.lower().endswith(PACK_SUFFIXES) and bool(_SPECIAL.search(path))


def fixed_folder(pattern: str) -> str:
    """Return the folder that a pattern starts with, before any wildcard or brace."""
    return posixpath.dirname(_SPECIAL.split(pattern)[0])


def packs_at(path: str, suffixes: tuple[str, ...]) -> list[str]:
    """Return the paths of the packs that a file's path, a folder's path or a pattern stands for."""
    if is_pattern(path) and not files.is_named(path):
        found = list(dict.fromkeys(own for one in _expanded(path) for own in _matches(one)))
        if not found:
            raise InputError("no file matches this pattern")
        return found
    if files.filesystem(path).info(path)["type"] != "directory":
        return [path]
    return [own for own in files_under(path) if own.lower().endswith(suffixes)]


def _expanded(pattern: str) -> list[str]:
    try:
        # The library makes a whole range before it gives the first name of it.
        ranges = re.findall(r"\{-?(\d+)\.\.-?(\d+)", pattern)
        if all(max(int(first), int(last)) <= 10 * MOST_PACKS for first, last in ranges):
            names = list(islice(braceexpand(pattern, escape=False), MOST_PACKS + 1))
            if len(names) <= MOST_PACKS:
                return names
    except ValueError:
        raise InputError("the pattern's braces do not match") from None
    raise InputError(f"the pattern's braces stand for over {MOST_PACKS:,} files: use * instead")


def _matches(pattern: str) -> Iterator[str]:
    if not _WILDCARD.search(pattern):
        yield pattern
        return
    folder = fixed_folder(pattern)
    rest = pattern.removeprefix(folder).lstrip("/")
    matching = re.compile(glob_translate(rest))
    for path in files_under(folder, None if "**" in rest else rest.count("/")):
        if matching.match(path.removeprefix(folder).lstrip("/")):
            yield path
