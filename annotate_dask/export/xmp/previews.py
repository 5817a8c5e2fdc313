"""Writing sidecars in two steps: a preview, and then exactly the changes that it showed."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator

from annotate_dask.errors import UnreadableImage
from annotate_dask.export.results import Results
from annotate_dask.export.xmp.library import LibraryExport
from annotate_dask.metadata.outcomes import Outcome
from annotate_storage.records import content_name


class SidecarPreview:
    """The changes that an export of `results` would make to the sidecars as they are now.

    Attributes
    ----------
    outcomes : what would become of each file.
    id : a hash, which two previews share only if they change the same files in the same way.
    """

    def __init__(self, results: Results) -> None:
        self._results = results
        self._changes: dict[str, str] = {}
        self._has_refused = False
        export = LibraryExport(results.snapshot, dry_run=True, check_change=self._note)
        self.outcomes = list(export.write(results))
        self.id = content_name(*(f"{path} {one}" for path, one in sorted(self._changes.items())))

    def write(self) -> Iterator[Outcome]:
        """Make the changes. A sidecar that would now change in another way is skipped."""
        export = LibraryExport(self._results.snapshot, check_change=self._require_previewed)
        return export.write(self._results)

    @property
    def was_overtaken(self) -> bool:
        """Whether `write` found that some file had changed since the preview."""
        return self._has_refused or bool(self._changes)

    def _note(self, path: str, old: bytes | None, new: bytes | None) -> None:
        self._changes[path] = _checksum(old, new)

    def _require_previewed(self, path: str, old: bytes | None, new: bytes | None) -> None:
        if self._changes.pop(path, None) != _checksum(old, new):
            self._has_refused = True
            raise UnreadableImage("it or its photo has changed since the preview")


def _checksum(*contents: bytes | None) -> str:
    return " ".join("none" if one is None else hashlib.sha256(one).hexdigest() for one in contents)
