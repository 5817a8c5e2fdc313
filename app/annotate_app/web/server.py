"""The FastAPI application, which serves the page's files and the API, with errors as JSON."""

from __future__ import annotations

import mimetypes
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from annotate_app.web.guards import Access, Guard
from annotate_app.web.messages import for_the_page
from annotate_app.web.routes import history, pictures, review, runs, search, shapes, words
from annotate_app.web.server_state import ServerState
from annotate_app.web.upload_queue import UploadQueue
from annotate_dask.errors import InputError, StaleView
from annotate_dask.snapshot.collection import UnknownPicture
from annotate_dask.snapshot.snapshot import steady_labels
from annotate_storage import Store, StoreError
from annotate_storage.changes import one_look

STATIC = Path(__file__).with_name("static")
PAGES = ("/", "/review", "/check", "/vocabulary", "/duplicates", "/history", "/export")
#: The routes that a page asks for all the time make do with a look at the store that is this old.
_FREQUENT, SECONDS_BETWEEN_LOOKS = ("/api/pulse", "/thumbnail"), 4
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_STATUSES = {UnknownPicture: 404, StaleView: 409, InputError: 400, StoreError: 503, OSError: 503}


def create_app(store: Store, access: Access, workers: int | None, scheduler: str | None) -> FastAPI:
    """Return the web application for a store. `workers` and `scheduler` are for the page's runs."""
    server = ServerState(store, workers, scheduler, read_only=access.read_only)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        server.close()

    # FastAPI's own pages for the API load their scripts from another site.
    app = FastAPI(
        title="annotate-dask",
        version=version("annotate-dask"),
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    app.state.server = server
    for routes in (search, pictures, shapes, words, review, history, runs):
        app.include_router(routes.router)
    for path in PAGES:
        app.add_route(path, lambda _: FileResponse(STATIC / "index.html"), include_in_schema=False)
    # Windows takes these from its registry, and a browser refuses a script that comes as text.
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app.mount("/static", StaticFiles(directory=STATIC))
    for kind in (*_STATUSES, RequestValidationError):
        app.add_exception_handler(kind, _as_one_line)
    app.add_middleware(_with_steady_labels)
    app.add_middleware(_with_one_look)
    app.add_middleware(UploadQueue)
    app.add_middleware(Guard, access=access)
    return app


def _with_steady_labels(app: ASGIApp) -> ASGIApp:
    """Let each request that only reads see one state of the labels, while others change them."""

    async def steady(scope: Scope, receive: Receive, send: Send) -> None:
        with steady_labels() if scope.get("method") == "GET" else nullcontext():
            await app(scope, receive, send)

    return steady


def _with_one_look(app: ASGIApp) -> ASGIApp:
    """Let each request ask a remote store for changes only once, or rely on a recent answer."""

    async def looking(scope: Scope, receive: Receive, send: Send) -> None:
        is_frequent = scope.get("path", "").endswith(_FREQUENT)
        with one_look(SECONDS_BETWEEN_LOOKS * is_frequent):
            await app(scope, receive, send)

    return looking


def _as_one_line(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        is_an_id = first["type"] == "string_pattern_mismatch"
        name = next(part for part in reversed(first["loc"]) if isinstance(part, str))
        cause = "that is not a picture's id" if is_an_id else first["msg"]
        return JSONResponse({"detail": f"{name}: {cause}"}, 422)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    location = request.app.state.server.store.location
    return JSONResponse({"detail": for_the_page(str(error), location)}, status)
