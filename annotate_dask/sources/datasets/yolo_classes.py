"""The names of a YOLO dataset's numbered classes, from a file beside or above its labels."""

import os
import posixpath
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from threading import Lock
from typing import NamedTuple

import yaml
from cachetools import TLRUCache, cached

from annotate_dask.errors import InputError
from annotate_dask.io import files, limits
from annotate_dask.io.text import decode_text

#: The file names of a class list: first those that tools give it, then other plausible ones.
_RANKS = (
    re.compile(r"_?classes\.(txt|names)|obj\.names|_darknet\.labels|data(set)?\.ya?ml"),
    re.compile(r"((.*_)?class(es|_?list|_?names)|labels|names)\.txt|.*\.(names|labels|ya?ml)"),
)
_YAML_SUFFIXES = (".yaml", ".yml")
#: How many files of one rank are tried in a folder. Some programs keep a YAML file for each photo.
_MOST_CANDIDATES = 16
_NUMBERED_NAME = re.compile(r"(\d{1,9})(?:\s*[:,]\s*|\s+)(.+)")
_CLOCK_TICK = 0.05


class ClassList(NamedTuple):
    """The names of a dataset's classes by their number, and the file that they were read from."""

    path: str
    names: dict[int, str]


class _Listing(NamedTuple):
    size: int
    candidates: list[list[str]]


def find_class_list(label_url: str, encoding: str | None = None) -> ClassList | None:
    """Return the list of class names that is nearest to a label file, if there is one."""
    for paths in _candidates(label_url):
        found = [ClassList(path, _names(path, stamp_or_blank(path), encoding)) for path in paths]
        found = [listed for listed in found if listed.names]
        for first, other in pairwise(found):
            if other.names != first.names:
                raise InputError(
                    f"{files.printable(first.path)} and {files.printable(other.path)} "
                    "name different classes: remove the one that is not of these labels"
                )
        if found:
            return found[0]
    return None


def class_list_stamps(label_url: str) -> list[tuple[str, str]]:
    """Return the path and the change stamp of each file that `find_class_list` may read."""
    return [(path, stamp_or_blank(path)) for paths in _candidates(label_url) for path in paths]


def _candidates(label_url: str) -> Iterator[list[str]]:
    """Yield the files that may be the class list, best first, in groups that are equally likely."""
    folder = posixpath.dirname(files.to_path(label_url).replace(os.sep, "/"))
    # The dataset's root is two above ``train/labels``, however deep the files lie in that.
    parts = folder.lower().split("/")[::-1]
    depth = next((n for n, part in enumerate(parts) if part in ("labels", "images")), 0)
    for _ in range(depth + 3):
        yield from _listing(folder, _last_change(folder)).candidates
        folder, below = posixpath.dirname(folder), folder
        if folder == below or files.is_remote(folder) != files.is_remote(below):
            return


def _last_change(folder: str) -> float | None:
    if not files.is_remote(folder):
        with suppress(OSError):
            changed, now = os.stat(folder).st_mtime, time.time()
            # A second change within one tick of the clock would leave that time as it is.
            return now if abs(now - changed) < _CLOCK_TICK else changed
    return None


def _expiry(key: object, listing: _Listing, now: float) -> float:
    """Return when a cached listing expires, which is later for a large folder that is slow to list.

    Listings must expire because an object store has no modification time for a folder.
    """
    return now + 5 + listing.size / 100


@cached(TLRUCache(64, _expiry), lock=Lock())
def _listing(folder: str, last_change: float | None) -> _Listing:
    """List a folder's possible class lists, once for all its label files.

    `last_change` only serves to renew the cache.
    """
    try:
        with files.file_errors(folder):
            children = files.filesystem(folder).ls(folder, detail=False)
    except InputError:
        children = []
    ranked: list[list[str]] = [[] for _ in _RANKS]
    for name in sorted(map(posixpath.basename, children)):
        for paths, rank in zip(ranked, _RANKS, strict=True):
            if rank.fullmatch(name.lower()) and not name.startswith("."):
                paths.append(posixpath.join(folder, name))
                break
    return _Listing(len(children), [paths[:_MOST_CANDIDATES] for paths in ranked])


def stamp_or_blank(path: str) -> str:
    """Return the change stamp of the file at `path`, or "" if it cannot be had."""
    with suppress(InputError):
        return files.file_stamp(files.to_url(path))
    return ""


@lru_cache(maxsize=64)
def _names(path: str, stamp: str, encoding: str | None) -> dict[int, str]:
    """Read the class names in a file, which are empty if it is no class list."""
    if not stamp:
        return {}
    url = files.to_url(path)
    with files.naming(url):
        data = files.read_bytes(url, limits.CLASS_LIST)
        if path.lower().endswith(_YAML_SUFFIXES):
            return _yaml_names(decode_text(data, encoding)) if b"names" in data else {}
        return _line_names(decode_text(data, encoding))


def _yaml_names(text: str) -> dict[int, str]:
    try:
        # This loader leaves names such as `no` and `007` as text.
        document = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"not valid YAML ({' '.join(str(error).split())})") from error
    names = document.get("names") if isinstance(document, dict) else None
    if isinstance(names, list):
        names = {str(number): name for number, name in enumerate(names)}
    if not isinstance(names, dict):
        return {}
    return {
        int(number): name.strip()
        for number, name in names.items()
        if number.isdecimal() and isinstance(name, str) and name.strip()
    }


def _line_names(text: str) -> dict[int, str]:
    """Parse a list with a name on each line, which may start with the number of its class."""
    names = {n: line.strip() for n, line in enumerate(text.splitlines()) if line.strip()}
    numbered = [match for name in names.values() if (match := _NUMBERED_NAME.fullmatch(name))]
    if [int(match[1]) for match in numbered] == list(range(len(names))):
        return {number: match[2] for number, match in enumerate(numbered)}
    return names
