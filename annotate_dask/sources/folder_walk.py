"""Finding the photos in a folder, by name alone."""

import os
import posixpath
import re
from collections import Counter, deque
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Literal, NamedTuple

from annotate_dask.errors import InputError
from annotate_dask.io.files import FileState, filesystem, is_remote, listed_state, to_url
from annotate_dask.io.limits import FOLDER_DEPTH
from annotate_dask.io.managed_folders import is_preview_folder, real_path, without_program_data
from annotate_dask.metadata.photo_groups import Photo, group_photos
from annotate_dask.metadata.takeout import takeout_finder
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

#: What a name in a folder is. A "link" leads to a folder, and a link to a file counts as a "file".
_Kind = Literal["file", "folder", "link"]


class FolderWalk(NamedTuple):
    """The result of walking a folder.

    `passed_over` has the url of each subfolder that could not be listed, and the reason. `states`
    has what a server's listings have told of its files, by their urls.
    """

    photos: Iterator[Photo]
    passed_over: dict[str, str]
    states: dict[str, FileState]


def kind_of_file(name: str) -> str:
    """Return the kind under which a file is counted if it is passed over: its extension."""
    extension = posixpath.splitext(name)[1].lower()
    return extension if _EXTENSION.fullmatch(extension) else "no extension"


def find_photos(
    root: str, exclusions: Exclusions | None = None, kinds: Counter[str] | None = None
) -> FolderWalk:
    """List the photos under `root`, in order, with relative paths that use ``/``.

    Folders that the `exclusions` cover are not entered, whether by their own name or by a link.
    To `kinds` is added each file by its `kind_of_file`, and all that is left out by the reason.
    """
    exclusions = exclusions or Exclusions()
    visited: set[str] = set()
    names_in: dict[str, list[str]] = {}
    passed_over: dict[str, str] = {}
    states: dict[str, FileState] = {}
    kinds = Counter() if kinds is None else kinds
    with ThreadPoolExecutor(LISTINGS_AT_ONCE) as threads:

        def listing(prefix: str) -> tuple[str, Future[dict[str, _Kind]]]:
            return prefix, threads.submit(_list, posixpath.join(root, prefix), states)

        pending = deque([listing("")])
        while pending:
            prefix, listed = pending.popleft()
            folder = posixpath.join(root, prefix)
            target = real_path(folder)
            if target in visited or (prefix and root.startswith(os.path.join(target, ""))):
                continue
            visited.add(target)
            try:
                children = listed.result()
            except OSError as error:
                reason = f"cannot list it: {error.strerror or error}"
                if not prefix or (is_remote(root) and not isinstance(error, PermissionError)):
                    raise InputError(reason) from error
                passed_over[to_url(folder.removesuffix("/"))] = reason
                continue
            if prefix and _holds_no_photos(target, children):
                kinds[_PROGRAM_DATA] += 1
                continue
            possible = _possible_photos(target, children)
            left_out = children.keys() - {"", *possible}
            kinds.update(_HIDDEN if name[0] == "." else _PROGRAM_DATA for name in left_out)
            names_in[prefix] = []
            for name in possible:
                if children[name] != "file":
                    path = posixpath.join(folder, name)
                    if exclusions and any(map(exclusions.leave_out, (path, real_path(path)))):
                        continue
                    if prefix.count("/") >= FOLDER_DEPTH.most:
                        passed_over[to_url(path)] = FOLDER_DEPTH.refusal
                        continue
                    # Links go last, so that a folder reached both ways keeps its own name.
                    add = pending.append if children[name] == "link" else pending.appendleft
                    add(listing(f"{prefix}{name}/"))
                    names_in[prefix].append(f"{name}/")
                elif name.endswith(OVERLAY_SUFFIX):
                    kinds[_PROGRAM_DATA] += 1
                else:
                    kinds[kind_of_file(name)] += 1
                    names_in[prefix].append(name)
    return FolderWalk(_in_order("", names_in), passed_over, states)


def files_under(folder: str, depth: int | None = None) -> Iterator[str]:
    """Yield the paths of the files that `find_photos` looks at, down to `depth` subfolders."""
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


def _in_order(prefix: str, names_in: dict[str, list[str]]) -> Iterator[Photo]:
    """Yield the photos in the order of their paths, grouping one folder at a time."""
    paths = [prefix + name for name in names_in.pop(prefix, ())]
    photos = {p.images[0]: p for p in group_photos(p for p in paths if not p.endswith("/"))}
    takeout_of = takeout_finder(paths)
    for path in sorted([*photos, *(path for path in paths if path.endswith("/"))]):
        if path in photos:
            yield photos[path]._replace(takeout=takeout_of(path))
        else:
            yield from _in_order(path, names_in)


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
