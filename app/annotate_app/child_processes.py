"""Starting child processes that end when their parent does, on POSIX and on Windows.

The parent holds the other end of the child's standard input. It closes that to ask the child to
stop, which is called dismissing it, and the system closes it when the parent dies.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

LOW_PRIORITY = 10
#: The options that keep Ctrl-C from a child, so that its parent decides when it stops.
_APART: dict[str, Any]
if sys.platform == "win32":
    _APART = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _APART = {"start_new_session": True}


def start_child(
    *arguments: str, variables: Mapping[str, str] | None = None, **streams: Any
) -> subprocess.Popen[str]:
    """Start Python with `arguments`, and with `variables` added to its environment.

    The child's output is UTF-8, whatever the locale. `streams` are passed on to `Popen`.
    """
    return subprocess.Popen(
        [sys.executable, "-P", *arguments],
        stdin=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        env=os.environ | {"PYTHONIOENCODING": "utf-8", **(variables or {})},
        **(_APART | streams),
    )


def lower_priority(child: subprocess.Popen[str]) -> None:
    """Let a new child, and those that it starts, use only the time that other programs leave."""
    import psutil

    with suppress(psutil.Error, OSError):
        if sys.platform == "win32":
            psutil.Process(child.pid).nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)
        else:
            psutil.Process(child.pid).nice(LOW_PRIORITY)
            # Linux shares time among sessions first, and the child has a session of its own.
            Path(f"/proc/{child.pid}/autogroup").write_text(str(LOW_PRIORITY))


def dismiss(child: subprocess.Popen[str]) -> None:
    """Ask a child to stop, by closing its standard input."""
    assert child.stdin is not None
    child.stdin.close()


def end_orphans(child: subprocess.Popen[str]) -> None:
    """Terminate the processes that a finished child has left running. Windows cannot do this."""
    if sys.platform != "win32":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGTERM)


def when_dismissed(stop: Callable[[], None]) -> None:
    """In a child process, have a thread call `stop` once the parent dismisses it or dies."""
    # On Windows, any use of a pipe blocks while it is being read, and a library may use standard
    # input as it loads. So the pipe moves to another descriptor.
    pipe = os.dup(0)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)

    def wait() -> None:
        os.read(pipe, 1)
        stop()

    threading.Thread(target=wait, daemon=True).start()


def interrupt_when_dismissed() -> None:
    """In a child process, raise `KeyboardInterrupt` once the parent dismisses it or dies.

    The child then unwinds as after Ctrl-C, which unlocks the store and stops the workers.
    """
    # A shell has its background jobs ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    when_dismissed(_interrupt)


def _interrupt() -> None:
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:
        # Only a signal to that very thread wakes it from a wait.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
