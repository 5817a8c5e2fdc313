"""Passwords of servers, kept apart from the URLs that are stored and shown.

A password is taken out of its URL where the URL enters the program. It is saved in a file that only
its user can read, as git and psql do, and is looked up again by the URL's *login*: the part before
the path, such as ``ftp://me@host:21``.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from annotate_storage.disk import rename

_PROTOCOL = r"[a-zA-Z][a-zA-Z0-9+]+://"
_USER = r"[^/:\[\n]*"
_HOST = r"(?:[^/@:#?\s\[]+|\[[^\]]*\])(?::\d*)?"
# People type passwords without percent-encoding, so one may hold any of / # ? : and @. It ends at
# the first @ that a host and a path follow, or else at the last @ before a slash or the end.
_PASSWORD = rf".*?(?=@{_HOST}/)|[^/\n]*(?=@)|.*?(?=@)"
_LOGIN = re.compile(rf"{_PROTOCOL}[^/]*")
# Digits and then a slash are a port, even if the path has an @.
_IN_URL = re.compile(rf"({_PROTOCOL}{_USER}):(?!\d*/)({_PASSWORD})")
# In a sentence, punctuation or a space may follow a port too. Our own advice spells out PASSWORD.
_IN_TEXT = re.compile(
    rf"(://{_USER}):(?!\d*/|PASSWORD@)"
    rf"(?:[^/\n]*(?=@{_HOST}/)|(?!\d*[:,.;'\")]*\s)(?:[^/\n]*|\S*?)(?=@))"
)
_SAVED_LINE = re.compile(rf"({_PROTOCOL}{_USER}):(.*)(@[^/@]*)/?")
_HEADING = "# The passwords of annotate-dask's sources, one a line: ftp://USER:PASSWORD@HOST\n"

#: The passwords that this process was given and that are not in the file, by login.
_unsaved: dict[str, str] = {}
#: On a worker, the passwords that each running command has lent it. They are never saved.
borrowed: dict[str, Mapping[str, str]] = {}


class LoginError(OSError):
    """No login to a server is possible, and waiting will not help. The message says what to do."""


def login_of(url: str) -> str:
    """Return the protocol, user, host and port of a URL without a password, or "" for a path."""
    return match[0] if (match := _LOGIN.match(url)) else ""


def split_password(url: str) -> tuple[str, str]:
    """Return the URL without its password, and the password, which is empty if it has none."""
    if "@" in url and (match := _IN_URL.match(url)):
        return match[1] + url[match.end() :], match[2]
    return url, ""


def with_password(login: str, password: str) -> str:
    """Insert a password into a login such as ``ftp://me@host``."""
    user, _, host = login.rpartition("@")
    return f"{user}:{password}@{host}"


def hide_passwords(text: str) -> str:
    """Remove the password of every URL in a message."""
    return _IN_TEXT.sub(r"\1", text) if "@" in text else text


def in_json(value: Any, change: Callable[[str], str]) -> Any:
    """Apply `change`, such as `hide_passwords`, to every text in a JSON value, keys included."""
    if isinstance(value, dict):
        return {change(key): in_json(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [in_json(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def take_password(url: str) -> str:
    """Return the URL without its password, which is remembered for later logins.

    A saved password is replaced only once the server accepts the new one, so that a typing mistake
    does not stop the nightly run.
    """
    url, password = split_password(url)
    if password and password != password_for(login := login_of(url)):
        _unsaved[login] = password
        if login not in saved_passwords():
            save_password(login)
    return url


def password_for(login: str) -> str | None:
    """Return the password for a login such as ``ftp://me@host``, or None if none is known.

    One that a command has lent to this Dask worker comes first, then one that this process took
    from a URL, and then one in the user's file of passwords.
    """
    if "@" not in login:
        return None
    places = (*reversed(list(borrowed.values())), _unsaved)
    given = next(filter(None, (place.get(login) for place in places)), None)
    return given or saved_passwords().get(login)


def save_password(login: str) -> None:
    """Move the password that this process was given for `login`, if any, into the user's file."""
    if (password := _unsaved.get(login)) is None:
        return
    path = password_file()
    try:
        _write(path, login, password)
    except OSError as error:
        _tell_once(
            f"The password for {login} cannot be saved in {path} ({error.strerror}). "
            "Later commands will need it again."
        )
    else:
        _unsaved.pop(login, None)
        _tell_once(f"The password for {login} is saved in {path}, which only you can read.")


def refusal(login: str) -> LoginError:
    """Forget the unsaved password of a refused login, and return the error for the user."""
    had_password = password_for(login) is not None
    _unsaved.pop(login, None)
    named = login if "@" in login else login.replace("://", "://USER@")
    example = with_password(named, "PASSWORD")
    problem = "refused the password" if had_password else "needs a password"
    return LoginError(
        f"the server {problem} for {login}. Give it once in the source's URL, as in "
        f"{example}/FOLDER, or write the line {example} in {password_file()}"
    )


def password_file() -> Path:
    """Return the path of the user's file of saved passwords, which need not exist."""
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "annotate-dask", "passwords")


def saved_passwords() -> Mapping[str, str]:
    """Read the passwords in the user's file, keyed by login."""
    path = password_file()
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        # A service's account may have no home that it can enter.
        return {}
    return _read(path, status.st_ino, status.st_mtime_ns, status.st_size)


@lru_cache(1)
def _read(path: Path, *version: int) -> dict[str, str]:
    """Parse the file of saved passwords, once for each `version` of it.

    The result is cached because a table of images may need a password for every row.
    """
    matches = map(_SAVED_LINE.fullmatch, _lines(path))
    return {match[1] + match[3]: match[2] for match in matches if match}


def _lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return [line.strip() for line in text.removesuffix("\n").split("\n")]


def _write(path: Path, login: str, password: str) -> None:
    """Set one login's password in the file of saved passwords, and keep all other lines."""
    from filelock import FileLock

    def is_replaced(line: str) -> bool:
        match = _SAVED_LINE.fullmatch(line)
        return match is not None and match[1] + match[3] == login

    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        lines = _lines(path) if path.exists() else _HEADING.splitlines()
        lines = [line for line in lines if not is_replaced(line)]
        text = "\n".join([*lines, with_password(login, password), ""])
        draft = path.with_suffix(".draft")
        draft.unlink(missing_ok=True)
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            os.fsync(file.fileno())
        rename(draft, path)


@lru_cache
def _tell_once(message: str) -> None:
    print(message, file=sys.stderr)
