"""Child processes that end with their owner, on systems with signals and without.

The owner holds the other end of the child's standard input. It closes that to ask the child to
stop, and the system closes it when the owner dies.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

# Ctrl-C reaches the owner alone, which decides when the child stops.
_APART: dict[str, Any]
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _APART = {"start_new_session": True}


def start_child(
    *arguments: str, variables: Mapping[str, str] | None = None, **streams: Any
) -> subprocess.Popen[str]:
    """Start Python. What it prints arrives as it was written, whatever the locale."""
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"PYTHONIOENCODING": "utf-8", **(variables or {})},
        **(_APART | streams),
    )


def dismiss(child: subprocess.Popen[str]) -> None:
    assert child.stdin is not None
    child.stdin.close()


def end_orphans(child: subprocess.Popen[str]) -> None:
    """Stop what a child that has ended has left running, where the system groups them."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)


def when_dismissed(stop: Callable[[], None]) -> None:
    """In the child: have another thread call `stop`."""
    # On Windows, whatever touches a pipe that is being read must wait, as a library that loads may.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        os.read(pipe, 1)
        stop()

    threading.Thread(target=wait, daemon=True).start()


def interrupt_when_dismissed() -> None:
    """In the child: unwind as after Ctrl-C, which frees the store and stops the workers."""
    # A shell has its background jobs ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    when_dismissed(_interrupt)


def _interrupt() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        # Only a signal to that very thread wakes it from a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
