"""The keys of the SSH servers that this user trusts, as OpenSSH keeps them.

paramiko's own reader gives up at a line with a marker such as ``@revoked``.
"""

from __future__ import annotations

import hmac
import os
from base64 import b64decode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

SSH_PORT = 22
FILES = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")

#: On a worker, the keys that each running command trusts, by `entry_name`.
borrowed: dict[str, Mapping[str, Sequence[str]]] = {}


def entry_name(host: str, port: int | None) -> str:
    """Return the name under which OpenSSH's file `known_hosts` lists a server."""
    host = host.strip("[]").lower()
    return host if port in (None, SSH_PORT) else f"[{host}]:{port}"


def entry_name_of(login: str) -> str:
    """Return the name in `known_hosts` for a login such as ``sftp://me@host:2222``."""
    parts = urlsplit(login)
    return entry_name(parts.hostname or "", parts.port)


def trusted_keys(name: str) -> list[str]:
    """List the keys that are trusted for the server of this `entry_name`, without revoked ones.

    Each key is its type and its base64 text, separated by a space.
    """
    keys = [key for lent in list(borrowed.values()) for key in lent.get(name, ())]
    revoked = set()
    for fields in _entries():
        if fields[0] == "@revoked":
            revoked.add(" ".join(fields[2:4]))
        elif any(_is_entry_for(listed, name) for listed in fields[0].split(",")):
            keys.append(" ".join(fields[1:3]))
    return [key for key in keys if key not in revoked]


def _entries() -> Iterator[list[str]]:
    for path in map(os.path.expanduser, FILES):
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            lines = Path(path).read_text(encoding="utf-8", errors="replace").splitlines()
            yield from (fields for fields in map(str.split, lines) if len(fields) >= 3)


def _is_entry_for(listed: str, name: str) -> bool:
    if not listed.startswith("|1|"):
        return listed.lower() == name
    try:
        salt, digest = map(b64decode, listed.removeprefix("|1|").split("|"))
    except ValueError:  # The hashed name is damaged.
        return False
    return hmac.digest(salt, name.encode(), "sha1") == digest
