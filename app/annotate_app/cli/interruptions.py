"""Stopping a command in good order, on Ctrl-C or on a signal from a service manager."""

from __future__ import annotations

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

#: The exit status after a signal is this plus the signal's number, as in a shell.
SIGNALLED = 128


@contextmanager
def stopping_in_order() -> Iterator[None]:
    """Within this context, SIGTERM and a closed terminal unwind the command as Ctrl-C does.

    It thus records its run, frees the store's lock, and stops its workers. Then it ends with one
    line and the signal's usual exit status.
    """
    received = signal.SIGINT

    def interrupt(number: int, _: object) -> None:
        nonlocal received
        # A terminal that closes may signal twice, which must not cut the tidying up short.
        if received == signal.SIGINT:
            received = signal.Signals(number)
            raise KeyboardInterrupt

    for name in ("SIGTERM", "SIGHUP"):
        # Windows has no SIGHUP, and `nohup` asks for it to be ignored.
        if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, interrupt)
    try:
        yield
    except (KeyboardInterrupt, SystemExit) as error:
        # Typer turns a `KeyboardInterrupt` into an exit.
        if isinstance(error, SystemExit) and error.code != SIGNALLED + signal.SIGINT:
            raise
        if received.name != "SIGHUP":
            cause = "Ctrl-C" if received == signal.SIGINT else received.name
            print(f"annotate: stopped by {cause}", file=sys.stderr)
        sys.exit(SIGNALLED + received)
