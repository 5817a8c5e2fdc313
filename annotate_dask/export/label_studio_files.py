"""Where Label Studio finds the photos, and the steps that let it serve those alone.

Label Studio takes a local file's address as a path from its document root. It serves the file only
if that lies in a folder which has been added as a local storage, and a storage must lie below the
root, not be the root itself. It follows links.
"""

from __future__ import annotations

import os
import shlex
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from annotate_dask.io.files import is_remote, to_path

_LOCAL_FILES = "/data/local-files/?d="
#: With sign-up closed, this makes the first account, and asks for its password.
_START = "label-studio start --internal-host 127.0.0.1 --username you@example.com"


@dataclass(frozen=True)
class LocalFiles:
    """Label Studio's document `root`, and its `storages`.

    `storages` has, for each folder of photos, its path within the root. The root is the nearest
    folder above them all. If that would take in a home folder or a whole system, it is a new folder
    with a link to each.
    """

    root: Path
    storages: dict[Path, Path]

    @classmethod
    def of(cls, files: pd.DataFrame, tasks: str | None) -> LocalFiles:
        """For the `source` and `url` of some files, and the path of the file of their tasks."""
        by_source = defaultdict(set)
        for source, url in zip(files.source, files.url, strict=True):
            if not is_remote(path := to_path(url)):
                by_source[source].add(os.path.dirname(path))
        found = {top for own in by_source.values() for top in _tops(set(map(Path, own)))}
        folders = sorted(folder for folder in found if found.isdisjoint(folder.parents))
        if root := _narrow_common_folder({folder.parent for folder in folders}):
            return cls(root, {folder: folder.relative_to(root) for folder in folders})
        # The dot keeps scans from following the links.
        beside = Path(tasks or "label-studio").absolute()
        storages: dict[Path, Path] = {}
        for folder in folders:
            name = Path(folder.name or "photos")
            while name in storages.values():
                name = Path(f"{name}_")
            storages[folder] = name
        return cls(beside.with_name(f".{beside.stem}-photos"), storages)

    def address(self, url: str) -> str:
        if is_remote(path := to_path(url)):
            return path
        folder = next(folder for folder in Path(path).parents if folder in self.storages)
        within_root = self.storages[folder] / Path(path).relative_to(folder)
        return _LOCAL_FILES + quote(within_root.as_posix(), errors="surrogateescape")

    def steps(self, tasks: str, interface: str) -> Iterator[str]:
        """What to do with the files `tasks` and `interface`, as lines of text."""
        yield "To review them in Label Studio, start it for this computer and your account alone:"
        yield from (f"  {command}" for command in self._commands())
        yield f"Create a project, and paste {interface} as the code of its labelling setup."
        if self.storages:
            yield "In Settings > Cloud Storage, add as local files, and save without syncing:"
            yield from (f"  {self.root / name}" for name in self.storages.values())
        yield f"Then import {tasks}."

    def _commands(self) -> Iterator[str]:
        """For PowerShell on Windows, and otherwise for a POSIX shell."""
        variables = {"DISABLE_SIGNUP_WITHOUT_LINK": "true"}
        if self.storages:
            variables["LOCAL_FILES_SERVING_ENABLED"] = "true"
            variables["LOCAL_FILES_DOCUMENT_ROOT"] = str(self.root)
        places = ((self.root / name, folder) for folder, name in self.storages.items())
        links = [(_quoted(link), _quoted(folder)) for link, folder in places if link != folder]
        if sys.platform == "win32":
            for link, folder in links:
                yield f"New-Item -Force -ItemType Junction -Path {link} -Target {folder}"
            yield from (f"$env:LABEL_STUDIO_{k}={_quoted(v)}" for k, v in variables.items())
        else:
            if links:
                yield f"mkdir -p {_quoted(self.root)}"
            yield from (f"ln -sfn {folder} {link}" for link, folder in links)
            yield from (f"export LABEL_STUDIO_{k}={_quoted(v)}" for k, v in variables.items())
        yield _START


def _tops(folders: set[Path], depth: int = 1) -> Iterator[Path]:
    """Their common folder or, if that is too wide, those of the groups that they fall into."""
    if common := _narrow_common_folder(folders):
        yield common
        return
    groups = defaultdict(set)
    for folder in folders:
        groups[Path(*folder.parts[:depth])].add(folder)
    for top, group in groups.items():
        yield from [top] if top in group else _tops(group, depth + 1)


def _narrow_common_folder(folders: Collection[Path]) -> Path | None:
    """The deepest folder that holds them all, unless that is a root or holds the home folder."""
    if len({folder.anchor for folder in folders}) != 1:
        return None
    common = Path(os.path.commonpath(list(folders)))
    return None if common == common.parent or Path.home().is_relative_to(common) else common


def _quoted(text: str | Path) -> str:
    if sys.platform == "win32":
        return "'" + str(text).replace("'", "''") + "'"
    return shlex.quote(str(text))
