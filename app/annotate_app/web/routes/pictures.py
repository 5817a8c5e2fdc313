"""The routes that show one picture, stored or uploaded, with its words and regions."""

from base64 import b64encode
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from annotate_app.web import schemas
from annotate_app.web.byte_ranges import file_response
from annotate_app.web.routes.parameters import Few, Server
from annotate_app.web.schemas import Keyword, PictureId
from annotate_app.web.viewer import LARGE_SIDE, LARGEST_SIDE, Layout, Viewer
from annotate_dask.errors import InputError, UnreadableImage

#: The header for responses that never change, since a picture's id is a hash of its image.
FOR_EVER = {"Cache-Control": "private, max-age=31536000, immutable"}
Side = Annotated[int, Query(ge=1, le=LARGEST_SIDE)]

router = APIRouter(prefix="/api")


@router.get("/pictures/{picture}", response_model=schemas.Picture)
def picture_facts(server: Server, picture: PictureId) -> Any:
    """Return a picture's file, size, keywords, suggestions and metadata."""
    return server.viewer().facts(picture)


@router.get("/pictures/{picture}/thumbnail", response_class=Response)
def thumbnail(server: Server, picture: PictureId) -> Response:
    """Return the small JPEG that the store keeps of a picture."""
    return Response(server.viewer().thumbnail(picture), media_type="image/jpeg", headers=FOR_EVER)


@router.get("/pictures/{picture}/large", response_class=Response)
async def large(server: Server, picture: PictureId, side: Side = LARGE_SIDE) -> Response:
    """Return a JPEG of up to `side` pixels, or the thumbnail if the original is out of reach."""
    return Response(await server.decoding(Viewer.large, picture, side), media_type="image/jpeg")


@router.get("/pictures/{picture}/video", response_class=Response)
def video(server: Server, picture: PictureId, request: Request) -> Response:
    """Return the file of the video that has this frame, or the part that the header Range names."""
    url = server.viewer().video_of(picture)
    # Browsers play a QuickTime file if it is called MP4, and tell the other formats by content.
    media_type = "video/webm" if url.lower().endswith((".webm", ".mkv")) else "video/mp4"
    return file_response(url, request.headers.get("range"), media_type)


@router.get("/pictures/{picture}/region", response_class=Response)
def region(server: Server, picture: PictureId, word: Keyword) -> Response:
    """Return a PNG to stretch over the picture, as opaque at each pixel as `word` is likely there.

    If the store's features include language, `word` may be any text.
    """
    return Response(server.viewer().region(picture, word), media_type="image/png")


@router.get("/pictures/{picture}/regions")
def regions(server: Server, picture: PictureId) -> schemas.Layout:
    """Return the masks and boxes of a picture's words, both given by people and suggested."""
    return _as_layout(server.viewer().layout(picture))


@router.get("/pictures/{picture}/why", response_model=list[schemas.Example])
def why(server: Server, picture: PictureId, word: Keyword, limit: Few = 6) -> Any:
    """List the training pictures with `word` that are most similar to this picture."""
    return server.viewer().why(picture, word, limit)


@router.post("/tag")
async def tag(server: Server, request: Request) -> schemas.Tagged:
    """Suggest words and regions for the image file in the request's body. Nothing is stored."""
    try:
        upload = await server.decoding(Viewer.tag_upload, await request.body())
    except UnreadableImage as error:
        raise InputError(f"this file cannot be read: {error}") from None
    return schemas.Tagged(
        preview=_data_url("jpeg", upload.jpeg),
        suggested=[schemas.Suggestion.model_validate(one) for one in upload.suggested],
        shortlists=[list(map(schemas.Candidate.model_validate, own)) for own in upload.shortlists],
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
