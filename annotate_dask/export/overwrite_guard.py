"""Make sure that an exported file or folder never replaces anything that a person made."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from annotate_dask.errors import InputError
from annotate_dask.export.output_paths import check_output_file, check_output_folder
from annotate_dask.io.output_folders import OutputFolder
from annotate_dask.migrations.exported_datasets import unchanged_files
from annotate_dask.sources.folder_walk import OUTPUT_MARK
from annotate_dask.sources.listing import source_location

#: What Ultralytics, Finder and Explorer leave in a folder, and make again when they need it.
_CACHES = ("labels.cache", "train.cache", "val.cache", "test.cache", ".DS_Store", "Thumbs.db")


def check_replaceable(path: str, *suffixes: str, sources: Iterable[str] = ()) -> None:
    """Raise `InputError` unless a result may be written to the file `path`.

    Its name must end in one of the `suffixes`, and it must be none of the `sources`' locations.
    """
    check_output_file(path, *suffixes)
    OutputFolder(Path(path).parent).check_replaceable(Path(path).name)
    if source_location(path) in sources:
        raise InputError(f"{path} is a source: write elsewhere")


@contextmanager
def writing_folder(path: str, kind: str) -> Iterator[Path]:
    """Provide an empty folder to fill, which takes the place of `path` when the block ends.

    A folder that is there already must hold nothing but an unchanged export of the same `kind`.
    """
    check_output_folder(path)
    _check_folder_replaceable(path, kind)
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".annotate-", dir=target.parent) as scratch:
        (draft := Path(scratch, "new")).mkdir()
        if target.exists():
            _copy_permissions(target, draft)
        yield draft
        written = OutputFolder(draft, kind, OUTPUT_MARK)
        for name in list(_contents(draft)):
            if (draft / name).is_file():
                written.record(name, draft / name)
            else:
                (draft / name).rmdir()
        # Check again, since a person may have added files while the export was written.
        _check_folder_replaceable(path, kind)
        if target.exists():
            target.rename(Path(scratch, "old"))
        draft.rename(target)


def _check_folder_replaceable(path: str, kind: str) -> None:
    folder = OutputFolder(path, kind, OUTPUT_MARK)
    unchanged = unchanged_files(folder.path / OUTPUT_MARK) if kind == "dataset" else set()
    for name in _contents(folder.path) if folder.path.exists() else ():
        file = folder.path / name
        if file.is_symlink() or not (name in unchanged or folder.is_as_written(name)):
            raise InputError(
                f"{path} would be overwritten, but {file} is not as an export left it: "
                "move that away, or name a new folder for --out"
            )


def _contents(folder: Path, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of each file, link and empty folder within `folder`.

    The export's own log file, `OUTPUT_MARK`, and the cache files in `_CACHES` are left out.
    """
    for child in sorted(folder.iterdir()):
        name = prefix + child.name
        if child.is_dir() and not child.is_symlink() and any(child.iterdir()):
            yield from _contents(child, f"{name}/")
        elif name != OUTPUT_MARK and not (child.name in _CACHES and child.is_file()):
            yield name


def _copy_permissions(old: Path, new: Path) -> None:
    """Give the new folder the old one's group and mode, which a person may have set."""
    if sys.platform != "win32":
        with suppress(PermissionError):
            os.chown(new, -1, old.stat().st_gid)
    with suppress(PermissionError):
        shutil.copystat(old, new)
