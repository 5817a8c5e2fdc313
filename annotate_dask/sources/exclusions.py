"""The setting `exclude`: files and folders of a source that are never taken in."""

from __future__ import annotations

import fnmatch
import glob
import os
import posixpath
import re
import unicodedata
from collections.abc import Iterable


class Exclusions:
    """Match paths against the user's patterns, and count what those leave out.

    A pattern is a path relative to the folder `root`, or an absolute one, and covers all that lies
    under it. It may have a shell's wildcards, of which ``*`` also stands for ``/``. Case and
    Unicode form do not count, so that ``*.gif`` covers ``A.GIF`` on every system.
    """

    def __init__(self, root: str = "", patterns: Iterable[str] = ()) -> None:
        self._root = _comparable(root).rstrip("/") + "/"
        self._expressions = {pattern: self._compile(pattern) for pattern in patterns}
        #: The patterns that have not left anything out, perhaps because of a typing mistake.
        self.unused = list(self._expressions)
        #: How many files and folders have been left out. A folder's content is not looked at.
        self.n_left_out = 0

    def __bool__(self) -> bool:
        return bool(self._expressions)

    def covering(self, path: str) -> list[str]:
        """Return the patterns that cover the file or folder at an absolute `path`."""
        if not self:
            return []
        relative = _comparable(path).removeprefix(self._root)
        return [pattern for pattern, own in self._expressions.items() if own.match(relative)]

    def leave_out(self, path: str) -> bool:
        """Return whether some pattern covers `path`, and count it if so."""
        if patterns := self.covering(path):
            self.n_left_out += 1
            self.unused = [pattern for pattern in self.unused if pattern not in patterns]
        return bool(patterns)

    def _compile(self, pattern: str) -> re.Pattern[str]:
        text = _comparable(os.path.expanduser(pattern))
        text = posixpath.normpath(self._root + text) if text.startswith("../") else text
        text = text.removeprefix(self._root).removeprefix("./").rstrip("/")
        # A folder may really be called "Trip [2019]", and in other programs "**/x" covers "x" too.
        readings = {text, glob.escape(text), text.removeprefix("**/")}
        return re.compile(
            "|".join(fnmatch.translate(one + end) for one in readings for end in ("", "/*"))
        )


def pattern_for(folder: str, root: str) -> str:
    """Return the pattern that covers just one folder, for a source whose paths start at `root`."""
    return glob.escape(folder.removeprefix(posixpath.join(root, "")))


def _comparable(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold().replace("\\", "/")
