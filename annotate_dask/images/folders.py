"""Finding the photos in a folder, by name alone."""

import os
import posixpath
from collections import deque
from collections.abc import Iterator

from annotate_dask.errors import InputError
from annotate_dask.images.files import filesystem, is_remote, printable
from annotate_dask.images.photos import Photo, group_photos

#: The file that marks a folder of our own pictures, such as regions and overlays.
OUTPUT_MARK = ".annotate-output"
OVERLAY_SUFFIX = ".overlay.jpg"
OWN_FOLDER_MARKS = frozenset({"annotate-store.json", OUTPUT_MARK})

_SYSTEM_FOLDERS = frozenset(
    {"@eadir", "@__thumb", "@recycle", "#recycle", "#snapshot", "__macosx"}
    | {"$recycle.bin", "system volume information", "lost+found"}
)
_LIGHTROOM_PREVIEWS = ".lrdata"


def find_photos(root: str) -> Iterator[Photo]:
    """The photos under `root`, with relative paths that use ``/``, in no set order."""
    fs = filesystem(root)
    pending = deque([""])
    visited: set[str] = set()
    while pending:
        prefix = pending.popleft()
        folder = posixpath.join(root, prefix)
        if not is_remote(root):
            target = os.path.join(os.path.realpath(folder), "")
            if target in visited or (prefix and root.startswith(target)):
                continue
            visited.add(target)
        try:
            listing = fs.ls(folder, detail=True, refresh=True)
        except OSError as error:
            # Going on would make its images look deleted.
            reason = error.strerror or error
            raise InputError(f"cannot list {printable(prefix) or 'it'}: {reason}") from error
        children = {posixpath.basename(info["name"]): info for info in listing}
        if prefix and not OWN_FOLDER_MARKS.isdisjoint(children):
            continue
        files = []
        for name, info in sorted(children.items()):
            if not name or _is_left_out(name.lower()):
                continue
            if info["type"] == "directory":
                pending.appendleft(f"{prefix}{name}/")
            elif info.get("islink") and fs.isdir(info["name"]):
                # Links go last, so that a folder reached both ways keeps its own name.
                pending.append(f"{prefix}{name}/")
            elif not name.endswith(OVERLAY_SUFFIX):
                files.append(prefix + name)
        yield from group_photos(files)


def _is_left_out(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS or name.endswith(_LIGHTROOM_PREVIEWS)
