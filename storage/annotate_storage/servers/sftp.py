"""Files on an SFTP server, whose key is checked before any password is sent to it."""

from __future__ import annotations

import errno
import logging
import stat
from contextlib import suppress
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem
from paramiko.hostkeys import HostKeyEntry, InvalidHostKey
from paramiko.ssh_exception import NoValidConnectionsError

from annotate_storage.passwords import LoginError
from annotate_storage.servers import known_hosts
from annotate_storage.servers.base import SECONDS_TO_ANSWER, Access, FileServer, too_open

# Without a handler, paramiko prints a traceback for each failure that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class SftpServer(FileServer, SFTPFileSystem):
    """fsspec's SFTP file system, changed to check the server's key and to reconnect when needed."""

    login_errors = (paramiko.AuthenticationException,)
    other_errors = (paramiko.SSHException, paramiko.SFTPError, EOFError)
    lost_errors = (paramiko.SSHException, EOFError)

    def _connect(self) -> None:
        """Connect only if the server's key is in `known_hosts`. fsspec would accept any key."""
        if hasattr(self, "client"):
            self.client.close()
        options = {"timeout": SECONDS_TO_ANSWER, **self.ssh_kwargs}
        host, port = self.host.strip("[]").lower(), int(options.pop("port", known_hosts.SSH_PORT))
        name = known_hosts.entry_name(host, port)
        user = f"{options['username']}@" if "username" in options else ""
        self.client: paramiko.SSHClient = paramiko.SSHClient()
        # Of several keys of one type paramiko keeps the last, which is the newest.
        for key in known_hosts.trusted_keys(name):
            with suppress(paramiko.SSHException, InvalidHostKey, ValueError):  # It is damaged.
                if entry := HostKeyEntry.from_line(f"{name} {key}"):
                    self.client.get_host_keys().add(name, entry.key.get_name(), entry.key)
        self.client.set_missing_host_key_policy(_Refuse(f"ssh -p {port} {user}{host}"))
        try:
            self.client.connect(host, port, **options)
            self.ftp = self.client.open_sftp()
            self.ftp.sock.settimeout(SECONDS_TO_ANSWER)
        except BaseException as error:
            self.client.close()
            if isinstance(error, paramiko.BadHostKeyException):
                raise _changed_key(name, error.key) from None
            if isinstance(error, NoValidConnectionsError):
                raise ConnectionError(error.strerror) from None
            # With neither a password nor a key to try, paramiko raises its most general error.
            if "No authentication methods available" in str(error):
                raise paramiko.AuthenticationException from None
            raise

    def _is_lost(self) -> bool:
        transport = self.client.get_transport()
        return bool(not (transport and transport.is_active()) or self.ftp.sock.closed)

    def _hang_up(self) -> None:
        self.client.close()

    def _real_path(self, path: str) -> str:
        with suppress(FileNotFoundError):
            if stat.S_ISLNK(self.ftp.lstat(path).st_mode or 0):
                return str(self.ftp.normalize(path))
        return path

    def _upload(self, path: str, data: bytes) -> None:
        try:
            super()._upload(path, data)
        except OSError as error:
            if str(error) != "Failure":  # OpenSSH says no more than that of a full disk.
                raise
            raise OSError("the server reports a failure; its disk may be full") from None

    def _copy_access(self, model: str, draft: str, is_new: bool) -> None:
        original, found = self.ftp.stat(model), self.ftp.stat(draft)
        if original.st_mode is None or found.st_mode is None:
            return
        # Only root may give a file away, but its owner may choose among their own groups.
        for owner in (original.st_uid, found.st_uid):
            if (found.st_uid, found.st_gid) != (owner, original.st_gid):
                with suppress(OSError):
                    self.ftp.chown(draft, owner, original.st_gid)
                    break
        wanted = Access(original.st_mode & 0o777, original.st_gid)
        mode = (wanted.for_sidecar() if is_new else wanted).mode_in(self.ftp.stat(draft).st_gid)
        with suppress(OSError):
            self.ftp.chmod(draft, mode)
        if (self.ftp.stat(draft).st_mode or 0) & ~mode & 0o066:
            raise too_open()

    def _rename(self, source: str, target: str) -> None:
        # OpenSSH's extension replaces the target. The protocol's own renaming refuses to.
        with suppress(OSError):
            self.ftp.posix_rename(source, target)
            return
        try:
            self.ftp.rename(source, target)
        except OSError as error:
            raise FileExistsError(errno.EEXIST, f"the server refused to rename: {error}") from None


class _Refuse(paramiko.MissingHostKeyPolicy):
    """A host key policy that refuses an unknown server, and names the `command` that adds it."""

    def __init__(self, command: str) -> None:
        self._command = command

    def missing_host_key(self, client: Any, hostname: str, key: paramiko.PKey) -> None:
        raise LoginError(
            f"the server {hostname} is not in {known_hosts.FILES[0]}, so no password was sent to "
            f"it. Its key is {key.fingerprint}. If that is your server's key, run "
            f"`{self._command}` once and answer yes"
        )


def _changed_key(name: str, key: paramiko.PKey) -> LoginError:
    return LoginError(
        f"the key of the server {name} differs from the one in {known_hosts.FILES[0]}, so no "
        f"password was sent to it: another machine may be posing as it. If its owner confirms the "
        f'key {key.fingerprint}, run `ssh-keygen -R "{name}"`, and then connect once with `ssh`'
    )
