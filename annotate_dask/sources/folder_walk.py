"""Finding the photos in a folder, by name alone."""

import math
import os
import posixpath
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from itertools import groupby
from typing import Literal, NamedTuple

from toolz import partition_all

from annotate_dask.errors import InputError
from annotate_dask.io.failed_reads import report_failure
from annotate_dask.io.files import (
    FileState,
    file_errors,
    filesystem,
    is_remote,
    listed_state,
    to_url,
)
from annotate_dask.io.limits import FOLDER_DEPTH
from annotate_dask.io.managed_folders import is_preview_folder, real_path, without_program_data
from annotate_dask.metadata.photo_groups import Photo, group_photos
from annotate_dask.metadata.takeout import takeout_finder
from annotate_dask.sources.entries import Entries
from annotate_dask.sources.exclusions import Exclusions

#: The file that marks a folder of our own pictures, such as regions and overlays.
OUTPUT_MARK = ".annotate-output"
OVERLAY_SUFFIX = ".overlay.jpg"
OWN_FOLDER_MARKS = frozenset({"annotate-store.json", OUTPUT_MARK})

#: The files that mark a folder as holding no photos: ours, any cache's, and PhotoPrism's.
_NO_PHOTOS_MARKS = OWN_FOLDER_MARKS | {"CACHEDIR.TAG", ".ppstorage"}
_SYSTEM_FOLDERS = frozenset(
    {"@recycle", "#recycle", "#snapshot", "@recently-snapshot", "@sharebin", "__macosx"}
    | {"$recycle.bin", "recycler", "system volume information", "lost+found"}
)
_IMMICH_MARK, _IMMICH_PREVIEWS = ".immich", ("thumbs", "encoded-video", "profile")
_HIDDEN, _PROGRAM_DATA = "hidden", "program data"
#: What follows the last dot of "Notes from 3.5.2019" is no extension.
_EXTENSION = re.compile(r"\.(?!\d+$)[a-z\d_-]{1,16}")
#: How many folders are listed in parallel. On a share or an object store, that is mostly waiting.
LISTINGS_AT_ONCE = 8
#: The longest run of photos that is held uncompressed.
PHOTOS_AT_ONCE = 4096

#: What a name in a folder is. A "link" leads to a folder, and a link to a file counts as a "file".
_Kind = Literal["file", "folder", "link"]


class Folder(NamedTuple):
    """What one folder of a walk holds.

    Attributes
    ----------
    subfolders : the names of those that may hold photos, and whether each is a link.
    runs : its own photos, by the path of the first of each run that no subfolder interrupts.
    kinds : its files by their `kind_of_file`, and all that is left out by the reason.
    error : why it could not be listed.
    split_lists : the paths of the lists of a dataset's splits that were read for it.
    """

    subfolders: dict[str, bool]
    runs: dict[str, Entries]
    kinds: Counter[str]
    error: OSError | None = None
    split_lists: frozenset[str] = frozenset()


#: Takes the prefixes of some folders, which are their paths below the root with a slash at the end,
#: and gives each prefix with its folder, in any order.
FolderReader = Callable[[Sequence[str]], Iterable[tuple[str, Folder]]]


class FolderWalk(NamedTuple):
    """The result of walking a folder.

    `folders` has those that were entered, by their prefixes. `passed_over` has the url of each
    subfolder that could not be listed, and the reason.
    """

    folders: dict[str, Folder]
    passed_over: dict[str, str]
    is_cut_short: bool = False

    def entries(self) -> Entries:
        """Return the photos of all folders, in the order of their paths."""
        runs = {path: own for one in self.folders.values() for path, own in one.runs.items()}
        return Entries.concatenate(runs[path] for path in sorted(runs))


def kind_of_file(name: str) -> str:
    """Return the kind under which a file is counted if it is passed over: its extension."""
    stem, _, ending = name.rpartition("/")[2].rpartition(".")
    return _kind_of_ending(ending if stem.strip(".") else "")


@lru_cache(256)
def _kind_of_ending(ending: str) -> str:
    return extension if _EXTENSION.fullmatch(extension := f".{ending.lower()}") else "no extension"


def walk_folders(
    root: str, read: FolderReader, exclusions: Exclusions, most_photos: float = math.inf
) -> FolderWalk:
    """Have `read` read the folders under `root`, a whole level of the tree at a time.

    Folders that the `exclusions` cover are not entered, whether by their own name or by a link.
    The walk is cut short once it has found more than `most_photos`, unless it is over by then.
    """
    visited: set[str] = set()
    known: dict[str, Folder] = {}
    walk, n_photos = FolderWalk({}, {}), 0

    def is_new(prefix: str) -> bool:
        target = real_path(posixpath.join(root, prefix))
        return not (target in visited or (prefix and root.startswith(os.path.join(target, ""))))

    def subfolders_to_read(prefix: str) -> Iterator[str]:
        for name, is_link in known[prefix].subfolders.items():
            path = posixpath.join(root, prefix, name)
            is_excluded = exclusions and any(map(exclusions.covering, (path, real_path(path))))
            if not (is_link or is_excluded or prefix.count("/") >= FOLDER_DEPTH.most):
                yield f"{prefix}{name}/"

    pending = deque([""])
    while pending:
        if not is_new(prefix := pending.popleft()):
            continue
        level = [] if prefix in known else [prefix, *pending]
        while level := [own for own in level if own not in known and is_new(own)]:
            for own, folder in read(level):
                if n_photos > most_photos:
                    return FolderWalk(known, {}, is_cut_short=True)
                known[own], n_photos = folder, n_photos + sum(map(len, folder.runs.values()))
            level = [below for own in level for below in subfolders_to_read(own)]
        visited.add(real_path(path := posixpath.join(root, prefix)))
        if error := known[prefix].error:
            reason = f"cannot list it: {error.strerror or error}"
            if not prefix or (is_remote(root) and not isinstance(error, PermissionError)):
                raise InputError(reason) from error
            walk.passed_over[to_url(path.removesuffix("/"))] = reason
        walk.folders[prefix] = known[prefix]
        for name, is_link in known[prefix].subfolders.items():
            below = posixpath.join(path, name)
            if exclusions and any(map(exclusions.leave_out, (below, real_path(below)))):
                continue
            if prefix.count("/") >= FOLDER_DEPTH.most:
                walk.passed_over[to_url(below)] = FOLDER_DEPTH.refusal
            else:  # Links go last, so that a folder reached both ways keeps its own name.
                (pending.append if is_link else pending.appendleft)(f"{prefix}{name}/")
    return walk


def read_folders(
    root: str,
    prefixes: Sequence[str],
    as_entries: Callable[[list[Photo], dict[str, FileState], Counter[str]], Entries],
) -> Iterator[tuple[str, Folder]]:
    """List some folders under `root`, and yield each with its prefix.

    `as_entries` gets a run of photos, with relative paths that use ``/``, what a server has told
    of the folder's files, and the `Folder.kinds`, from which it takes the files that it uses.
    """
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:
        for some in partition_all(4 * LISTINGS_AT_ONCE, prefixes):
            states: dict[str, FileState] = {}
            listings = [threads.submit(_list, posixpath.join(root, own), states) for own in some]
            for prefix, listed in zip(some, listings, strict=True):
                try:
                    children = listed.result()
                except OSError as error:
                    path = posixpath.join(root, prefix)
                    report_failure(to_url(path), partial(_list_again, path))
                    yield prefix, Folder({}, {}, Counter(), error)
                    continue
                folder, paths = _sorted_out(root, prefix, children)
                for run in _runs_of_photos(paths):
                    folder.runs[run[0].images[0]] = as_entries(run, states, folder.kinds)
                yield prefix, folder


def _list_again(folder: str) -> None:
    with file_errors():
        _list(folder, {})


def _sorted_out(root: str, prefix: str, children: dict[str, _Kind]) -> tuple[Folder, list[str]]:
    """Return a folder without its photos yet, and the relative paths of all that may matter."""
    target, folder, paths = real_path(posixpath.join(root, prefix)), Folder({}, {}, Counter()), []
    if prefix and _holds_no_photos(target, children):
        folder.kinds[_PROGRAM_DATA] += 1
        return folder, []
    possible = _possible_photos(target, children)
    left_out = children.keys() - {"", *possible}
    folder.kinds.update(_HIDDEN if name[0] == "." else _PROGRAM_DATA for name in left_out)
    for name in possible:
        if children[name] != "file":
            folder.subfolders[name] = children[name] == "link"
            paths.append(f"{prefix}{name}/")
        elif name.endswith(OVERLAY_SUFFIX):
            folder.kinds[_PROGRAM_DATA] += 1
        else:
            folder.kinds[kind_of_file(name)] += 1
            paths.append(prefix + name)
    return folder, paths


def files_under(folder: str, depth: int | None = None) -> Iterator[str]:
    """Yield the paths of the files that `walk_folders` looks at, down to `depth` subfolders."""
    visited: set[str] = set()

    def walk(path: str, levels: int) -> Iterator[str]:
        if (target := real_path(path)) in visited or folder.startswith(os.path.join(target, "")):
            return
        visited.add(target)
        children = _list(posixpath.join(path, ""), {})
        if path != folder and _holds_no_photos(target, children):
            return
        for name in _possible_photos(target, children):
            if children[name] == "file":
                yield posixpath.join(path, name)
            elif levels:
                yield from walk(posixpath.join(path, name), levels - 1)

    return walk(folder, FOLDER_DEPTH.most if depth is None else depth)


def _list(folder: str, states: dict[str, FileState]) -> dict[str, _Kind]:
    """List a folder whose path ends with a slash. What a server tells goes into `states` too."""
    if is_remote(folder):
        found: dict[str, _Kind] = {}
        for own in filesystem(folder).ls(folder, detail=True):
            name = posixpath.basename(own["name"])
            found[name] = "folder" if own["type"] == "directory" else "file"
            if state := listed_state(own):
                states[folder + name] = state
        return found
    # Unlike fsspec, this asks nothing about each file.
    with os.scandir(folder) as entries:
        return {entry.name: _kind_of(entry) for entry in entries}


def _kind_of(entry: os.DirEntry[str]) -> _Kind:
    if entry.is_symlink():
        return "link" if os.path.isdir(entry) else "file"
    return "folder" if entry.is_dir() else "file"


def _runs_of_photos(paths: list[str]) -> Iterator[list[Photo]]:
    """Group a folder's files into photos, and yield those in order, from subfolder to subfolder."""
    photos = {p.images[0]: p for p in group_photos(p for p in paths if not p.endswith("/"))}
    takeout_of = takeout_finder(paths)
    ordered = sorted([*photos, *(path for path in paths if path.endswith("/"))])
    for are_photos, run in groupby(ordered, photos.__contains__):
        for some in partition_all(PHOTOS_AT_ONCE, run if are_photos else ()):
            yield [
                photos[path]._replace(takeout=takeout)
                if (takeout := takeout_of(path))
                else photos[path]
                for path in some
            ]


def _holds_no_photos(folder: str, names: Collection[str]) -> bool:
    if _IMMICH_MARK in names and os.path.basename(folder) in _IMMICH_PREVIEWS:
        return True
    return not _NO_PHOTOS_MARKS.isdisjoint(names)


def _possible_photos(folder: str, names: Collection[str]) -> list[str]:
    """Return the files and subfolders of `folder` that may be photos, or hold some."""
    kept = [name for name in sorted(names) if name and not is_left_out(name.lower())]
    return without_program_data(folder, kept, names)


def is_left_out(name: str) -> bool:
    """Tell whether a name, in lower case, is hidden or belongs to the system or a program."""
    return name.startswith(".") or name in _SYSTEM_FOLDERS or is_preview_folder(name)
