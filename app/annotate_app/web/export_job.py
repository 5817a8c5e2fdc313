"""The page's exports: a file to download, or sidecars beside the photos."""

from __future__ import annotations

import shutil
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from annotate_app.cli.terminal import say
from annotate_app.web.jobs import Exported, PageListener, SidecarChange, run_job, send_news
from annotate_dask.cluster.progress import Progress
from annotate_dask.errors import InputError
from annotate_dask.export.formats import FOLDER_FORMATS, FORMATS, XMP
from annotate_dask.export.request import ExportRequest
from annotate_dask.export.results import Results
from annotate_dask.export.xmp.previews import SidecarPreview
from annotate_dask.metadata.outcomes import Outcome
from annotate_dask.models.calibration.suggestion_limits import Choice
from annotate_dask.search.ranking import search_stored
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot

MOST_CHANGES = 200
_FILES = {
    "csv": "keywords.csv",
    "coco-objects": "coco.json",
    "counts": "counts.csv",
    "embeddings": "embeddings.parquet",
    "keyword-list": "keywords.txt",
    "paths": "paths.txt",
}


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
    if name == XMP:
        with Snapshot.reading(location, "export") as snapshot:
            _export_sidecars(snapshot, progress, dry_run, preview, _hits(snapshot, search))
        return
    shutil.rmtree(latest := Path(folder, "latest"), ignore_errors=True)
    latest.mkdir()
    out = str(latest / _FILES.get(name, name))
    with Snapshot.reading(location, "export") as snapshot:
        only = _hits(snapshot, search)
        (request := ExportRequest(snapshot, FORMATS[name], out, progress, say, only=only)).write()
    if name in FOLDER_FORMATS:
        out = shutil.make_archive(out, "zip", latest, name)
    send_news(exported=Exported(file=Path(out).name, notes=request.notes))


def _hits(snapshot: Snapshot, search: dict[str, Any] | None) -> list[str] | None:
    if search is None:
        return None
    found = search_stored(Collection(snapshot), search["q"], search["like"], search["origin"])
    return found.relevant_urls(collapse=search["collapse"])


def _export_sidecars(
    snapshot: Snapshot,
    progress: Progress,
    dry_run: bool,
    previewed: str | None,
    only: Sequence[str] | None,
) -> None:
    """Write or preview the sidecars, and send a summary to the server.

    If `previewed` is the id of a preview, nothing is written unless the changes are still the same.
    """
    revision = snapshot.revision()
    preview = SidecarPreview(
        Results(snapshot, Choice(), only=only, progress=progress, bare_parents=False)
    )
    if dry_run:
        exported = _summary(preview.outcomes)
        exported.dry_run, exported.preview, exported.revision = True, preview.id, revision
    elif previewed in (None, preview.id):
        exported = _summary(preview.write())
        exported.outdated = preview.was_overtaken
        exported.preview = previewed if exported.outdated else None
    else:
        send_news(exported=Exported(preview=previewed, outdated=True))
        raise InputError("no sidecar was written, because the preview is out of date")
    send_news(exported=exported)


def _summary(outcomes: Iterable[Outcome]) -> Exported:
    counts, changes = Counter[str](), list[SidecarChange]()
    for outcome in outcomes:
        counts[outcome.action] += 1
        if outcome.action not in ("unchanged", "outdated") and len(changes) < MOST_CHANGES:
            changes.append(SidecarChange(**outcome._asdict()))
    return Exported(counts=counts, changes=changes)


if __name__ == "__main__":
    run_job(export, sys.argv[1])
