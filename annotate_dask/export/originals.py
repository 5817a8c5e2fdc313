"""Export the image files themselves: as a list of their paths, or as copies in a folder."""

from __future__ import annotations

import io
import os
import posixpath
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import quote

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.export.output_paths import check_output_folder, relative_names
from annotate_dask.export.request import ExportRequest, count_images
from annotate_dask.export.xmp.photo_finder import photos_in
from annotate_dask.images.formats import has_image_suffix
from annotate_dask.io import files
from annotate_dask.io.atomic_write import replacing
from annotate_dask.io.managed_folders import managing_library
from annotate_dask.io.members import file_holding, member_at
from annotate_dask.metadata.photo_groups import Photo, stem
from annotate_dask.sources.registry import read_image, reading_together
from annotate_storage.schema import Skipped

_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_BYTES_AT_ONCE = 1 << 20
_SUFFIXES = {b"\xff\xd8\xff": ".jpg", b"\x89PNG": ".png", b"WEBP": ".webp", b"GIF8": ".gif"}


class Copied(NamedTuple):
    """The path of each image's copy, and the images that were `skipped` as unreadable."""

    paths: list[str]
    skipped: list[Skipped]

    def report(self, folder: str, say: Callable[[str], None]) -> None:
        """Tell the user what was copied to the `folder`, and what was not."""
        for file in self.skipped:
            say(f"Skipped {file.image}: {file.reason}")
        say(f"Copied {count_images(len(self.paths))} to {folder}")


def export_paths(request: ExportRequest) -> None:
    """Write the path of each image on a line of its own."""
    with request.open_file() as file:
        write_paths(request.photos, file)
    if request.out:
        request.say(f"Listed {count_images(len(request.photos))} in {request.out}")


def export_images(request: ExportRequest) -> None:
    """Copy each image file, with its sidecars, into one folder."""
    copied = copy_images(request.photos, request.out)
    request.note_left_out(copied.skipped)
    copied._replace(skipped=[]).report(request.out, request.say)


def write_paths(urls: Iterable[str], file: BinaryIO) -> None:
    """Write a line for each url, with the very bytes by which other programs can open the file.

    A name with a line break would read as two, so one with a control character is percent-encoded.
    """
    for path in map(files.to_path, urls):
        if _CONTROL_CHARACTER.search(path):
            path = "file://" * (not files.is_remote(path)) + quote(os.fsencode(path), "/:")
        file.write(os.fsencode(path) + b"\n")


def copy_images(urls: Sequence[str], folder: str) -> Copied:
    """Copy images unchanged into a local folder, each with its XMP sidecars.

    No file is ever replaced. An image that is there already is not copied again, and one whose name
    is taken gets a number, as in ``IMG_0001-2.jpg``. Raises `InputError` if none can be read.
    """
    check_output_folder(folder)
    if library := managing_library(os.path.abspath(folder)):
        raise InputError(f"{library} is another program's own folder: copy to somewhere else")
    copier, copied = _Copier(Path(folder)), Copied([], [])
    with reading_together(urls):
        for url in urls:
            try:
                copied.paths.append(str(copier.copy(url)))
            except UnreadableImage as error:
                name = files.printable(files.to_path(url))
                copied.skipped.append(Skipped(image=name, reason=str(error)))
    if copied.skipped and not copied.paths:
        first = copied.skipped[0]
        raise InputError(f"no image can be read ({first.image}: {first.reason})")
    return copied


class _Copier:
    """Copies photos into one folder, and gives the files of each a stem of their own."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._stems = folder, set[str]()
        self._photos_in = lru_cache(64)(photos_in)

    def copy(self, url: str) -> Path:
        """Copy one image and its sidecars, and return the path of the image's copy."""
        path = files.to_path(url)
        name = _file_name(url)
        base, suffix = posixpath.splitext(relative_names([name])[name])
        sidecars = {own[len(stem(path)) :]: own for own in self._sidecars(url)}
        for number in count(1):
            new = base if number == 1 else f"{base}-{number}"
            image = self._folder / (new + suffix)
            beside = {self._folder / (new + ending): own for ending, own in sidecars.items()}
            if new.casefold() in self._stems:
                continue
            if not any(map(os.path.lexists, [image, *beside])):
                _copy(url, image)
                break
            if _is_copy(image, url):
                break
        self._stems.add(new.casefold())
        for target, sidecar in beside.items():
            if not os.path.lexists(target):  # One that is there may have been edited since.
                _copy(files.to_url(sidecar), target, like=url)
        return image

    def _sidecars(self, url: str) -> Sequence[str]:
        path = files.to_path(url)
        photo: Photo | None = None
        if _is_a_file(url):
            with suppress(UnreadableImage):  # A web server lists no folders.
                photo = self._photos_in(posixpath.dirname(path)).get(path)
        return photo.sidecars_of(path) if photo else ()


def _is_a_file(url: str) -> bool:
    return not member_at(url) and files.is_there(url)


def _file_name(url: str) -> str:
    """Return the name of an image's file. A packed one may have only its row's number to go by."""
    if not (member := member_at(url)):
        return files.printable(posixpath.basename(files.to_path(url)))
    if has_image_suffix(name := posixpath.basename(member.name)):
        return name
    start = read_image(url)[:12]
    suffix = next((own for mark, own in _SUFFIXES.items() if mark in start), "")
    return f"{stem(files.printable(posixpath.basename(member.pack)))}-{stem(name) or name}{suffix}"


def _open(url: str) -> BinaryIO:
    """Open an image's file, which may be too large to read whole, or fetch one that has no file."""
    if not _is_a_file(url):
        return io.BytesIO(read_image(url))
    with files.file_errors(url):
        file: BinaryIO = files.filesystem(url).open(files.to_path(url), "rb")
    return file


def _copy(url: str, target: Path, like: str | None = None) -> None:
    """Copy a file with its modification time, no more open than itself or the photo `like`."""
    with (
        _open(url) as original,
        replacing(target, files.to_path(file_holding(like or url))) as draft,
    ):
        with draft.open("wb") as file:
            shutil.copyfileobj(original, file)
        if os.path.isfile(path := files.to_path(url)):
            os.utime(draft, ns=(os.stat(path).st_atime_ns, os.stat(path).st_mtime_ns))


def _is_copy(file: Path, url: str) -> bool:
    if not file.is_file():
        return False
    with _open(url) as original, file.open("rb") as copy:
        while block := original.read(_BYTES_AT_ONCE):
            if block != copy.read(len(block)):
                return False
        return not copy.read(1)
