"""The datasets that version 0.2.0 exported: which may be replaced, and what they hold."""

import json
from pathlib import Path


def unchanged_files(log: Path) -> set[str]:
    """List the files of an exported dataset that have not changed since version 0.2.0 wrote them.

    `log` is the file in the dataset's folder where that version noted each file's size and
    modification time. If it cannot be read, the result is empty.
    """
    try:
        stamps = dict(json.loads(log.read_bytes()))
    except (OSError, ValueError, TypeError):
        return set()
    files = {file.relative_to(log.parent).as_posix(): file for file in log.parent.rglob("*")}
    return {name for name, file in files.items() if stamps.get(name) == _stamp(file)}


def _stamp(file: Path) -> str:
    facts = file.lstat()
    return f"{facts.st_size} {facts.st_mtime_ns}"


def has_only_suggestions(description: bytes) -> bool:
    """Tell by its `data.yaml` whether a YOLO dataset is one in which every box is a model's."""
    return description.startswith(b"# The boxes are a model's, by annotate-dask.")
