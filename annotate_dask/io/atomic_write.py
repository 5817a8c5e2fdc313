"""Replacing a local file's content atomically, while keeping its owner, permissions and links."""

import errno
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from annotate_dask.io.permissions import AnyPath, copy_permissions, create_private, restrict
from annotate_storage.disk import rename, sync_file


@contextmanager
def replacing(path: AnyPath, like: AnyPath | None = None) -> Iterator[Path]:
    """Yield a draft to write, which then becomes the content of `path`, whole or not at all.

    The draft is hidden in the same folder, and has the same suffix. A file that exists keeps its
    owner, group, mode, extended attributes, access lists and hard links, and a symbolic link is
    followed.

    `like` is the photo that the file describes. Neither the file nor its draft is ever more open
    than the photo. A new file gets the photo's permissions, and if root creates it, its owner.
    """
    target = Path(os.path.realpath(path))
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    with _folder(target.parent, like), _spare_name(target) as draft:
        if like is not None and target.is_file():
            restrict(target, like)
        if like is not None or target.is_file():
            create_private(draft)
        yield draft
        sync_file(draft)
        if not target.is_file():
            if like is not None:
                _give_to_owner(draft, like)
                copy_permissions(draft, like)
                restrict(draft, like)
            rename(draft, target)
        elif _copy_attributes(draft, target):
            rename(draft, target)
        else:
            _rewrite_in_place(target, draft)


@contextmanager
def _folder(folder: Path, like: AnyPath | None) -> Iterator[None]:
    """Make `folder` and its missing parents, and remove them again if the block fails."""
    missing = [path for path in (folder, *folder.parents) if not path.exists()]
    with ExitStack() as undo:
        for path in reversed(missing):
            path.mkdir(exist_ok=True)
            undo.callback(_remove_if_empty, path)
            if like is not None:
                _give_to_owner(path, like)
        if like is not None:
            # A new folder is restricted too, since its sidecars' names reveal those of the photos.
            for path, model in zip(missing, Path(like).parents, strict=False):
                restrict(path, model)
        yield
        undo.pop_all()


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def _spare_name(target: Path) -> Iterator[Path]:
    spare = _hidden_beside(target)
    try:
        yield spare
    finally:
        spare.unlink(missing_ok=True)


def _hidden_beside(target: Path) -> Path:
    return target.with_name(f".annotate-{secrets.token_hex(4)}{target.suffix}")


def _give_to_owner(new: Path, like: AnyPath) -> None:
    """When running as root, give the file `new` to the owner of the file `like`.

    That user would otherwise be locked out of it.
    """
    if sys.platform != "win32" and os.geteuid() == 0:
        # A network share may not let root give files away.
        with suppress(OSError):
            model = os.stat(like)
            os.chown(new, model.st_uid, model.st_gid)


def _copy_attributes(draft: Path, target: Path) -> bool:
    """Copy the owner, permissions and extended attributes of `target` to `draft`, if possible.

    Returns whether renaming the draft over the target would then change nothing but the content.
    """
    old = target.stat()
    # Python reaches extended attributes and access lists on Linux alone.
    if sys.platform == "linux":
        with suppress(OSError):
            if (old.st_uid, old.st_gid) != (draft.stat().st_uid, draft.stat().st_gid):
                os.chown(draft, old.st_uid, old.st_gid)
            wanted, present = _attributes(target), _attributes(draft)
            for name in present.keys() - wanted.keys():
                os.removexattr(draft, name)
            for name, value in wanted.items() - present.items():
                os.setxattr(draft, name, value)
            draft.chmod(stat.S_IMODE(old.st_mode))
            return old.st_nlink == 1
    copy_permissions(draft, target)
    return False


if sys.platform == "linux":

    def _attributes(path: Path) -> dict[str, bytes]:
        try:
            return {name: os.getxattr(path, name) for name in os.listxattr(path)}
        except OSError as error:
            if error.errno == errno.ENOTSUP:
                return {}
            raise


def _rewrite_in_place(target: Path, draft: Path) -> None:
    """Write the draft's content into the target itself, which keeps its links and attributes.

    Meanwhile the draft stands in under the target's name, so that no reader finds half a file.
    """
    before, after = target.read_bytes(), draft.read_bytes()
    original = _hidden_beside(target)
    try:
        os.link(target, original)
    except OSError:  # Without hard links, the name is vacant between this renaming and the next.
        rename(target, original)
    try:
        rename(draft, target)
        _overwrite(original, after)
    except BaseException:
        if not draft.exists():
            # If this fails too, the stand-in stays, which is at least whole.
            _overwrite(original, before)
        _restore(original, target)
        raise
    _restore(original, target)


def _restore(original: Path, target: Path) -> None:
    if target.exists() and target.samefile(original):
        original.unlink()
    else:
        rename(original, target)


def _overwrite(path: Path, content: bytes) -> None:
    """Write over a file without emptying it first, so that a full disk has room to restore it."""
    with path.open("rb+") as file:
        file.write(content)
        file.truncate()
        os.fsync(file.fileno())
