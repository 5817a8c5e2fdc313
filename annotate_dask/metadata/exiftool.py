"""Changing the keyword fields of many image files in one run of ExifTool."""

import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.io.permissions import create_private
from annotate_dask.metadata.provenance import NAMESPACE, RECORDS
from annotate_dask.metadata.xmp import Field

_DONE = "{done}"
_TAGS = ", ".join(
    f"{field.name} => {{ {'' if field.kind == 'text' else f'List => {field.kind!r}'} }}"
    for field in RECORDS
)
#: A configuration that declares our provenance records, since ExifTool writes only known fields.
_CONFIG = f"""
%Image::ExifTool::UserDefined = ('Image::ExifTool::XMP::Main' => {{
    annotate => {{ SubDirectory => {{ TagTable => 'Image::ExifTool::UserDefined::annotate' }} }}
}});
%Image::ExifTool::UserDefined::annotate = (
    GROUPS => {{ 0 => 'XMP', 1 => 'XMP-annotate' }},
    NAMESPACE => {{ annotate => '{NAMESPACE}' }},
    WRITABLE => 'string',
    {_TAGS}
);
1;
"""


class Edit(NamedTuple):
    """The changes that ExifTool is to make in one image file.

    Attributes
    ----------
    packet : XMP that has the wanted values of `fields`.
    fields : the XMP fields to replace. Those that `packet` lacks are deleted.
    iptc : the IPTC keywords to delete.
    windows : the new text of Windows' keyword field, or None to leave that field alone.
    """

    packet: bytes
    fields: Sequence[Field]
    iptc: Sequence[bytes] = ()
    windows: str | None = None


def find_exiftool() -> str:
    """Return the path of ExifTool, or raise an `InputError` that says how to install it."""
    if program := shutil.which("exiftool"):
        return program
    raise InputError(
        "--embed needs ExifTool on the PATH: `apt install libimage-exiftool-perl`, "
        "`brew install exiftool`, or for Windows https://exiftool.org"
    )


class Edits:
    """A batch of edits, which one ExifTool process makes on copies in a private folder.

    Call `add` for each image, then `run`, and fetch each result by its position with `edited`. File
    names and keywords are passed in files, so that none can be taken for an option.
    """

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="annotate-")
        self._root = Path(self._folder.name)
        self._names: list[str] = []
        self._arguments: list[str] = []
        self._messages: list[str] = []

    def __enter__(self) -> "Edits":
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def add(self, data: bytes, edit: Edit) -> None:
        number = len(self._names)
        self._names.append(self._put(f"{number}", data))
        arguments = []
        for index, item in enumerate(edit.iptc):
            arguments += [f"-IPTC:Keywords-<={self._put(f'{number}-{index}.txt', item)}"]
        if edit.iptc:
            # The bytes are compared as they are, and Adobe's programs check the digest.
            arguments += ["-charset", "iptc=utf8", "-IPTCDigest=new"]
        if edit.windows is not None:
            text = self._put(f"{number}.txt", edit.windows.encode())
            arguments += [f"-XPKeywords<={text}" if edit.windows else "-XPKeywords="]
        tags = [f"-XMP-{_group(field)}:{field.name}" for field in edit.fields]
        arguments += [f"{tag}=" for tag in tags]
        if tags:
            arguments += ["-tagsFromFile", self._put(f"{number}.xmp", edit.packet)]
            arguments += [f"{tag}#" for tag in tags]
        self._arguments += [*arguments, "-o", f"edited/{number}", f"{number}"]
        self._arguments += ["-echo4", _DONE, "-execute"]

    def run(self) -> None:
        if self._names:
            config = self._put("config", _CONFIG.encode())
            arguments = self._put("arguments", "\n".join(self._arguments[:-1]).encode())
            command = [find_exiftool(), "-config", config, "-@", arguments]
            done = subprocess.run(
                command, cwd=self._root, capture_output=True, check=False, umask=0o077
            )
            self._messages = done.stderr.decode(errors="replace").split(_DONE)

    def original(self, number: int) -> bytes:
        return (self._root / self._names[number]).read_bytes()

    def edited(self, number: int) -> bytes:
        """Return an edited file's content, or raise `UnreadableImage` with ExifTool's reason."""
        path = self._root / "edited" / self._names[number]
        if not path.exists():
            lines = "".join(self._messages[number : number + 1]).strip().splitlines()
            reason = lines[-1].removesuffix(f" - {number}") if lines else "it stopped"
            raise UnreadableImage(f"ExifTool cannot write it ({reason})")
        return path.read_bytes()

    def _put(self, name: str, data: bytes) -> str:
        create_private(self._root / name)
        (self._root / name).write_bytes(data)
        return name


def _group(field: Field) -> str:
    return "microsoft" if field.prefix == "MicrosoftPhoto" else field.prefix
