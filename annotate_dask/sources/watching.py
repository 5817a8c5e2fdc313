"""Noticing that the photos in a local folder, or their keywords, have changed."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from watchfiles import Change, watch

from annotate_dask.images.formats import has_media_suffix
from annotate_dask.io.managed_folders import is_preview_folder
from annotate_dask.metadata.photo_groups import TEXT_SUFFIX, XML_SUFFIX, XMP_SUFFIX
from annotate_dask.sources.folder_walk import OWN_FOLDER_MARKS, files_under, kind_of_file

#: How long `changes_in` waits for news before it says that there is none.
MILLISECONDS_TO_WAIT = 1000
#: Where the system reports no changes, the files are looked at in turn, at about this rate, and
#: at most this often.
FILES_PER_SECOND, SECONDS_BETWEEN_LOOKS = 100, 5
#: A watch that has failed is tried again after this long, or at once if it had lasted as long.
SECONDS_TO_RETRY = 30
#: The file systems on which other machines make changes that this one is not told of.
_SHARED = re.compile(r"nfs\d?|cifs|smb\w*|afpfs|webdav|9p|drvfs|vboxsf|virtiofs|ceph|fuse\..*")
_KEYWORD_SUFFIXES = (XMP_SUFFIX, TEXT_SUFFIX, XML_SUFFIX, ".json")


def changes_in(folder: str, stop: threading.Event) -> Iterator[bool]:
    """Yield about once a second whether the folder's photos may have changed, until `stop` is set.

    It also says yes after any time in which it was not watching, as when a disk was unplugged.
    """
    polls, unwatched_since = _is_shared(folder), time.monotonic()
    while not stop.is_set():
        started, has_begun = time.monotonic(), False
        try:
            for has_changed in _watch(folder, stop, polls):
                # The first answer itself takes a second.
                was_blind = time.monotonic() - unwatched_since > 3 * MILLISECONDS_TO_WAIT / 1000
                yield has_changed or (was_blind and not has_begun)
                has_begun = True
        except (OSError, RuntimeError):
            # A system's limit on watched folders stops the start. A strange name may come later.
            is_over_limit = not (has_begun or polls) and os.path.isdir(folder)
            polls |= is_over_limit
            if not is_over_limit and time.monotonic() - started < SECONDS_TO_RETRY:
                stop.wait(SECONDS_TO_RETRY if os.path.isdir(folder) else SECONDS_BETWEEN_LOOKS)
        unwatched_since = float("-inf")


def matters(change: Change, path: str, folder: str) -> bool:
    """Tell whether a change to the file or subfolder at `path` can change the result of a run."""
    names = Path(os.path.relpath(path, folder)).parts
    if not names or any(name[0] == "." or is_preview_folder(name.lower()) for name in names):
        return False
    if has_media_suffix(path) or path.lower().endswith(_KEYWORD_SUFFIXES):
        return not _is_in_own_folder(Path(folder), names)
    # A subfolder that comes or goes as a whole is reported without its files.
    is_a_folder = os.path.isdir(path) or (
        change == Change.deleted and not kind_of_file(names[-1]).startswith(".")
    )
    return is_a_folder and change != Change.modified and not _is_in_own_folder(Path(folder), names)


def _is_in_own_folder(folder: Path, names: tuple[str, ...]) -> bool:
    """Tell whether a path leads through a store, which every run changes, or through its output."""
    above = (folder.joinpath(*names[:n]) for n in range(1, len(names) + 1))
    return any(os.path.exists(own / mark) for own in above for mark in OWN_FOLDER_MARKS)


def _watch(folder: str, stop: threading.Event, polls: bool) -> Iterator[bool]:
    """Yield whether there are changes, until the folder is replaced, as by mounting a disk."""
    identity = _identity(folder)
    n_files = sum(1 for _ in files_under(folder)) if polls else 0
    for changes in watch(
        folder,
        watch_filter=None,
        debounce=MILLISECONDS_TO_WAIT,
        step=MILLISECONDS_TO_WAIT // 4,
        rust_timeout=MILLISECONDS_TO_WAIT,
        yield_on_timeout=True,
        stop_event=stop,
        force_polling=polls or None,
        poll_delay_ms=round(1000 * max(SECONDS_BETWEEN_LOOKS, n_files / FILES_PER_SECOND)),
        ignore_permission_denied=True,
    ):
        if _identity(folder) != identity:
            return
        yield any(matters(change, path, folder) for change, path in changes)


def _identity(folder: str) -> tuple[int, int]:
    found = os.stat(folder)
    return found.st_dev, found.st_ino


def _is_shared(folder: str) -> bool:
    """Tell whether the folder is on a network share, or has one within it."""
    path = Path(folder)
    mounts = {Path(one.mountpoint): one.fstype for one in psutil.disk_partitions(all=True)}
    own = next((mounts[above] for above in (path, *path.parents) if above in mounts), "")
    within = (kind for point, kind in mounts.items() if point.is_relative_to(path))
    return any(map(_SHARED.fullmatch, (own, *within)))
