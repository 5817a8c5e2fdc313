"""Calling decoders in a child process, so that a file that crashes one does not end the run."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from annotate_dask.errors import UnreadableImage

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


def isolated(function: Callable[..., T], *args: Any) -> T:
    """Call ``function(*args)`` in this thread's child process, and return its result.

    The function must be importable, and its exceptions are raised here. Raises `UnreadableImage` if
    it crashes the process twice.
    """
    # Try twice, because the first crash may have had another cause than this file.
    for _ in range(2):
        if getattr(_per_thread, "child", None) is None:
            _per_thread.child = _Child()
        child, _per_thread.child = _per_thread.child, None
        try:
            error, result = child.call(function, args)
        except _HUNG_UP:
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
        )
        weakref.finalize(self, _stop, self.process)
        if sys.platform == "linux" and self.process.stdin:
            import fcntl

            with suppress(OSError):  # A user's pipes have a limit together.
                fcntl.fcntl(self.process.stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        try:
            self.call(int, ())
        except _HUNG_UP as error:
            raise RuntimeError("the decoding process did not start") from error

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        requests, answers = self.process.stdin, self.process.stdout
        assert requests is not None
        assert answers is not None
        pickle.dump((function, args), requests, pickle.HIGHEST_PROTOCOL)
        requests.flush()
        return pickle.load(answers)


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
            function, args = pickle.load(sys.stdin.buffer)
            answer: tuple[Exception | None, Any]
            try:
                answer = None, function(*args)
            except Exception as error:
                answer = error, None
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
