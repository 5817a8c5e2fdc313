"""The store's state, and work on it."""

from fastapi import APIRouter
from fastapi.responses import FileResponse

from annotate_app.web import shapes
from annotate_app.web.jobs import RunState
from annotate_app.web.messages import for_the_page
from annotate_app.web.routes.parameters import Few, Here
from annotate_dask.errors import InputError
from annotate_dask.review.pending_answers import count_untrained
from annotate_dask.snapshot.status import last_failure, list_runs
from annotate_storage.lock import require_free
from annotate_storage.schema import Run

router = APIRouter(prefix="/api")


@router.get("/overview")
def overview(site: Here) -> shapes.Overview:
    collection, failure = site.collection(), last_failure(site.store)
    model = collection.snapshot.default_model
    return shapes.Overview(
        name=site.store.location.rpartition("/")[2],
        images=len(collection.files),
        model=model.version if model else None,
        untrained_decisions=count_untrained(collection.snapshot),
        read_only=site.read_only,
        has_language=collection.language is not None,
        has_regions=bool(model and model.has_regions),
        last_failure=failure,
        failure=for_the_page(failure.error or "", site.store.location) if failure else None,
    )


@router.get("/pulse")
def pulse(site: Here) -> shapes.Pulse:
    """Cheap enough to ask every second."""
    return shapes.Pulse(
        revision=site.collection().snapshot.revision(),
        run=site.training.state(),
        export=site.exporting.state(),
    )


@router.get("/runs")
def runs(site: Here, limit: Few = 20, for_page: bool = False) -> list[Run]:
    """The latest first. `for_page`, their errors and notes lack advice for the command line."""
    found, location = list_runs(site.store, limit), site.store.location
    for run in found if for_page else ():
        run.error = run.error and for_the_page(run.error, location)
        run.notes = [for_the_page(note, location) for note in run.notes]
    return found


@router.get("/run")
def run_state(site: Here) -> RunState:
    return site.training.state()


@router.post("/run", status_code=202)
def start_run(site: Here) -> RunState:
    """Start `annotate run` on the store's sources, unless it is under way."""
    if not site.training.is_running:
        require_free(site.store)
        site.training.start()
    return site.training.state()


@router.post("/export", status_code=202)
def start_export(site: Here, asked: shapes.ExportOrder) -> RunState:
    """Start `annotate export`. `/api/pulse` follows it.

    Sidecars that follow a dry run are held to it, even if the order names no preview.
    """
    site.collection().snapshot.model()
    if (asked.dry_run or asked.preview) and asked.format != "xmp":
        raise InputError("only sidecars have a dry run")
    latest = site.exporting.state().exported
    preview = asked.preview or (latest.preview if latest else None)
    if not site.exporting.start(asked.format, asked.dry_run, preview):
        raise InputError("another export is under way")
    return site.exporting.state()


@router.get("/export/{file}", response_class=FileResponse)
def exported_file(site: Here, file: str) -> FileResponse:
    """That of the latest export."""
    exported = site.exporting.state().exported
    if not exported or exported.file != file:
        raise InputError("that export is gone: start it again")
    return FileResponse(site.exports / "latest" / exported.file, filename=exported.file)
