"""Writing results without losing anything that a person has put in their place.

A file is replaced only if we wrote it, and nobody has changed it since. To know that, each output
folder has a hidden log of what we wrote there. It holds checksums alone, so it names no file, and
stays true when the folder is moved or copied.
"""

from __future__ import annotations

import hashlib
import logging
import os
import re
import stat
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from annotate_dask.errors import InputError
from annotate_dask.io.atomic_write import replacing
from annotate_dask.io.files import to_path
from annotate_dask.io.members import file_holding
from annotate_dask.io.permissions import is_more_open, one_of_each_audience

logger = logging.getLogger(__name__)

LOG_NAME = ".annotate-written"
#: How our tables, COCO files and Label Studio files begin. Parquet names its generator at the end.
_LIKE_AN_EXPORT = re.compile(
    rb"\Aimage,keyword,score(,origin,path|,regions)?\r\n"
    rb'|\A\{"image": "[^\n]*?", "keywords": \[(\{"keyword": |\][,}])'
    rb'|\A.{0,20}\{"generator":"annotate-dask"'
    rb"|\A<View>\s*<!-- Written by annotate-dask"
    rb"|\APAR1.*generator..annotate-dask",
    re.DOTALL,
)
_INSPECTED_BYTES = 1 << 16


class OutputFolder:
    """A folder in which we write files, perhaps among a person's own.

    Parameters
    ----------
    kind : what we write there. A file that was written as one kind is not replaced as another.
    log_name : the name of the log in the folder.
    """

    def __init__(self, path: str | Path, kind: str = "file", log_name: str = LOG_NAME) -> None:
        self.path, self._kind = Path(path), kind
        self._log = self.path / log_name

    def is_as_written(self, name: str) -> bool:
        """Return whether we wrote the file at this relative path, and it is unchanged since."""
        file, checksums = self.path / name, self._checksums.get(self._key(name), ())
        return bool(checksums) and file.is_file() and _checksum(file) in checksums

    def check_replaceable(self, name: str) -> None:
        """Raise `InputError` if writing the file at this relative path would lose something."""
        file = self.path / name
        if _is_vacant(file) or self.is_as_written(name):
            return
        if self._key(name) in self._checksums:
            raise InputError(
                f"{file} would be overwritten, and has been changed since it was written: "
                "move it away, or write elsewhere"
            )
        if not _is_like_an_export(file) or os.path.lexists(_earlier(file)):
            raise InputError(f"{file} would be overwritten: move it away, or write elsewhere")

    @contextmanager
    def writing(self, name: str, photos: Collection[str] = ()) -> Iterator[BinaryIO]:
        """Open the file at a relative path for writing, so that it appears whole or not at all.

        `photos` are the urls of the photos that it shows or describes. Nobody who cannot read those
        can read the file. Raises `InputError` if a person's file would be lost.
        """
        target = self.path / name
        self.check_replaceable(name)
        with replacing(target) as draft:
            with create(draft, photos) as file:
                yield file
            # Writing may have taken a long time.
            self.check_replaceable(name)
            if not _is_vacant(target) and not self.is_as_written(name):
                # An export that was copied here without its log may have been edited.
                target.rename(earlier := _earlier(target))
                logger.warning("The earlier %s is kept as %s.", target, earlier.name)
            if photos and target.exists():  # The new content will get this file's mode.
                _narrow(target, photos)
            self.record(name, draft)

    def record(self, name: str, content: Path) -> None:
        """Log that the file at the relative path `name` is about to have this content."""
        key, checksum = self._key(name), _checksum(content)
        if checksum not in (known := self._checksums.setdefault(key, set())):
            known.add(checksum)
            # In a shared folder the log may be another user's. The file then counts as a person's.
            with suppress(PermissionError), self._log.open("a", encoding="ascii") as log:
                log.write(f"\n{key} {checksum}")

    @cached_property
    def _checksums(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            for line in self._log.read_text("ascii", errors="replace").splitlines():
                key, _, checksum = line.partition(" ")
                found.setdefault(key, set()).add(checksum)
        return found

    def _key(self, name: str) -> str:
        return hashlib.sha256(os.fsencode(f"{self._kind}/{name}")).hexdigest()[:16]


@contextmanager
def writing(path: str, photos: Collection[str] = ()) -> Iterator[BinaryIO]:
    """Open one output file for writing, without overwriting anything that a person has made.

    The file appears whole or not at all, and nobody can read it who cannot read all the `photos`.
    """
    with OutputFolder(Path(path).parent).writing(Path(path).name, photos) as file:
        yield file


def create(path: Path, photos: Collection[str]) -> BinaryIO:
    """Open a new file for writing, never readable by anyone who cannot read all the `photos`."""
    if photos:
        path.touch()
        _narrow(path, photos)
        mode = stat.S_IMODE(path.stat().st_mode)
        # A change of mode does not lock out someone who has opened the file already.
        path.unlink()
        path.touch(mode, exist_ok=False)
    return path.open("wb")


def _narrow(file: Path, photos: Collection[str]) -> None:
    """Restrict `file` until nobody can read it who cannot read all the `photos`.

    The permissions of other users go first, and then the group's. Both go if a photo is remote or
    has gone, since nobody knows who may see it.
    """
    for photo in one_of_each_audience(map(to_path, map(file_holding, photos))):
        for kept_bits in (0o770, 0o700):
            if not os.path.isfile(photo) or is_more_open(file, like=photo):
                with suppress(PermissionError):  # A memory card has no modes.
                    file.chmod(file.stat().st_mode & kept_bits)
        if not file.stat().st_mode & 0o077:
            return


def _is_vacant(file: Path) -> bool:
    """Return whether a file is missing, or is empty, as when a script has reserved its name."""
    return not file.exists() or (file.is_file() and not file.stat().st_size)


def _is_like_an_export(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(_INSPECTED_BYTES)
        file.seek(max(len(start), path.stat().st_size - _INSPECTED_BYTES))
        return bool(_LIKE_AN_EXPORT.search(start + file.read()))


def _earlier(file: Path) -> Path:
    return file.with_suffix(f".earlier{file.suffix}")


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
