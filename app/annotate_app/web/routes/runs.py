"""The routes that report on the store, and start and follow its runs and exports."""

from itertools import islice
from typing import Any

from fastapi import APIRouter
from fastapi.responses import FileResponse

from annotate_app.web import schemas
from annotate_app.web.jobs import CHANGES_FILE, RunState, SidecarChange
from annotate_app.web.messages import for_the_page
from annotate_app.web.routes.parameters import Limit, Offset, Pictures, Server
from annotate_dask.errors import InputError
from annotate_dask.export.formats import DOWNLOADS, XMP
from annotate_dask.pipeline.shell import command_line
from annotate_dask.review.pending_answers import count_untrained
from annotate_dask.search.ranking import search_stored
from annotate_dask.snapshot.corrections import list_corrections
from annotate_dask.snapshot.status import list_runs
from annotate_storage.schema import Run

_SIDECARS = schemas.ExportFormat(
    name=XMP,
    title="Sidecars",
    summary="XMP files beside the photos, for digiKam, darktable or Immich, and for RAW photos in "
    "Lightroom. You see the changes first.",
)
_FORMATS = {XMP: _SIDECARS} | {
    name: schemas.ExportFormat.model_validate(one) for name, one in DOWNLOADS.items()
}

router = APIRouter(prefix="/api")


@router.get("/overview")
def overview(server: Server) -> schemas.Overview:
    """Return the store's size, its model, what it can do, and whether its last run failed."""
    collection, latest = server.collection(), next(iter(list_runs(server.store, 1)), None)
    failure = latest if latest and latest.error else None
    model = collection.snapshot.default_model
    return schemas.Overview(
        id=collection.snapshot.manifest.id,
        name=server.store.location.rpartition("/")[2],
        images=collection.videos.n_files,
        model=model.version if model else None,
        untrained_decisions=count_untrained(collection.snapshot),
        read_only=server.read_only,
        has_language=collection.language is not None,
        has_regions=bool(model and model.has_regions),
        last_failure=failure,
        failure=for_the_page(failure.error or "", server.store.location) if failure else None,
        last_run_started=latest.started if latest else None,
        corrections=len(list_corrections(collection.snapshot)),
        store_option=command_line("--store", server.store.location) if server.folder else None,
    )


@router.get("/pulse")
def pulse(server: Server) -> schemas.Pulse:
    """Return the store's revision and the state of its jobs. It is cheap to ask every second."""
    return schemas.Pulse(
        revision=server.collection().snapshot.revision(),
        run=server.run_state(),
        export=server.exporting.state(),
    )


@router.get("/runs")
def runs(server: Server, limit: Limit = 20, for_page: bool = False) -> list[Run]:
    """List the store's runs, latest first.

    With `for_page`, their errors and notes do not say where the store is.
    """
    found, location = list_runs(server.store, limit), server.store.location
    for run in found if for_page else ():
        run.error = run.error and for_the_page(run.error, location)
        run.notes = [for_the_page(note, location) for note in run.notes]
    return found


@router.get("/run")
def run_state(server: Server) -> RunState:
    """Return the state of the latest run that this server has started."""
    return server.run_state()


@router.post("/run", status_code=202)
def start_run(server: Server) -> RunState:
    """Start `annotate run` on the store's sources, unless it is under way."""
    server.start_run()
    return server.run_state()


@router.post("/export", status_code=202)
def start_export(server: Server, asked: schemas.ExportOrder) -> RunState:
    """Start `annotate export`, whose progress `/api/pulse` reports.

    After a dry run, XMP sidecars are written only if the changes are still those that it showed,
    even if the request does not give the dry run's id as `preview`.
    """
    collection, search = server.collection(), asked.search
    if _FORMATS[asked.format].needs_model:
        collection.snapshot.model()
    if search:
        if not _FORMATS[asked.format].has_images:
            raise InputError("a search chooses images, and this export holds none")
        if not search_stored(collection, search.q, search.like, search.origin).count:
            raise InputError("the search has no likely hits, so there is nothing to export")
    if (asked.dry_run or asked.preview) and asked.format != XMP:
        raise InputError("only sidecars have a dry run")
    latest = server.exporting.state().exported
    preview = asked.preview or (latest.preview if latest else None)
    if not server.exporting.start(
        asked.format, asked.dry_run, preview, search and search.model_dump()
    ):
        raise InputError("another export is under way")
    return server.exporting.state()


@router.get("/export/formats")
def export_formats() -> list[schemas.ExportFormat]:
    """List the formats that `POST /api/export` takes."""
    return list(_FORMATS.values())


@router.get("/export/changes")
def sidecar_changes(server: Server, limit: Limit = 200, offset: Offset = 0) -> list[SidecarChange]:
    """List the changes to sidecars that the latest export has made or previewed."""
    exported = server.exporting.state().exported
    if not (exported and exported.n_changes):
        return []
    with (server.exports / "latest" / CHANGES_FILE).open(encoding="utf-8") as file:
        return list(map(SidecarChange.model_validate_json, islice(file, offset, offset + limit)))


@router.get("/export/{file}", response_class=FileResponse)
def exported_file(server: Server, file: str) -> FileResponse:
    """Download the file that the latest export has made."""
    exported = server.exporting.state().exported
    if not exported or exported.file != file:
        raise InputError("that export is gone: start it again")
    return FileResponse(server.exports / "latest" / exported.file, filename=exported.file)


@router.get("/corrections", response_model=list[schemas.Correction])
def corrections(server: Server, picture: Pictures = ()) -> Any:
    """List the keywords that were refused here, but that people's own files still have."""
    found = list_corrections(server.collection().snapshot)
    return [one for one in found if not picture or one.picture in picture]
