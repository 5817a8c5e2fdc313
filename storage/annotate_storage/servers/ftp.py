"""Files on an FTP server."""

from __future__ import annotations

import errno
import ftplib
import io
import posixpath
import re
import selectors
import threading
from contextlib import suppress
from typing import Any, ClassVar, Self

from fsspec.implementations.ftp import FTPFile, FTPFileSystem

from annotate_storage.servers.base import SECONDS_TO_ANSWER, Access, FileServer, bare_path, too_open

#: The start of a line of ``ls -l`` for a plain file, with its permissions and its group.
_LISTED_FILE = re.compile(r"-([-rwxsStT]{9})\S*\s+\d+\s+\S+\s+(\S+)\s")
#: Each thread's connections, which close when it ends. Servers allow a client only a few.
_per_thread = threading.local()


class FtpServer(FileServer, FTPFileSystem):
    """fsspec's FTP file system, changed to tell refusals from missing files and to keep modes."""

    login_errors = (ftplib.error_perm,)
    other_errors = (ftplib.Error, EOFError)
    lost_errors = (EOFError,)
    # A server without the command MLST tells a file's size only by listing its whole folder.
    options: ClassVar[dict[str, Any]] = {"listings_expiry_time": 1, "timeout": SECONDS_TO_ANSWER}
    _knows_mlst = True

    def info(self, url: str, **options: Any) -> Any:
        return self._ask(self._info, self._strip_protocol(bare_path(url)))

    def ls(self, url: str, detail: bool = True, **options: Any) -> Any:
        self.invalidate_cache()
        return super().ls(url, detail, **options)

    def replace_file(self, url: str, data: bytes, like: str | None = None) -> None:
        try:
            super().replace_file(url, data, like)
        finally:
            self.invalidate_cache()

    def cat_file(self, url: str, *arguments: Any, **options: Any) -> Any:
        try:
            return super().cat_file(url, *arguments, **options)
        except FileNotFoundError as error:
            # fsspec reports every refusal as a missing file, and a sidecar that seems to be missing
            # would be overwritten.
            if not isinstance(error.__cause__, ftplib.error_perm):
                raise OSError(f"the server could not send {url}: {error.__cause__}") from None
            if not self._exists(url):
                raise
            raise PermissionError(errno.EACCES, "Permission denied") from None

    @classmethod
    def _instance(cls, **arguments: Any) -> Self:
        connections: dict[object, Self] = vars(_per_thread).setdefault("connections", {})
        if (key := tuple(arguments.items())) not in connections:
            connections[key] = cls(**arguments)
        return connections[key]

    def _info(self, path: str) -> dict[str, Any]:
        if path == "/":
            return {"name": path, "size": 0, "type": "directory"}
        if self._knows_mlst:
            try:
                line = self.ftp.sendcmd(f"MLST {path}").split("\n")[1].lstrip().partition(" ")[0]
            except ftplib.error_perm as error:
                # Any other refusal may be of a missing file or of a closed one. The listing tells.
                self._knows_mlst = not str(error).startswith(("500", "502"))
            else:
                facts = {k.lower(): v for k, v in re.findall(r"([^=;]+)=([^;]*);", line)}
                kind = "directory" if facts["type"].lower().endswith("dir") else facts["type"]
                return facts | {"name": path, "size": int(facts.get("size", 0)), "type": kind}
        for found in FTPFileSystem.ls(self, posixpath.dirname(path)):
            if found["name"] == path:
                return dict(found)
        raise FileNotFoundError(path)

    def _open(self, path: str, mode: str = "rb", block_size: int | None = None, **_: Any) -> Any:
        return _File(self, path, mode, block_size or self.blocksize)

    def _is_lost(self) -> bool:
        if self.ftp.sock is None:
            return True
        # Between commands, a server says nothing but that it hangs up.
        with selectors.DefaultSelector() as selector:
            selector.register(self.ftp.sock, selectors.EVENT_READ)
            return bool(selector.select(0))

    def _hang_up(self) -> None:
        self.ftp.close()

    def _connect(self) -> None:
        if hasattr(self, "ftp"):
            self.ftp.close()
        try:
            super()._connect()
        except BaseException:
            self.ftp.close()
            raise
        if self.tls is True:  # fsspec encrypts the data only on its first connection.
            self.ftp.prot_p()

    def _require_writable(self, path: str) -> None:
        if (access := self._access(path)) and not access.mode & 0o222:
            raise PermissionError(errno.EACCES, "Permission denied")

    def _upload(self, path: str, data: bytes) -> None:
        self.ftp.storbinary(f"STOR {path}", io.BytesIO(data))

    def _copy_access(self, model: str, draft: str, is_new: bool) -> None:
        wanted, found = self._access(model), self._access(draft)
        if not (wanted and found):  # A server on Windows has no modes.
            return
        mode = (wanted.for_sidecar() if is_new else wanted).mode_in(found.group)
        if mode != found.mode:
            with suppress(ftplib.error_perm):
                self.ftp.sendcmd(f"SITE CHMOD {mode:03o} {draft}")
            if (self._access(draft) or found).mode & ~mode & 0o066:
                raise too_open()

    def _rename(self, source: str, target: str) -> None:
        try:
            self.ftp.rename(source, target)
        except ftplib.error_perm as error:
            raise FileExistsError(errno.EEXIST, f"the server refused to rename: {error}") from None

    def _access(self, path: str) -> Access | None:
        """Ask for a file's mode and group by MLST or LIST. Return None if neither tells them."""
        with suppress(ftplib.error_perm):
            self.ftp.sendcmd("OPTS MLST type;size;modify;unix.mode;unix.gid;unix.group;")
            reply = self.ftp.sendcmd(f"MLST {path}").lower()
            facts = dict(re.findall(r"unix\.(mode|gid|group)=([^;]+);", reply))
            if "mode" in facts:
                return Access(int(facts["mode"], 8) & 0o777, facts.get("gid", facts.get("group")))
        lines: list[str] = []
        with suppress(ftplib.error_perm):
            self.ftp.retrlines(f"LIST {path}", lines.append)
        for line in lines:
            if line.endswith(path.rpartition("/")[2]) and (match := _LISTED_FILE.match(line)):
                bits = "".join("0" if letter in "-ST" else "1" for letter in match[1])
                return Access(int(bits, 2), match[2])
        return None


class _File(FTPFile):
    """fsspec's open file, which waits for its turn on the connection, and for a lost server."""

    def _fetch_range(self, start: int, end: int) -> Any:
        return self.fs._ask(super()._fetch_range, start, end)
