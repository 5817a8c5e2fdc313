"""The page's exports: a file to download, or sidecars beside the photos."""

from __future__ import annotations

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from annotate_app.cli.terminal import say
from annotate_app.web.jobs import (
    CHANGES_FILE,
    Exported,
    PageListener,
    SidecarChange,
    run_job,
    send_news,
)
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.export.formats import DOWNLOADS, XMP, Format
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import Results
from annotate_dask.export.xmp.previews import SidecarPreview
from annotate_dask.metadata.outcomes import Outcome
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.search.ranking import search_stored
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot

#: How many changes to sidecars go with the job's state, which the page asks for every second.
MOST_CHANGES = 200


def export(
    location: str,
    listener: PageListener,
    folder: str,
    name: str,
    dry_run: bool,
    preview: str | None,
    search: dict[str, Any] | None = None,
) -> None:
    """Export the store at `location` in the format `name`, and send the result to the server.

    `folder` belongs to the server, and holds only the latest export. `dry_run` and the id of a
    `preview` apply only to sidecars. `search` has the fields of `schemas.Search`, and limits the
    export to its relevant hits.
    """
    progress = Progress(listener)
    shutil.rmtree(latest := Path(folder, "latest"), ignore_errors=True)
    latest.mkdir()
    with Snapshot.reading(location, "export") as snapshot:
        # An answer that arrives during the export may be missing from it, and so outdates it.
        origin = {"format": name, "search": search, "revision": snapshot.revision()}
        only = _hits(snapshot, search)
        if name == XMP:
            exported = _export_sidecars(snapshot, progress, dry_run, preview, only, latest)
        else:
            exported = _export_file(snapshot, progress, DOWNLOADS[name], only, latest)
    send_news(exported=exported.model_copy(update=origin))


def _hits(snapshot: Snapshot, search: dict[str, Any] | None) -> list[str] | None:
    if search is None:
        return None
    found = search_stored(Collection(snapshot), search["q"], search["like"], search["origin"])
    return found.relevant_urls(collapse=search["collapse"])


def _export_file(
    snapshot: Snapshot, progress: Progress, format: Format, only: Sequence[str] | None, folder: Path
) -> Exported:
    """Write a download into `folder`. A format that is a folder itself is zipped."""
    out = str(folder / f"{format.stem or format.name}{format.suffix or ''}")
    (request := ExportRequest(snapshot, format, out, progress, say, only=only)).write()
    if not format.suffix:
        out = shutil.make_archive(out, "zip", folder, Path(out).name)
    return Exported(file=Path(out).name, notes=request.notes)


def _export_sidecars(
    snapshot: Snapshot,
    progress: Progress,
    dry_run: bool,
    previewed: str | None,
    only: Sequence[str] | None,
    folder: Path,
) -> Exported:
    """Write or preview the sidecars, and list the changes in `folder`.

    If `previewed` is the id of a preview, nothing is written unless the changes are still the same.
    """
    preview = SidecarPreview(
        Results(snapshot, Choice(), only=only, progress=progress, bare_parents=False)
    )
    if dry_run:
        exported = _summary(preview.outcomes, folder)
        exported.dry_run, exported.preview = True, preview.id
    elif previewed in (None, preview.id):
        exported = _summary(preview.write(), folder)
        exported.outdated = preview.was_overtaken
        exported.preview = previewed if exported.outdated else None
    else:
        send_news(exported=Exported(preview=previewed, outdated=True))
        raise InputError("no sidecar was written, because the preview is out of date")
    return exported


def _summary(outcomes: Iterable[Outcome], folder: Path) -> Exported:
    counts, changes = Counter[str](), list[SidecarChange]()
    for outcome in outcomes:
        counts[outcome.action] += 1
        if outcome.action not in ("unchanged", "outdated"):
            changes.append(SidecarChange(**outcome._asdict()))
    with (folder / CHANGES_FILE).open("w", encoding="utf-8") as file:
        file.writelines(f"{change.model_dump_json()}\n" for change in changes)
    return Exported(counts=counts, changes=changes[:MOST_CHANGES], n_changes=len(changes))


if __name__ == "__main__":
    run_job(export, sys.argv[1])
