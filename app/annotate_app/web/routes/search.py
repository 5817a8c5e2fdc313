"""The routes that search for pictures."""

from typing import Any

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from annotate_app.web import schemas
from annotate_app.web.routes.parameters import Limit, Offset, Pictures, Server, Text
from annotate_app.web.schemas import PictureId
from annotate_dask.search import ranking
from annotate_dask.search.duplicates import HITS_TO_COLLAPSE
from annotate_dask.search.duplicates import collapse as collapse_hits

router = APIRouter(prefix="/api")


@router.get("/search", response_model=list[schemas.Hit])
def search(
    server: Server,
    q: Text = "",
    like: PictureId | None = None,
    origin: ranking.Origin | None = None,
    limit: Limit = 20,
    offset: Offset = 0,
    relevant: bool = False,
    collapse: bool = False,
) -> Any:
    """Find the images that match the query `q`, like `annotate search`.

    `origin` keeps only the hits whose words people gave, or only the others. With `relevant`, only
    the images that are relevant to the query are listed. `collapse` keeps the best of each burst.
    """
    hits = ranking.search_stored(server.collection(), q, like, origin).hits(
        limit, offset, relevant=relevant, collapse=collapse
    )
    # Left to FastAPI, the hits would wait for a second thread, only to be validated.
    return JSONResponse([hit._asdict() for hit in hits])


@router.get("/query")
def query(
    server: Server,
    q: Text = "",
    like: PictureId | None = None,
    origin: ranking.Origin | None = None,
    collapse: bool = False,
) -> schemas.Understanding:
    """Say how a search query is interpreted, and how many relevant files `/api/search` lists."""
    found = ranking.search_stored(collection := server.collection(), q, like, origin)
    count = found.count
    if collapse:
        best = found.hits(HITS_TO_COLLAPSE, relevant=True)
        count -= len(best) - len(collapse_hits(collection.snapshot, best))
    return schemas.Understanding(
        understood=str(found.query),
        excluded=found.query.excluded,
        hints=found.query.hints,
        count=count,
        is_scored=not found.query.only_filters,
    )


@router.get("/scores", response_model=list[schemas.Hit])
def scores(
    server: Server,
    picture: Pictures,
    q: Text = "",
    like: PictureId | None = None,
    origin: ranking.Origin | None = None,
) -> Any:
    """Return the scores of some pictures in a search. One that the search leaves out scores 0."""
    return ranking.search_stored(server.collection(), q, like, origin).of(picture)


@router.get("/facets", response_model=schemas.Facets)
def facets(server: Server, containing: Text = "") -> Any:
    """List the commonest years, folders and cameras, or those of them that contain a text."""
    return server.viewer().facets(containing)


@router.get("/pictures", response_model=list[schemas.Hit])
def pictures(
    server: Server, origin: ranking.Origin | None = None, limit: Limit = 20, offset: Offset = 0
) -> Any:
    """List all pictures by path. `origin` keeps those with people's keywords, or those without."""
    return ranking.browse(server.collection(), limit, origin=origin, offset=offset)


@router.get("/duplicates", response_model=list[schemas.Duplicates])
def duplicates(server: Server) -> Any:
    """List the groups of copies and bursts, like `annotate duplicates`."""
    return server.viewer().duplicates()
