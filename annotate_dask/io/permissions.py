"""Keeping a file that we write no more open than the photo that it describes.

A file is "more open" than another if someone can read it who cannot read the other.

Modes and groups are followed on Linux and macOS, and POSIX access control lists (ACLs) on Linux,
where Python can reach them. On Windows a new file has the permissions of its folder.
"""

from __future__ import annotations

import errno
import os
import stat
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

AnyPath = str | os.PathLike[str]

_ACL = "system.posix_acl_access"
#: An entry of a Linux ACL has a tag, permission bits, and the id of a user or group.
_ACL_HEADER_BYTES, _ACL_ENTRY = 4, struct.Struct("<HHI")
_NAMED_USER, _OWNING_GROUP, _NAMED_GROUP, _OTHERS = 0x02, 0x04, 0x08, 0x20
_EVERYONE_ELSE = (_OTHERS, 0)


class _Audience(NamedTuple):
    """Who may read a file or enter a folder, apart from its owner, who can always allow that.

    The users and groups in `allowed` and `denied` are pairs of an ACL tag and an id.
    """

    owner: int
    allowed: frozenset[tuple[int, int]]
    denied: frozenset[tuple[int, int]]

    @classmethod
    def of(cls, path: AnyPath) -> _Audience:
        status = os.stat(path)
        needed = stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
        group_bits, owning_group = status.st_mode >> 3, (_NAMED_GROUP, status.st_gid)
        rights = {_EVERYONE_ELSE: status.st_mode, owning_group: group_bits}
        # Where there is an ACL, the mode's group bits are the most that any entry grants.
        for tag, bits, number in _ACL_ENTRY.iter_unpack(_acl_of(path)[_ACL_HEADER_BYTES:]):
            if tag == _OWNING_GROUP:
                rights[owning_group] = bits & group_bits
            elif tag in (_NAMED_USER, _NAMED_GROUP):
                rights[tag, number] = bits & group_bits
        allowed = frozenset(who for who, bits in rights.items() if bits & needed)
        return cls(status.st_uid, allowed, frozenset(rights) - allowed)

    @classmethod
    def of_group(cls, status: os.stat_result) -> _Audience:
        """Return the audience that a file would have if only its group could read it."""
        group = (_NAMED_GROUP, status.st_gid)
        return cls(status.st_uid, frozenset({group}), frozenset({_EVERYONE_ELSE}))

    def is_within(self, other: _Audience) -> bool:
        """Return whether `other` admits everyone that this admits, whoever is in which group."""
        if not other.denied or not self.allowed:
            return True
        # A group's denial counts only against everyone else, and a user's also against groups.
        binding = {
            who for who in other.denied if who[0] == _NAMED_USER or _EVERYONE_ELSE in self.allowed
        }
        owners = {(_NAMED_USER, other.owner), (_NAMED_USER, self.owner)}
        return self.allowed <= other.allowed | owners and binding <= self.denied


def create_private(path: Path) -> None:
    """Create an empty file that only its owner can open, whatever its folder's default ACL."""
    path.touch(0o600, exist_ok=False)


def copy_permissions(path: AnyPath, like: AnyPath) -> None:
    """Give a file the group, mode and ACL of the file `like`, as far as the system allows.

    Its owner can always write it: originals are often read-only, but a sidecar is there to be
    edited. Nothing changes if `like` is not a local file.
    """
    if sys.platform == "win32":
        return
    with suppress(OSError):
        model, acl = os.stat(like), _acl_of(like)
        os.chmod(path, 0o600)
        with suppress(OSError):
            os.chown(path, -1, model.st_gid)
        mode, barriers = model.st_mode & 0o666, _barriers(path, like)
        is_public = not any(barrier.denied for barrier in barriers)
        if not all(map(barriers[0].is_within, barriers)):
            # A folder on the way to `like` keeps out people whom its own permissions let in.
            group = _Audience.of_group(model)
            mode &= 0o660 if not acl and all(map(group.is_within, barriers)) else 0o600
            acl = b""
        if os.stat(path).st_gid != model.st_gid or not _set_acl(path, acl):
            # The group's bits would mean other people here, so it gets only what everyone had.
            _set_acl(path, b"")
            common = mode & mode >> 3 & 0o7 if is_public else 0
            mode = common << 3 | common
        os.chmod(path, mode | 0o600)


def is_more_open(path: AnyPath, like: AnyPath) -> bool:
    """Return whether the permissions of `path` let in someone who cannot reach the file `like`.

    The folders on the way to `like` count too, unless `path` lies in them as well. The answer is
    False if either is not a local file.
    """
    if sys.platform == "win32":
        return False
    with suppress(OSError):
        audience = _Audience.of(path)
        return not all(map(audience.is_within, _barriers(path, like)))
    return False


def one_of_each_audience(paths: Iterable[str]) -> Iterator[str]:
    """Yield `paths`, without each file that has the folder and permissions of an earlier one.

    This saves calls of `is_more_open`, which looks at every folder above a file, and so is slow for
    a whole collection.
    """
    seen = set()
    for path in paths:
        try:
            own = os.lstat(path)
            audience = os.path.dirname(path), own.st_mode, own.st_uid, own.st_gid, _acl_of(path)
        except (OSError, ValueError):
            yield path
            continue
        if audience not in seen or stat.S_ISLNK(own.st_mode):
            seen.add(audience)
            yield path


def restrict(path: AnyPath, like: AnyPath) -> None:
    """Take away the permissions that make a file or folder more open than the file `like`.

    Raises `PermissionError` if it stays so, as another user's file does.
    """
    if not is_more_open(path, like):
        return
    if os.path.isfile(path) and not _Audience.of(path).denied:
        copy_permissions(path, like)
    for kept_bits in (0o7770, 0o7700):
        if is_more_open(path, like):
            with suppress(OSError):
                os.chmod(path, os.stat(path).st_mode & kept_bits)
    # A memory card has no permissions, but is usually mounted in a private folder.
    if all(is_more_open(own, like) for own in (path, *Path(os.path.realpath(path)).parents)):
        reason = "more people could read it than can read the photo, and that cannot be changed"
        raise PermissionError(errno.EACCES, reason, os.fspath(path))


def _barriers(path: AnyPath, like: AnyPath) -> list[_Audience]:
    """List who may open the file `like`, and each folder above it that does not hold `path`."""
    model, shared = Path(os.path.realpath(like)), Path(os.path.realpath(path)).parents
    return [_Audience.of(own) for own in (model, *model.parents) if own not in shared]


def _acl_of(path: AnyPath) -> bytes:
    if sys.platform == "linux":
        try:
            return os.getxattr(path, _ACL)
        except OSError as error:
            if error.errno not in (errno.ENODATA, errno.ENOTSUP):
                raise
    return b""


def _set_acl(path: AnyPath, acl: bytes) -> bool:
    """Replace any ACL that the file has inherited. Returns False if its disk holds no ACLs."""
    if sys.platform == "linux":
        if _acl_of(path):
            os.removexattr(path, _ACL)
        if acl:
            with suppress(OSError):
                os.setxattr(path, _ACL, acl)
    return _acl_of(path) == acl
