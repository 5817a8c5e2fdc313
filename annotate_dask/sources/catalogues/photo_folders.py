"""Finding a catalogue's folders on this machine, though its paths may be those of another."""

from __future__ import annotations

import os
import posixpath
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from annotate_dask.io import files
from annotate_dask.sources.base import ListingOptions
from annotate_dask.sources.catalogues.program import Folder, Root


class PhotoFolders:
    """Works out where each folder of a catalogue is now, and lists it.

    Windows and macOS ignore case, and macOS stores accents in another Unicode form. So a name that
    is not there is also looked for in those spellings.

    Attributes
    ----------
    found : the path of each root that `find_root` has found.
    unused : the old paths in the setting `moved_folders` that no folder has matched.
    """

    def __init__(self, beside: str, options: ListingOptions, *, has_one_root: bool) -> None:
        self._beside, self._has_one_root = beside, has_one_root
        self._image_folder = options.image_folder and self._absolute(options.image_folder)
        moved = sorted(options.moved_folders, key=lambda pair: -len(_parts(pair[0])))
        self._moved = [
            (old, list(map(_key, _parts(old))), self._absolute(new)) for old, new in moved
        ]
        self.found: dict[Root, str] = {}
        self.unused = [old for old, _ in moved]
        self.names_in = lru_cache(64)(_names_in)

    def find_root(self, root: Root, samples: Collection[str]) -> None:
        """Look for the place that has the photos `samples`, whose paths start at `root`.

        A place that is only a guess must have most of them, since cameras reuse file names.
        """
        stated = [root.path] if os.path.isabs(root.path) and not root.volume else []
        stated += [self._absolute(path) for path in root.also_at]
        groups = (
            (self._within(self._image_folder, root), 0 if self._has_one_root else 0.5),
            (stated, 0),
            (_on_mounted_disks(root) if root.volume else (), 0.5),
            (self._within(self._beside, root), 0.5),
        )
        for places, least in groups:
            counts = {place: sum(self._has(_joined(place, s)) for s in samples) for place in places}
            if max(counts.values(), default=0) > least * len(samples):
                self.found[root] = max(counts, key=counts.__getitem__)
                return

    def moved_to(self, folder: Folder) -> str | None:
        """Return where the setting `moved_folders` says that a folder is, if it does."""
        root = folder.root
        starts = [_parts(root.path), [root.label], [root.volume or "", *_parts(root.path)]]
        for old, keys, new in self._moved:
            for parts in (start + _parts(folder.path) for start in starts):
                if list(map(_key, parts[: len(keys)])) == keys:
                    with suppress(ValueError):
                        self.unused.remove(old)
                    return _joined(new, *parts[len(keys) :])
        return None

    def find(self, folder: Folder) -> str | None:
        """Return the path of a folder on this machine, or None if it is not there."""
        start = self.found.get(folder.root)
        path = self.moved_to(folder) or (start and _joined(start, folder.path))
        return self._real(path) if path else None

    def real_name(self, folder: str, name: str) -> str | None:
        """Return a name as it is spelled in a folder that exists, or None if it is not there."""
        names = self.names_in(folder) or {}
        alike = names.get(_key(name), [])
        return name if name in alike else alike[0] if len(alike) == 1 else None

    def _real(self, path: str) -> str | None:
        if self.names_in(path) is not None:
            return path
        above, name = posixpath.split(path)
        if not name or above.endswith(":") or not (real_above := self._real(above)):
            return None
        real = self.real_name(real_above, name)
        path = _joined(real_above, real or name)
        return path if real and self.names_in(path) is not None else None

    def _has(self, path: str) -> bool:
        if files.is_there(files.to_url(path)):
            return True
        folder = self._real(posixpath.dirname(path))
        return bool(folder and self.real_name(folder, posixpath.basename(path)))

    def _within(self, folder: str | None, root: Root) -> Iterator[str]:
        """Yield the places in `folder` to which `root` may have been copied, with any parents."""
        if not folder:
            return
        parts = _parts(root.path)
        yield from (_joined(folder, *parts[n:]) for n in range(len(parts)) if ":" not in parts[n])
        if self._has_one_root or [_key(posixpath.basename(folder))] == list(map(_key, parts[-1:])):
            yield folder

    def _absolute(self, path: str) -> str:
        return (
            files.to_path(files.resolve(self._beside, os.path.expanduser(path))).rstrip("/") or "/"
        )


def root_names(roots: Sequence[Root]) -> dict[Root, str]:
    """Return what the names of each root's photos start with, which is nothing for a lone root."""
    names: dict[Root, str] = {}
    for root in roots:
        name = "".join(_parts(root.path)[-1:]).strip(":") or root.label or "photos"
        while name in names.values():
            name += "+"
        names[root] = name if len(roots) > 1 else ""
    return names


def _names_in(folder: str) -> dict[str, list[str]] | None:
    """Return a folder's names, grouped by `_key`, or None if it is missing or closed to us."""
    try:
        listing = files.filesystem(folder).ls(folder, detail=False)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    names: dict[str, list[str]] = {}
    for name in (posixpath.basename(path.rstrip("/")) for path in listing):
        names.setdefault(_key(name), []).append(name)
    return names


def _on_mounted_disks(root: Root) -> list[str]:
    import psutil

    disks = psutil.disk_partitions()
    # Linux has a link to each disk by its id, which tells a disk from its backup.
    device = os.path.realpath(f"/dev/disk/by-uuid/{root.volume}")
    disks.sort(key=lambda disk: os.path.realpath(disk.device) != device)
    mounts = [*(disk.mountpoint.replace(os.sep, "/") for disk in disks), "/"]
    return [_joined(mount, root.path) for mount in mounts]


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part]


def _joined(start: str, *below: str) -> str:
    parts = [part for path in below for part in path.split("/") if part]
    return posixpath.join(start, *parts) if parts else start.rstrip("/") or "/"


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
