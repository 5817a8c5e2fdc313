"""What FTP, SFTP and SMB have in common: the login, URLs as paths, and replacing a file whole."""

from __future__ import annotations

import errno
import posixpath
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from fsspec import AbstractFileSystem

from annotate_storage import passwords
from annotate_storage.silence import GaveUp, Silence

T = TypeVar("T")

#: A server that sends nothing for this long is taken to have lost the connection.
SECONDS_TO_ANSWER = 30
_SECONDS_BETWEEN_TRIES = 1
_UNREACHABLE = (errno.EHOSTDOWN, errno.EHOSTUNREACH, errno.ENETDOWN, errno.ENETUNREACH)


class Access(NamedTuple):
    """Who may use a file on a Unix server. FTP may give the group by name, and SFTP by number."""

    mode: int
    group: Any

    def for_sidecar(self) -> Access:
        """Derive a sidecar's access from its photo's: editable by the owner, and not executable.

        Originals are often kept read-only, but a sidecar is there to be edited.
        """
        return self._replace(mode=self.mode & 0o666 | 0o600)

    def mode_in(self, group: Any) -> int:
        """Return the mode with which a file of `group` is open to no more people than this one."""
        if group == self.group:
            return self.mode
        common = self.mode >> 3 & self.mode & 0o7
        return self.mode & 0o700 | common << 3 | common


class FileServer(AbstractFileSystem):
    """A mixin for fsspec's file systems that adds logging in, whole URLs and safe replacement.

    A subclass lists it before the fsspec class. fsspec's own methods want a bare path, and would
    cut a URL's file name at # or ?.

    Each thread keeps its connection. If a server that has answered goes away, reading waits for it
    as long as `Silence` allows, and connects again.
    """

    #: The errors with which the protocol's library reports a wrong or missing password.
    login_errors: ClassVar[tuple[type[Exception], ...]]
    #: The library's errors that are not an `OSError`.
    other_errors: ClassVar[tuple[type[Exception], ...]]
    #: Those of them that mean that the connection is lost.
    lost_errors: ClassVar[tuple[type[Exception], ...]] = ()
    #: Further arguments for fsspec's class.
    options: ClassVar[dict[str, Any]] = {}
    _login: str

    @classmethod
    def log_in(cls, login: str) -> Self:
        """Connect to a server such as ``ftp://me@host``, with the password that is known for it."""
        arguments = cls._get_kwargs_from_urls(login) | cls.options
        if password := passwords.password_for(login):
            arguments["password"] = password

        def connect() -> Any:
            with cls._login_errors(login):
                server = cls._instance(**arguments)
                server._login = login
                with server._in_use:
                    server._reconnect_if_lost()
            return server

        server: Self = _patiently(login, connect)
        passwords.save_password(login)
        return server

    def info(self, url: str, **options: Any) -> Any:
        return self._ask(super().info, bare_path(url), **options)

    def infos(self, folder: str, names: Collection[str]) -> Any:
        """List a folder, to learn of its files `names` at once."""
        return self.ls(folder)

    def ls(self, url: str, detail: bool = True, **options: Any) -> Any:
        return self._ask(super().ls, bare_path(url), detail, **options)

    def open(self, url: str, *arguments: Any, **options: Any) -> Any:
        return self._ask(super().open, bare_path(url), *arguments, **options)

    def cat_file(self, url: str, *arguments: Any, **options: Any) -> Any:
        return self._ask(super().cat_file, bare_path(url), *arguments, **options)

    def rm_file(self, url: str) -> None:
        with self._plain_errors():
            super().rm_file(bare_path(url))

    def modified(self, url: str) -> Any:
        return self._ask(super().modified, bare_path(url))

    def replace_file(self, url: str, data: bytes, like: str | None = None) -> None:
        """Write a file whole or not at all, by writing a hidden draft beside it and renaming that.

        A file that exists keeps its permissions. A new one is no more open than the file `like`.
        """
        with self._plain_errors():
            target = self._real_path(bare_path(url))
            is_new = not self._exists(target)
            if not is_new:
                self._require_writable(target)
            model = (like and bare_path(like)) if is_new else target
            draft = _hidden_beside(target, "draft")
            try:
                # The draft gets its permissions while it is still empty.
                self._upload(draft, b"")
                if model:
                    self._copy_access(model, draft, is_new)
                self._upload(draft, data)
                # A server may confirm an upload that was cut short.
                if self.cat_file(draft) != data:
                    raise OSError(errno.EIO, "the server did not store all of the file")
                self._put_in_place(draft, target, is_new)
            except BaseException:
                self._discard(draft)
                raise

    def _put_in_place(self, draft: str, target: str, is_new: bool) -> None:
        try:
            self._rename(draft, target)
        except FileExistsError:
            if is_new:
                raise
            # This server does not rename onto a file, so the old one steps aside first.
            old = _hidden_beside(target, "old")
            try:
                self._rename(target, old)
                self._rename(draft, target)
            except BaseException:
                self._put_back(old, target)
                raise
            self._discard(old)

    def _put_back(self, old: str, target: str) -> None:
        try:
            self._connect()
            if self._exists(target):
                self._discard(old)
            else:
                self._rename(old, target)
        except Exception as error:
            raise OSError(errno.EIO, f"it could not be replaced, and may now be {old}") from error

    def _discard(self, path: str) -> None:
        """Remove a file of ours if that is possible. The connection may be what has failed."""
        try:
            self.rm_file(path)
        except Exception:
            with suppress(Exception):
                self._connect()
                self.rm_file(path)

    def _exists(self, path: str) -> bool:
        """Tell whether a file exists. Unlike fsspec's `exists`, this lets other errors through."""
        self.invalidate_cache()
        try:
            self.info(path)
        except FileNotFoundError:
            return False
        return True

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        """Turn the library's errors into Python's own, such as `FileNotFoundError`."""
        try:
            yield
        except OSError as error:
            if not error.errno:
                raise
            # SMB has one class for all its errors.
            raise OSError(error.errno, error.strerror) from None
        except self.lost_errors as error:
            raise ConnectionError(str(error) or "the server closed the connection") from None
        except self.other_errors as error:
            raise OSError(str(error)) from None

    @classmethod
    def _instance(cls, **arguments: Any) -> Self:
        """Return this thread's connection. fsspec keeps one for each thread, and forever."""
        return cls(**arguments)

    @cached_property
    def _in_use(self) -> threading.RLock:
        """A lock for the connection, since an open file may be handed to another thread."""
        return threading.RLock()

    def _ask(self, request: Callable[..., T], *arguments: Any, **options: Any) -> T:
        """Make a request that does no harm if it is repeated, until the server has answered it."""

        def attempt() -> T:
            with self._in_use:
                with self._login_errors(self._login):
                    self._reconnect_if_lost()
                try:
                    with self._plain_errors():
                        return request(*arguments, **options)
                except OSError as error:
                    if isinstance(error, GaveUp) or not (_is_silence(error) or self._is_lost()):
                        raise
                    self._hang_up()
                    raise ConnectionError(str(error) or "the server does not answer") from None

        return _patiently(self._login, attempt)

    @classmethod
    @contextmanager
    def _login_errors(cls, login: str) -> Iterator[None]:
        try:
            yield
        except cls.login_errors:
            raise passwords.refusal(login) from None
        except cls.other_errors as error:
            raise ConnectionError(f"cannot connect to {login}: {error}") from None

    def _reconnect_if_lost(self) -> None:
        if self._is_lost():
            self._connect()

    def _is_lost(self) -> bool:
        """Tell, without sending anything, whether either side has hung up."""
        return False

    def _hang_up(self) -> None:
        """Close the connection, which may be dead without this side knowing."""

    def _real_path(self, path: str) -> str:
        """Resolve a symbolic link, if the protocol can."""
        return path

    def _require_writable(self, path: str) -> None:
        """Raise `PermissionError` for a read-only file, which renaming would replace regardless."""
        self.open(path, "r+b").close()

    def _upload(self, path: str, data: bytes) -> None:
        with self.open(path, "wb") as file:
            file.write(data)

    def _copy_access(self, model: str, draft: str, is_new: bool) -> None:
        """Give the draft the permissions of `model`: the old file, or for a new one its photo."""
        raise NotImplementedError

    def _rename(self, source: str, target: str) -> None:
        """Rename within one folder. A refusal to replace `target` raises `FileExistsError`."""
        raise NotImplementedError


def too_open() -> PermissionError:
    """Return the error for a new file whose permissions the server does not let us restrict."""
    return PermissionError(
        errno.EACCES, "the server does not let its permissions be set, so others could read it"
    )


def _patiently(login: str, attempt: Callable[[], T]) -> T:
    """Call `attempt` until the server answers. One that has never answered is not waited for."""
    silence = Silence.of(f"the server at {login}")
    while True:
        started = time.monotonic()
        try:
            result = attempt()
        except GaveUp:
            raise
        except OSError as error:
            if not _is_silence(error):
                silence.ends()
            if not (_is_silence(error) and silence.has_answered):
                raise
            is_first_failure = not silence.seconds
            silence.goes_on(time.monotonic() - started)
            time.sleep(0 if is_first_failure else _SECONDS_BETWEEN_TRIES)
        else:
            silence.ends()
            return result


def _is_silence(error: OSError) -> bool:
    return isinstance(error, ConnectionError | TimeoutError) or error.errno in _UNREACHABLE


def bare_path(url: str) -> str:
    """Return the part of a URL that follows its server."""
    url = passwords.split_password(url)[0]
    return url.removeprefix(passwords.login_of(url))


def _hidden_beside(path: str, suffix: str) -> str:
    return posixpath.join(posixpath.dirname(path), f".annotate-{secrets.token_hex(4)}.{suffix}")
