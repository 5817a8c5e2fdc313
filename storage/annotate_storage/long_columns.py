"""Keeping a large table's text in temporary files, from which the system pages it in as needed.

Paths and ids are nine tenths of a catalogue. In a file they take no memory until they are read, and
the system can take that memory back at any time. The files have no name, so nobody else can open
them, and they vanish with the process however it ends.
"""

from __future__ import annotations

import mmap
import sys
import tempfile
import threading
import weakref
from typing import IO, Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

#: A column with fewer rows stays in memory.
FEWEST_ROWS_ON_DISK = 1 << 15

_mapped: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_lock = threading.Lock()


class ColumnBuilder:
    """Joins arrays into one contiguous array of the type `kind`, in a file if it is a long text."""

    def __init__(self, kind: pa.DataType) -> None:
        self._kind = pa.large_string() if kind == pa.string() else kind
        self._waiting, self._n_rows = [pa.array([], self._kind)], 0
        self._file: IO[bytes] | None = None
        self._lengths: list[NDArray[Any]] = []
        self._validities: list[pa.Array] = []

    def add(self, rows: pa.ChunkedArray) -> None:
        """Append some rows."""
        self._waiting += rows.cast(self._kind).chunks
        self._n_rows += len(rows)
        if self._kind == pa.large_string() and self._n_rows >= FEWEST_ROWS_ON_DISK:
            for texts in filter(len, self._waiting):
                offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :]
                lengths = np.diff(offsets[: len(texts) + 1])
                self._write((texts.buffers()[2] or b"")[offsets[0] : offsets[len(texts)]])
                self._lengths.append(lengths.astype(np.min_scalar_type(lengths.max())))
                self._validities.append(texts.is_valid())
            self._waiting = []

    def finish(self) -> pa.Array:
        """Return the whole column. The builder cannot be used afterwards."""
        if self._file is None:
            waiting, self._waiting = self._waiting, []
            return pa.concat_arrays(waiting)
        with self._file as file:
            # The texts are followed by the offset of each, as Arrow has them.
            self._write(bytes(-file.tell() % 8))
            edge, offsets = file.tell(), np.zeros(1, np.int64)
            self._write(offsets)
            for lengths in self._lengths:
                self._write(offsets := offsets[-1] + lengths.cumsum(dtype=np.int64))
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with _lock:
            _mapped.add(mapped)
        data, validity = pa.py_buffer(mapped), pa.concat_arrays(self._validities).buffers()[1]
        return pa.Array.from_buffers(self._kind, self._n_rows, [validity, data[edge:], data[:edge]])

    def _write(self, data: Any) -> None:
        try:
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from None


def page_out() -> None:
    """Give back the memory that the columns in files take. They are paged in at their next use."""
    if sys.platform != "win32":
        with _lock:
            for mapped in _mapped:
                mapped.madvise(mmap.MADV_DONTNEED)
