"""Naming, reading and writing files, on local disk or wherever fsspec reaches.

A url is an absolute path or ``protocol://...``, with ``/`` between its parts on Windows too. It is
always valid Unicode: a local name that is not becomes a percent-encoded ``file://`` URL. Neither
``*`` nor ``::`` is special in it. It has no password: `to_url` and `resolve` take that out, and
`annotate_storage.passwords` keeps it for the login.
"""

import os
import posixpath
import re
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote, unquote_to_bytes

import fsspec

from annotate_dask.errors import InputError, LoginFailed, TooLarge, UnreadableImage
from annotate_dask.io import limits
from annotate_dask.io.atomic_write import replacing
from annotate_dask.io.failed_reads import report_failure
from annotate_storage.filesystems import filesystem_of, is_on_a_server
from annotate_storage.passwords import (
    LoginError,
    hide_passwords,
    login_of,
    split_password,
    take_password,
)

NO_SUCH_FILE = "no such file"
_PROTOCOL = re.compile(r"([a-z][a-z0-9+]+)://")
_LOCAL = fsspec.filesystem("file")
#: How many bytes past those asked for are fetched from a server. fsspec would take up to 50 MB.
_READ_AHEAD = 1 << 16
#: The file systems' names for a file's time. S3 gives it only to the second, but has a tag.
_TIMES = ("ETag", "mtime", "last_modified", "updated", "modify")


class FileState(NamedTuple):
    """A file's `stamp`, and the time at which it was `modified` if its server has told that."""

    stamp: str
    modified: float | None = None


#: Within `remembering`, the remote files that are known. None stands for a missing one.
_known: ContextVar[dict[str, FileState | None] | None] = ContextVar("known", default=None)


class OpenFile(NamedTuple):
    """A `file` of `size` bytes, from which parts are read."""

    file: BinaryIO
    size: int

    def part(self, start: int, size: int) -> bytes:
        """Return `size` bytes from the offset `start`, or fewer at the file's end."""
        self.file.seek(start)
        return self.file.read(min(size, self.size - start))


def read_bytes(url: str, limit: limits.SizeLimit = limits.LIST, size: int | None = None) -> bytes:
    """Return the content of the file at `url`, or raise `UnreadableImage` with the reason.

    A file that is over the `limit` is not read. Give its `size` if that is at hand.
    """
    limit.check(file_size(url) if size is None else size)
    with file_errors(url):
        return bytes(filesystem(url).cat_file(to_path(url)))


@contextmanager
def open_file(url: str) -> Iterator[OpenFile]:
    """Open a file that may be too large for `read_bytes`. Errors are raised as they are there."""
    path = to_path(url)
    with file_errors(url), filesystem(url).open(path, "rb", block_size=_READ_AHEAD) as file:
        # Seeking to the end would report a size of 0 if an SFTP server cannot tell it that way.
        yield OpenFile(file, getattr(file, "size", None) or filesystem(url).size(path) or 0)


def write_bytes(url: str, data: bytes, like: str | None = None) -> None:
    """Write a file whole or not at all.

    `like` is the url of the photo that the file describes, whose permissions then limit the file's.
    If root creates the file, it is given to that photo's owner.
    """
    path = to_path(url)
    with file_errors(url):
        if is_on_a_server(path):
            _write_to_server(path, data, like)
        elif is_remote(path):  # An object store shows an object only once it is whole.
            filesystem(path).pipe_file(path, data)
        else:
            with replacing(path, like and to_path(like)) as draft:
                draft.write_bytes(data)


def _write_to_server(url: str, data: bytes, like: str | None) -> None:
    server = filesystem(url)
    try:
        server.replace_file(url, data, like if like and login_of(like) == login_of(url) else None)
    except OSError as error:
        # As on a local disk, it is this one file that is passed over.
        raise UnreadableImage(f"could not be written: {error.strerror or error}") from error


def file_stamp(url: str) -> str:
    """Return a file's change stamp: a text made of its size and its modification time.

    While the stamp stays the same, the file need not be read again.
    """
    if "://" not in url:
        # This gives the same stamp as below, without fsspec's overhead for every file of every run.
        with suppress(OSError, ValueError):
            if stat.S_ISREG((own := os.stat(url)).st_mode):
                return f"{own.st_size}:{own.st_mtime}"
    return _state(url).stamp


def file_size(url: str) -> int:
    """Return a file's number of bytes, or 0 for a pipe and for a web server that does not tell."""
    if "://" not in url:
        with file_errors(url):
            return os.stat(url).st_size
    return size_in_stamp(file_stamp(url))


def size_in_stamp(stamp: str) -> int:
    """Return the size of the file that has this stamp, or 0 if it does not say."""
    return int(size) if (size := stamp.partition(":")[0]).isdigit() else 0


def modification_time(url: str) -> float | None:
    """Return when a file was last changed, in seconds since 1970, if its file system tells that."""
    if is_remote(path := to_path(url)) and (modified := _state(url).modified):
        return modified
    with file_errors(url), suppress(NotImplementedError):
        return float(filesystem(url).modified(path).timestamp())
    return None


def listed_state(info: Mapping[str, Any]) -> FileState | None:
    """Return a file's state from its line in a folder's listing, if that tells enough."""
    return _as_state(info) if info["type"] == "file" and info.keys() & _TIMES else None


@contextmanager
def remembering(listed: Iterable[tuple[str, FileState]]) -> Iterator[None]:
    """Within this block, ask a server about each file only once, and not about those `listed`."""
    token = _known.set(dict(listed))
    try:
        yield
    finally:
        _known.reset(token)


def _state(url: str) -> FileState:
    known, path = _known.get(), to_path(url)
    if known is None or not is_remote(path):
        known = {}
    with file_errors(url):
        if url not in known:
            with suppress(FileNotFoundError):
                if (kind := (info := filesystem(url).info(path))["type"]) != "file":
                    raise UnreadableImage("is a folder" if kind == "directory" else "is not a file")
                known[url] = _as_state(info)
        if (state := known.setdefault(url, None)) is None:
            raise FileNotFoundError(path)
    return state


def _as_state(info: Mapping[str, Any]) -> FileState:
    version = next((info[name] for name in _TIMES if name in info), info.get("created", ""))
    stamp = f"{info['size']}:{version}"
    time = info.get("LastModified") or info.get("mtime")
    # S3's listings may have fractions of a second, which its other answers lack.
    return FileState(stamp, time.timestamp() // 1 if isinstance(time, datetime) else None)


def is_there(url: str) -> bool:
    """Return whether a file, and not a folder, can be found at `url`."""
    try:
        return bool(file_stamp(url))
    except UnreadableImage:
        return False


def is_named(url: str) -> bool:
    """Return whether anything has the name `url`: a file, a folder, or even a broken link."""
    path = to_path(url)
    return bool(filesystem(url).exists(path)) if is_remote(path) else os.path.lexists(path)


def filesystem(url: str) -> fsspec.AbstractFileSystem:
    """Return the fsspec file system of `url`. Raises `LoginFailed` if its server refuses us."""
    try:
        return filesystem_of(url) if is_remote(to_path(url)) else _LOCAL
    except LoginError as error:
        raise LoginFailed(str(error)) from None


def login_problem(url: str) -> str | None:
    """Return why no login to the server of `url` is possible, and what to do about it.

    Returns None if the login works, is not needed, or the server does not answer.
    """
    with suppress(OSError, ImportError, ValueError):
        try:
            filesystem(url)
        except LoginFailed as error:
            return str(error)
    return None


def is_remote(path: str) -> bool:
    """Return whether a path starts with a protocol, such as ``s3://`` or ``sftp://``."""
    return bool(_PROTOCOL.match(path))


def is_inside(url: str, folder: str) -> bool:
    """Return whether `url` names something at any depth below the url `folder`."""
    return to_path(url).startswith(posixpath.join(to_path(folder), ""))


def to_path(url: str) -> str:
    """Convert a url to the path that its file system knows, by decoding any ``file://`` form."""
    if url.startswith("file://"):
        path = os.fsdecode(unquote_to_bytes(url.removeprefix("file://")))
        # In file:///C:/Photos, the path starts at the drive.
        return path[1:] if path.startswith("/") and os.path.splitdrive(path[1:])[0] else path
    return url


def to_url(path: str) -> str:
    """Convert a path to a url, which can be stored: it is valid Unicode and has no password."""
    path = take_password(path) if is_remote(path) else path.replace(os.sep, "/")
    return path if printable(path) == path else "file://" + quote(os.fsencode(path))


def printable(path: str) -> str:
    r"""Return `path` with each byte that is not UTF-8 written as ``\xNN``."""
    if path.isascii():
        return path
    return path.encode(errors=sys.getfilesystemencodeerrors()).decode(errors="backslashreplace")


def resolve(folder: str, name: str) -> str:
    """Return the url of `name`, which is absolute or relative to the path `folder`."""
    name = to_path(name)
    if is_remote(name):
        return take_password(name)
    if is_remote(folder) and not os.path.isabs(name):
        protocol, _, folder = folder.partition("://")
        return f"{protocol}://{posixpath.normpath(posixpath.join(folder, name))}"
    return to_url(os.path.normpath(os.path.join(folder, name)))


@contextmanager
def file_errors(url: str = "") -> Iterator[None]:
    """Raise a file system's errors within the block as `UnreadableImage`, with a plain reason.

    If `url` is remote, a failure of its server is raised as it is. That is no fault of the file,
    which must not be dropped for it.
    """
    try:
        yield
    except InputError:
        raise
    except LoginError as error:
        raise LoginFailed(str(error)) from None
    except (OSError, MemoryError, ValueError, ImportError) as error:
        is_about_file = isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError)
        if isinstance(error, OSError) and not is_about_file and is_remote(to_path(url)):
            raise
        if url:
            report_failure(url, partial(_read_a_little, url))
        raise _as_unreadable(error) from error


def _as_unreadable(error: Exception) -> UnreadableImage:
    match error:
        case FileNotFoundError():
            return UnreadableImage(NO_SUCH_FILE)
        case IsADirectoryError():
            return UnreadableImage("is a folder")
        case MemoryError():
            return TooLarge("too large for the memory that is free")
        case OSError(strerror=str(reason)):
            return UnreadableImage(reason.lower())
    return UnreadableImage(str(error))  # such as a protocol that is unknown or not installed


def _read_a_little(url: str) -> None:
    with open_file(url) as file:
        file.part(0, 1)


@contextmanager
def naming(url: str) -> Iterator[None]:
    """Raise errors about the file at `url` as an `InputError` that starts with the file's name."""
    try:
        with file_errors():
            yield
    except Exception as error:
        # Each object store's client has errors of its own.
        if not isinstance(error, InputError) and not is_remote(to_path(url)):
            raise
        # The reason may quote a URL too, such as a cell of a table.
        message = f"{printable(to_path(split_password(url)[0]))}: {hide_passwords(str(error))}"
        raise InputError(" ".join(message.splitlines())) from error
