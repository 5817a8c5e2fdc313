"""The base of the read-only files whose bytes are fetched from elsewhere as they are needed."""

import io
import os


class SeekableReader(io.RawIOBase):
    """A read-only file of `size` bytes. A subclass reads from `_position`, and advances it."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position
