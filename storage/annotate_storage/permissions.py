"""Who may read and write a store on a local disk.

A store holds a preview of every photo, so a new one is private unless its folder was made for a
group. From then on each new file is as open as the manifest, whatever the writer's umask. An owner
can therefore share a store, or close it, with one ``chmod -R``.
"""

from __future__ import annotations

import os
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_READ_AND_WRITE, _READ = 0o666, 0o444


class Permissions(NamedTuple):
    """The mode of a store's files, and the user and group that they belong to."""

    mode: int
    user: int
    group: int

    @classmethod
    def of_store(cls, manifest: Path) -> Permissions:
        """Read a store's permissions from its manifest file, or set up a new store's folder."""
        try:
            model = manifest.stat()
        except FileNotFoundError:
            return set_up_folder(manifest.parent)
        return cls(model.st_mode & _READ_AND_WRITE | stat.S_IWUSR, model.st_uid, model.st_gid)

    def make_folder(self, path: Path) -> None:
        """Make a folder of the store, and any that are missing above it."""
        if not path.is_dir():
            self.make_folder(path.parent)
            # On Windows, the mode 0o700 would replace the rights that a folder inherits.
            path.mkdir(0o777 if sys.platform == "win32" else 0o700, exist_ok=True)
            may_enter = (self.mode & _READ) >> 2
            self._apply(path, self.mode | may_enter | path.stat().st_mode & stat.S_ISGID)

    def write_file(self, path: Path, data: bytes) -> None:
        """Write a new file, which is at no moment more open than the store."""
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
        self._apply(path, self.mode)

    def _apply(self, path: Path, mode: int) -> None:
        if sys.platform == "win32":
            return
        try:
            # The superuser gives its files to the store's owner, who could not read them otherwise.
            os.chown(path, self.user if os.geteuid() == 0 else -1, self.group)
        except OSError:
            # These rights would go to some other group, unless they are the mask of an ACL.
            if not _has_default_acl(path.parent):
                mode &= ~stat.S_IRWXG
        with suppress(OSError):  # Memory cards and some shares have no modes.
            path.chmod(mode)


def set_up_folder(folder: Path) -> Permissions:
    """Make a store's folder if need be, and close it to all but its owner and any chosen group."""
    is_new = not folder.exists()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    own = folder.stat()
    if is_new:
        above = folder.parent
        for_group = above.stat().st_mode & stat.S_IRWXG if _passes_on_its_group(above) else 0
    else:
        for_group = own.st_mode & stat.S_IRWXG if _is_made_for_a_group(folder) else 0
    # Another user's folder cannot be changed. What we put into it is still closed to others.
    with suppress(OSError):
        folder.chmod(stat.S_IRWXU | for_group | own.st_mode & stat.S_ISGID)
    return Permissions((stat.S_IRWXU | for_group) & _READ_AND_WRITE, own.st_uid, own.st_gid)


def _is_made_for_a_group(folder: Path) -> bool:
    """Tell whether a folder's group rights were chosen on purpose, and not by a usual umask."""
    if sys.platform == "win32":
        return False
    own = folder.stat()
    is_closed_to_others = not own.st_mode & stat.S_IRWXO
    is_handed_over = own.st_gid != os.getegid() and own.st_mode & 0o022 == stat.S_IWGRP
    return is_closed_to_others or is_handed_over or _passes_on_its_group(folder)


def _passes_on_its_group(folder: Path) -> bool:
    """Tell whether a folder has the set-group-ID bit or a default ACL, as shared folders do."""
    return bool(folder.stat().st_mode & stat.S_ISGID) or _has_default_acl(folder)


def _has_default_acl(folder: Path) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return "system.posix_acl_default" in os.listxattr(folder)
    return False
