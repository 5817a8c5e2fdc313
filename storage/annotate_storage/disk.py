"""What a local disk needs, on each operating system, for a file to appear whole or not at all."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

#: Windows refuses to rename or remove a file that a reader or a virus scanner has open, and to open
#: one that is being replaced. Both pass in a moment.
PAUSES_SECONDS = [0.005 * 2**n for n in range(10)] if sys.platform == "win32" else []


def retry_while_in_use(operation: Callable[..., T], *args: Any, **options: Any) -> T:
    """The result of an operation on a file that another process may be using."""
    for pause in PAUSES_SECONDS:
        with suppress(PermissionError):
            return operation(*args, **options)
        time.sleep(pause)
    return operation(*args, **options)


def sync_file(path: Path) -> None:
    with path.open("rb+") as file:  # Windows flushes only what is open for writing.
        os.fsync(file.fileno())


def rename(source: Path, target: Path) -> None:
    """Put `source` in the place of `target` in one step, which a power cut does not undo."""
    retry_while_in_use(os.replace, source, target)
    # Windows cannot open a folder, and some network file systems cannot flush one.
    with suppress(OSError):
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
