"""One picture, stored or uploaded."""

from base64 import b64encode
from typing import Any

from fastapi import APIRouter, Request, Response

from annotate_app.web import schemas
from annotate_app.web.routes.parameters import Few, Server
from annotate_app.web.schemas import Keyword, PictureId
from annotate_app.web.viewer import Layout, Viewer
from annotate_dask.errors import InputError, UnreadableImage

# An id names the pixels, so these never change.
FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}

router = APIRouter(prefix="/api")


@router.get("/pictures/{picture}", response_model=schemas.Picture)
def picture_facts(server: Server, picture: PictureId) -> Any:
    return server.viewer().facts(picture)


@router.get("/pictures/{picture}/thumbnail", response_class=Response)
def thumbnail(server: Server, picture: PictureId) -> Response:
    return Response(server.viewer().thumbnail(picture), media_type="image/jpeg", headers=FOR_EVER)


@router.get("/pictures/{picture}/large", response_class=Response)
async def large(server: Server, picture: PictureId) -> Response:
    """A JPEG of up to 1,600 pixels, or the thumbnail if the original is out of reach."""
    return Response(await server.decoding(Viewer.large, picture), media_type="image/jpeg")


@router.get("/pictures/{picture}/region", response_class=Response)
def region(server: Server, picture: PictureId, word: Keyword) -> Response:
    """A PNG to stretch over the picture, as opaque at each pixel as the word is likely there.

    With language, `word` may be any text.
    """
    return Response(server.viewer().region(picture, word), media_type="image/png")


@router.get("/pictures/{picture}/regions")
def regions(server: Server, picture: PictureId) -> schemas.Layout:
    """Where all its words are: those that people gave, and those that would be suggested."""
    return _as_layout(server.viewer().layout(picture))


@router.get("/pictures/{picture}/why", response_model=list[schemas.Example])
def why(server: Server, picture: PictureId, word: Keyword, limit: Few = 6) -> Any:
    """The most similar training pictures that have the word."""
    return server.viewer().why(picture, word, limit)


@router.post("/tag")
async def tag(server: Server, request: Request) -> schemas.Tagged:
    """The body is an image file. Nothing of it is stored."""
    try:
        upload = await server.decoding(Viewer.tag_upload, await request.body())
    except UnreadableImage as error:
        raise InputError(f"this file cannot be read: {error}") from None
    return schemas.Tagged(
        preview=_data_url("jpeg", upload.jpeg),
        suggested=[schemas.Suggestion.model_validate(one) for one in upload.suggested],
        regions={word: _data_url("png", png) for word, png in upload.regions.items()},
        width=upload.width,
        height=upload.height,
        **dict(_as_layout(upload.layout)),
    )


def _as_layout(layout: Layout) -> schemas.Layout:
    masks = {word: _data_url("png", png) for word, png in layout.masks.items()}
    return schemas.Layout(masks=masks, boxes=[schemas.Box(**box) for box in layout.boxes])


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
