"""Check the paths that results are written to, and make safe file names and table cells."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from annotate_dask.errors import InputError
from annotate_storage.records import content_name

LONGEST_NAME_BYTES = 200
# An object store or a table may name an image in ways that Windows allows no file.
_REFUSED_BY_WINDOWS = re.compile(
    r'[<>"|?*\x00-\x1f]|[. ](?=/)|(?<![^/])(?=(con|prn|aux|nul|com\d|lpt\d)([./]|$))', re.I
)


def check_output_file(path: str, *suffixes: str) -> None:
    """Raise `InputError` unless `path` is a local file, with one of the `suffixes`, to write to."""
    if not path.lower().endswith(suffixes):
        raise InputError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder")
    check_output_folder(os.path.dirname(path))


def check_output_folder(given: str) -> None:
    """Raise `InputError` unless a folder is local, and can be written to or created."""
    if "://" in given:
        raise InputError(f"{given}: results are written to this machine; give a local path")
    folder = Path(given)
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"{given}: {existing} is not a folder that can be written to")


def relative_names(images: Iterable[str]) -> dict[str, str]:
    """Map each image's name to a distinct relative path that stays inside the output folder."""
    names, taken = {}, set()
    for image in images:
        parts = [p for p in re.split(r"[/\\]", image) if p not in ("", ".", "..")]
        parts = [
            p.replace(":", "").encode()[-LONGEST_NAME_BYTES:].decode(errors="ignore") for p in parts
        ]
        name = "/".join(part if part.strip(".") else "_" for part in parts)
        if sys.platform == "win32":
            name = _REFUSED_BY_WINDOWS.sub("_", name)
        if name.casefold() in taken:
            name += f".{content_name(image)[:8]}"
        taken.add(name.casefold())
        names[image] = name
    return names


def inert(text: str) -> str:
    """Put an apostrophe before a text that a spreadsheet would otherwise run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else text
