"""Atomic and durable replacement of files on a local disk, on every operating system."""

import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")

#: The pauses between the attempts of `retry_while_in_use`. For a moment, Windows may refuse to
#: rename or remove a file that a reader or a virus scanner has open, or to open one that is being
#: replaced.
PAUSES_SECONDS = [0.005 * 2**n for n in range(10)] if sys.platform == "win32" else []


def retry_while_in_use(operation: Callable[..., T], *args: Any, **options: Any) -> T:
    """Call a file operation, and on Windows retry it while another process has the file open."""
    for pause in PAUSES_SECONDS:
        with suppress(PermissionError):
            return operation(*args, **options)
        time.sleep(pause)
    return operation(*args, **options)


def sync_file(path: Path) -> None:
    """Flush a file's content to the disk, so that it survives a power cut."""
    with path.open("rb+") as file:  # Windows flushes only what is open for writing.
        os.fsync(file.fileno())


def rename(source: Path, target: Path) -> None:
    """Replace `target` by `source` atomically, and flush the folder so that the change lasts."""
    retry_while_in_use(os.replace, source, target)
    # Windows cannot open a folder, and some network file systems cannot flush one.
    with suppress(OSError):
        descriptor = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
