"""One picture, stored or uploaded."""

from base64 import b64encode
from typing import Any

from fastapi import APIRouter, Request, Response

from annotate_app.web import shapes
from annotate_app.web.routes.parameters import Few, Here
from annotate_app.web.shapes import Keyword, PictureId
from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.search.picture_view import Layout, Viewer

# An id names the pixels, so these never change.
FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}

router = APIRouter(prefix="/api")


@router.get("/pictures/{picture}", response_model=shapes.Picture)
def picture_facts(site: Here, picture: PictureId) -> Any:
    return site.viewer().facts(picture)


@router.get("/pictures/{picture}/thumbnail", response_class=Response)
def thumbnail(site: Here, picture: PictureId) -> Response:
    return Response(site.viewer().thumbnail(picture), media_type="image/jpeg", headers=FOR_EVER)


@router.get("/pictures/{picture}/large", response_class=Response)
async def large(site: Here, picture: PictureId) -> Response:
    """A JPEG of up to 1,600 pixels, or the thumbnail if the original is out of reach."""
    return Response(await site.decoding(Viewer.large, picture), media_type="image/jpeg")


@router.get("/pictures/{picture}/region", response_class=Response)
def region(site: Here, picture: PictureId, word: Keyword) -> Response:
    """A PNG to stretch over the picture, as opaque at each pixel as the word is likely there.

    With language, `word` may be any text.
    """
    return Response(site.viewer().region(picture, word), media_type="image/png")


@router.get("/pictures/{picture}/regions")
def regions(site: Here, picture: PictureId) -> shapes.Layout:
    """Where all its words are: those that people gave, and those that would be suggested."""
    return _as_layout(site.viewer().layout(picture))


@router.get("/pictures/{picture}/why", response_model=list[shapes.Example])
def why(site: Here, picture: PictureId, word: Keyword, limit: Few = 6) -> Any:
    """The most similar training pictures that have the word."""
    return site.viewer().why(picture, word, limit)


@router.post("/tag")
async def tag(site: Here, request: Request) -> shapes.Tagged:
    """The body is an image file. Nothing of it is stored."""
    try:
        guest = await site.decoding(Viewer.guest, await request.body())
    except UnreadableImage as error:
        raise InputError(f"this file cannot be read: {error}") from None
    return shapes.Tagged(
        preview=_data_url("jpeg", guest.jpeg),
        suggested=[shapes.Suggestion.model_validate(one) for one in guest.suggested],
        regions={word: _data_url("png", png) for word, png in guest.regions.items()},
        width=guest.width,
        height=guest.height,
        **dict(_as_layout(guest.layout)),
    )


def _as_layout(layout: Layout) -> shapes.Layout:
    masks = {word: _data_url("png", png) for word, png in layout.masks.items()}
    return shapes.Layout(masks=masks, boxes=[shapes.Box(**box) for box in layout.boxes])


def _data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{b64encode(data).decode()}"
