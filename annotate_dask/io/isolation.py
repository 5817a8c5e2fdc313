"""Calling decoders in a child process, so that a file that crashes one does not end the run."""

from __future__ import annotations

import io
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple, TypeVar

from annotate_dask.errors import UnreadableImage
from annotate_dask.io.seekable import SeekableReader

if TYPE_CHECKING:
    from annotate_dask.io.files import OpenFile

T = TypeVar("T")

_per_thread = threading.local()
# On Windows, writing to a closed pipe is a plain OSError.
_HUNG_UP = OSError, EOFError, pickle.UnpicklingError
_START = "import sys; sys.path[:] = sys.argv[1:]; from {} import _serve; _serve()"
# A larger pipe, and memory that the child reuses, keep handing a large file over from taking longer
# than hashing it.
_PIPE_BYTES = 1 << 20
_VARIABLES = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}
#: The child reads a file in blocks of this size, and keeps the last few.
_BLOCK_BYTES, _BLOCKS_KEPT = 1 << 18, 128


def isolated(function: Callable[..., T], *args: Any, file: OpenFile | None = None) -> T:
    """Call ``function(*args)`` in this thread's child process, and return its result.

    The function must be importable, and its exceptions are raised here. Raises `UnreadableImage` if
    it crashes the process twice.

    With a `file`, the function gets a stand-in for it as its first argument, and this process reads
    the parts that it asks for. The child thus needs no path, no password and no connection.
    """
    # Try twice, because the first crash may have had another cause than this file.
    for _ in range(2):
        if getattr(_per_thread, "child", None) is None:
            _per_thread.child = _Child()
        child, _per_thread.child = _per_thread.child, None
        try:
            error, result = child.call(function, args, file)
        except _HungUp:
            status = child.process.wait()
            continue
        # The child is reused only after it has answered, since an interrupted call would leave its
        # answer for the next one.
        _per_thread.child = child
        if error:
            raise error
        return result
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    raise UnreadableImage(f"crashes its decoder ({cause})")


class _HungUp(Exception):
    """The child has ended without an answer."""


class _BlockWanted(NamedTuple):
    number: int


class _Child:
    """A Python process that runs the calls sent to it through a pipe.

    `multiprocessing` cannot be used, because Dask's workers are daemons, to which it allows no
    children.
    """

    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-c", _START.format(__name__), *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _VARIABLES,
            # Ctrl-C would give a traceback while the child starts. It ends when its pipe closes.
            process_group=None if sys.platform == "win32" else 0,
        )
        weakref.finalize(self, _stop, self.process)
        if sys.platform == "linux" and self.process.stdin:
            import fcntl

            with suppress(OSError):  # A user's pipes have a limit together.
                fcntl.fcntl(self.process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        try:
            self.call(int, ())
        except _HungUp as error:
            raise RuntimeError("the decoding process did not start") from error

    def call(
        self, function: Callable[..., Any], args: tuple[Any, ...], file: OpenFile | None = None
    ) -> Any:
        answer = self._exchange((function, args, file and file.size))
        while isinstance(answer, _BlockWanted):
            assert file is not None
            answer = self._exchange(file.part(answer.number * _BLOCK_BYTES, _BLOCK_BYTES))
        return answer

    def _exchange(self, message: Any) -> Any:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests is not None
        assert answers is not None
        try:
            _send(message, requests)
            return pickle.load(answers)
        except _HUNG_UP as error:
            raise _HungUp from error


class _ParentsFile(SeekableReader):
    """The child's stand-in for a file of `size` bytes that its parent has open."""

    def __init__(self, size: int, answers: BinaryIO) -> None:
        super().__init__(size)
        self._answers = answers
        self._block = lru_cache(_BLOCKS_KEPT)(self._ask_for)

    def readinto(self, buffer: Any) -> int:
        number, start = divmod(self._position, _BLOCK_BYTES)
        block = self._block(number) if self._position < self._size else b""
        part = block[start : start + len(buffer)]
        buffer[: len(part)] = part
        self._position += len(part)
        return len(part)

    def close(self) -> None:
        self._block.cache_clear()

    def _ask_for(self, number: int) -> bytes:
        _send(_BlockWanted(number), self._answers)
        return bytes(pickle.load(sys.stdin.buffer))


def _send(message: Any, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def _stop(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a library prints must not get among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(*_HUNG_UP), answers:
        while True:
            function, args, size = pickle.load(sys.stdin.buffer)
            answer: tuple[Exception | None, Any]
            try:
                if size is None:
                    answer = None, function(*args)
                else:
                    with io.BufferedReader(_ParentsFile(size, answers)) as file:
                        answer = None, function(file, *args)
            except Exception as error:
                answer = error, None
            _send(answer, answers)
