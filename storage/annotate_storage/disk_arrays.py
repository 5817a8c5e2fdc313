"""Reading a record's large matrix from disk at each use, so that it takes no memory in between."""

from __future__ import annotations

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from annotate_storage.records import Record
from annotate_storage.store import Damaged

#: A block of rows fits in the processor's cache, so that whoever gets it finds it there.
BLOCK_BYTES = 768 << 10
#: Reading one row by itself costs about as much as reading this many bytes more.
SEEK_BYTES = 16 << 10


class DiskArray:
    """The matrix `name` of a record, whose rows are read from a file when they are asked for.

    Its checksum is verified at first, and again whenever its file has changed. A matrix that is
    compressed, or is not on this machine, is fetched once into a temporary file without a name.
    """

    def __init__(self, record: Record, name: str) -> None:
        self._record, self._name, self._lock = record, name, threading.Lock()
        self._path = record.plain_file(name)
        self._stamp = self._stamp_now()
        matrix = record.read(name)
        self.shape, self.dtype, self._row_bytes = matrix.shape, matrix.dtype, matrix[0].nbytes
        if self._path is None:
            self._copy: Any = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            weakref.finalize(self, self._copy.close)
            matrix.tofile(self._copy)

    def __len__(self) -> int:
        return int(self.shape[0])

    def __getitem__(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        with self._open() as file:
            if len(rows) * SEEK_BYTES > len(self) * self._row_bytes:
                return self._read(file, 0, np.empty(self.shape, self.dtype))[rows]
            size, found = self._row_bytes, []
            for start in (rows.astype(np.int64) * size).tolist():
                file.seek(start)
                found.append(file.read(size))
        self._require(len(data := b"".join(found)) == len(rows) * size)
        return np.frombuffer(data, self.dtype).reshape(len(rows), self.shape[1])

    def blocks(self) -> Iterator[NDArray[Any]]:
        """Yield all rows in order, a block at a time. Each block overwrites the one before."""
        block = np.empty((-(-BLOCK_BYTES // self._row_bytes), self.shape[1]), self.dtype)
        with self._open() as file:
            for start in range(0, len(self), len(block)):
                yield self._read(file, start, block[: len(self) - start])

    def _read(self, file: FileIO, row: int, into: NDArray[Any]) -> NDArray[Any]:
        file.seek(row * self._row_bytes)
        self._require(file.readinto(into.data) == into.nbytes)
        return into

    def _require(self, is_whole: bool) -> None:
        if not is_whole:
            path = f"{self._record.path}/{self._name}"
            raise Damaged(self._record.store, path, "it is cut short")

    @contextmanager
    def _open(self) -> Iterator[FileIO]:
        if self._path is None:
            with self._lock:
                yield self._copy
            return
        if (stamp := self._stamp_now()) != self._stamp:
            self._record.read(self._name)
            self._stamp = stamp
        # The file is not kept open, or Windows would not let a run remove it.
        with FileIO(self._path) as file:
            yield file

    def _stamp_now(self) -> tuple[int, int] | None:
        try:
            found = os.stat(self._path) if self._path else None
        except FileNotFoundError:  # Reading the record then reports the damage.
            return None
        return found and (found.st_size, found.st_mtime_ns)
