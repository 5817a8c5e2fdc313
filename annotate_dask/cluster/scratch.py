"""The folder in which local Dask workers keep the results that do not fit in memory."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import dask


@contextmanager
def private_scratch_folder() -> Iterator[str]:
    """Give a folder within Dask's temporary directory that no other user can read or change.

    Dask's own choice is shared by all users. Whoever made it first could swap a worker's folder,
    from which the worker loads pickles and modules. Ours keeps its name from run to run, so that
    Dask finds and removes what a killed run has left.
    """
    parent = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir())
    if sys.platform == "win32":  # Each user has a temporary folder of their own there.
        yield str(parent)
        return
    parent.mkdir(parents=True, exist_ok=True)
    folder = parent / f"annotate-dask-{os.getuid()}"
    with suppress(FileExistsError):
        folder.mkdir(mode=0o700)
    found = folder.lstat()
    if stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077:
        yield str(folder)
    else:
        with tempfile.TemporaryDirectory(
            prefix="annotate-dask-", dir=parent, ignore_cleanup_errors=True
        ) as substitute:
            yield substitute
