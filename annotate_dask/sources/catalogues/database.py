"""Reading an SQLite database that another program may have open, without disturbing that program.

SQLite's own read-only mode will not do. It takes locks, is refused by a program's exclusive lock,
and makes files beside the database. Its immutable mode misses what is still in the write-ahead log,
and copying a database of many gigabytes is slow. So SQLite gets a virtual file system that opens
the real files only for reading, and keeps whatever SQLite writes in memory. SQLite then applies the
log, or rolls back an unfinished transaction, as it would after a crash.

Without a lock, the program may change the files during a read. That read is then done again.
"""

from __future__ import annotations

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from io import BytesIO
from tempfile import SpooledTemporaryFile
from typing import IO, Any, TypeVar
from uuid import uuid4

import apsw

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.io import files

T = TypeVar("T")

#: How long to go on trying while the program keeps changing the database, and the pause between.
PATIENCE_SECONDS, PAUSE_SECONDS = 30.0, 0.05
#: A file up to this size is copied into memory, which leaves a writer less time to interfere.
SMALL_BYTES = 64 << 20
#: The endings of a database's files, and the length of each one's header. A header changes when a
#: transaction commits, when the write-ahead log starts over, and when the journal is discarded.
_HEADER_BYTES = {"": 100, "-wal": 32, "-journal": 28}
#: The smallest size of an SQLite page.
_BLOCK_BYTES = 512


@contextmanager
def read_database(
    paths: Mapping[str, str], extract: Callable[[apsw.Connection], T]
) -> Iterator[tuple[apsw.Connection, T]]:
    """Call `extract` on one consistent state of some databases, given by their schema names.

    Yields the connection and the result. Within the block, query only the temporary tables that
    `extract` has made. Raises `InputError` if a database is damaged, or never stands still.
    """
    # SQLite keeps the log beside the file that a link leads to.
    paths = {
        k: path if files.is_remote(path) else os.path.realpath(path) for k, path in paths.items()
    }
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        with ExitStack() as stack:
            view = _View(list(paths.values()), stack)
            try:
                connection = stack.enter_context(closing(view.connect(paths)))
                extracted = extract(connection)
            except (apsw.Error, InputError) as error:
                if view.is_consistent():
                    raise _explained(error) from error
            else:
                if view.is_consistent():
                    yield connection, extracted
                    return
        if time.monotonic() > deadline:
            raise InputError("its program keeps writing to it: try again when that is idle")
        time.sleep(PAUSE_SECONDS)


def _explained(error: Exception) -> InputError:
    match error:
        case InputError():
            return InputError(str(error))
        case apsw.NotADBError():
            return InputError("is not a catalogue of Lightroom Classic, digiKam or darktable")
        case apsw.SQLError():
            return InputError(f"is from a version of its program that cannot be read ({error})")
    return InputError(
        f"is damaged, as a copy may be that was made while its program wrote to it ({error})"
    )


class _View(apsw.VFS):
    """The virtual file system, which has the files that some databases had at its start."""

    def __init__(self, databases: list[str], stack: ExitStack) -> None:
        self._name = f"annotate-{uuid4()}"
        super().__init__(self._name, base="")
        stack.callback(self.unregister)
        self._databases, self._is_copy = databases, True
        self._at_start = self._stamps()
        self._files = {path: _Overlay(self._open(path, stack)) for path in databases}
        for path in (path + end for path in databases for end in _HEADER_BYTES if end):
            with suppress(FileNotFoundError):
                self._files[path] = _Overlay(self._open(path, stack))
        self._is_copy = self._is_copy and self._stamps() == self._at_start

    def connect(self, paths: Mapping[str, str]) -> apsw.Connection:
        connection = apsw.Connection(paths["main"], apsw.SQLITE_OPEN_READWRITE, self._name)
        connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        # In this mode SQLite needs no shared-memory file for the log. The lock is only pretended.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE").fetchall()
        connection.execute("PRAGMA temp_store = MEMORY")
        for schema in paths.keys() - {"main"}:
            connection.execute("ATTACH ? AS ?", (paths[schema], schema))
        return connection

    def is_consistent(self) -> bool:
        """Return whether all that SQLite has read so far belongs to one state of the files."""
        return self._is_copy or self._stamps() == self._at_start

    def _open(self, path: str, stack: ExitStack) -> IO[bytes]:
        if files.is_remote(path):
            file = stack.enter_context(files.filesystem(path).open(path, "rb"))
        else:
            file = stack.enter_context(open(path, "rb"))  # noqa: SIM115
            if os.fstat(file.fileno()).st_size > SMALL_BYTES:
                self._is_copy = False
                return file
        copy = stack.enter_context(SpooledTemporaryFile(SMALL_BYTES))  # noqa: SIM115
        shutil.copyfileobj(file, copy)
        file.close()
        return copy

    def _stamps(self) -> list[Any]:
        return [_stamp(path, end) for path in self._databases for end in _HEADER_BYTES]

    def xFullPathname(self, name: str) -> str:
        return name

    def xAccess(self, pathname: str, flags: int) -> bool:
        # While a transaction over two databases is open, a further file of any name says so.
        return pathname in self._files or ("-mj" in pathname and os.path.exists(pathname))

    def xOpen(self, name: Any, flags: list[int]) -> Any:
        path = name.filename() if isinstance(name, apsw.URIFilename) else name
        flags[1] = flags[0]
        return self._files.get(path) or _Overlay(BytesIO())

    def xDelete(self, filename: str, syncdir: bool) -> None:
        self._files.pop(filename, None)


def _stamp(database: str, ending: str) -> Any:
    """Return what must stay the same of a database's file during a read, or None if it is absent.

    The log may grow, since what is added after a read has started is not looked at.
    """
    path = database + ending
    try:
        stamp = files.file_stamp(files.to_url(path))
        if files.is_remote(path):
            return stamp
        with open(path, "rb") as file:
            return None if ending else stamp, file.read(_HEADER_BYTES[ending])
    except (FileNotFoundError, UnreadableImage) as error:
        if isinstance(error.__cause__ or error, FileNotFoundError):
            return None
        raise


class _Overlay:
    """A file as SQLite sees it: the real one, under the blocks that SQLite has written."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._size = file, file.seek(0, os.SEEK_END)
        self._written: dict[int, bytearray] = {}

    def xRead(self, amount: int, offset: int) -> bytes:
        amount = max(0, min(amount, self._size - offset))
        if not self._written:
            self._file.seek(offset)
            return self._file.read(amount)
        blocks = b"".join(map(self._block, _block_numbers(offset, amount)))
        return blocks[offset % _BLOCK_BYTES :][:amount]

    def xWrite(self, data: Any, offset: int) -> None:
        numbers, start = _block_numbers(offset, len(data)), offset % _BLOCK_BYTES
        blocks = bytearray().join(map(self._block, numbers))
        blocks[start : start + len(data)] = data
        for n, number in enumerate(numbers):
            self._written[number] = blocks[n * _BLOCK_BYTES : (n + 1) * _BLOCK_BYTES]
        self._size = max(self._size, offset + len(data))

    def _block(self, number: int) -> bytes | bytearray:
        if number in self._written:
            return self._written[number]
        self._file.seek(number * _BLOCK_BYTES)
        return self._file.read(_BLOCK_BYTES).ljust(_BLOCK_BYTES, b"\0")

    def xTruncate(self, size: int) -> None:
        self._size = size

    def xFileSize(self) -> int:
        return self._size

    def xSectorSize(self) -> int:
        return _BLOCK_BYTES

    def _say_no(self, *_: Any) -> bool:
        return False

    def _do_nothing(self, *_: Any) -> None:
        pass

    xCheckReservedLock = xDeviceCharacteristics = xFileControl = _say_no
    xClose = xLock = xUnlock = xSync = _do_nothing


def _block_numbers(offset: int, length: int) -> range:
    return range(offset // _BLOCK_BYTES, -(-(offset + length) // _BLOCK_BYTES))
