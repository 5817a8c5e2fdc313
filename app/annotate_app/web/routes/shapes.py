"""The routes for drawing: a picture's boxes and spots, and the pictures to draw on next."""

from dataclasses import replace
from typing import Any

from fastapi import APIRouter

from annotate_app.web import schemas, shape_schemas
from annotate_app.web.messages import for_the_page
from annotate_app.web.routes.parameters import Few, Pictures, Server
from annotate_app.web.routes.signing import Signed
from annotate_app.web.schemas import Keyword, PictureId
from annotate_dask.errors import InputError, StaleView
from annotate_dask.labels.shapes import Box, Shape
from annotate_dask.labels.vocabulary import Vocabulary
from annotate_dask.review import teach
from annotate_dask.review.edit_shapes import new_shape, save_shapes
from annotate_dask.review.pictures_to_box import pictures_to_box
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.placement import unplaced_words
from annotate_storage.decisions import DRAWN_SHAPES

router = APIRouter(prefix="/api")


@router.get("/pictures/{picture}/shapes", response_model_exclude_none=True)
def drawing(server: Server, picture: PictureId) -> shape_schemas.Drawing:
    """Return the shapes that people have given a picture, in a source or in this store."""
    shapes = server.viewer().shapes(picture)
    complete = sorted({shape.keyword for shape in shapes if shape.is_complete})
    return shape_schemas.Drawing(shapes=list(map(_as_json, shapes)), complete=complete)


@router.post("/pictures/{picture}/shapes", response_model_exclude_none=True)
def change_shapes(
    server: Server, signing: Signed, picture: PictureId, asked: shape_schemas.ShapeChanges
) -> shape_schemas.Drawing:
    """Add, replace and delete a picture's shapes: all of them durably, or none.

    Returns the picture's shapes. Sending a request again does no harm, so a client that got no
    reply can simply repeat it.
    """
    if len({change.id for change in asked.changes}) < len(asked.changes):
        raise InputError("a request may change each shape only once")
    with signing.step(DRAWN_SHAPES):
        viewer = server.viewer()
        collection, standing = viewer.collection, {one.id: one for one in viewer.shapes(picture)}
        vocabulary = collection.snapshot.labels().vocabulary
        for change in asked.changes:
            expected = (change.saw, change.shape) if "saw" in change.model_fields_set else ()
            now = standing.get(change.id)
            if expected and not any(_is_same(now, one, vocabulary) for one in expected):
                raise StaleView
        save_shapes(
            collection,
            [_from_json(collection, picture, c.id, c.shape) for c in asked.changes if c.shape],
            deleted=[(picture, change.id) for change in asked.changes if not change.shape],
            complete={(picture, word): holds for word, holds in asked.complete.items()},
        )
        return drawing(server, picture)


@router.get("/shapes/count")
def count_shapes(server: Server, word: Keyword, picture: Pictures = ()) -> shape_schemas.ShapeCount:
    """Count people's boxes, outlines and masks of `word`, in the store and in each `picture`.

    The word need not be in the vocabulary yet.
    """
    collection = server.collection()
    keyword, labels = teach.answers_on(collection, word, []).keyword, collection.snapshot.labels()
    rows = labels.shapes.rows
    rows = rows[(rows.word == labels.vocabulary.id_of(word)) & rows.present & (rows.kind != "spot")]
    counts = rows.picture.value_counts()
    by_picture = {one: int(counts.get(one, 0)) for one in picture}
    return shape_schemas.ShapeCount(
        keyword=keyword, shapes=len(rows), pictures=len(counts), by_picture=by_picture
    )


@router.get("/shapes/questions", response_model=list[schemas.Hit])
def questions(server: Server, word: Keyword, limit: Few = 12, skip: Pictures = ()) -> Any:
    """List the pictures in which a box for `word` would help most, the best first.

    For a word that is not in the vocabulary yet, these are the first pictures of its review.
    """
    collection = server.collection()
    if collection.words().number(word) is None:
        return teach.ask(collection, word, limit, skip).pictures
    return pictures_to_box(collection, word, limit, skip)


@router.get("/words/unplaced")
def unplaced(server: Server) -> dict[str, str]:
    """List the words that get no boxes until people draw some, each with the reason."""
    collection = server.collection()
    name_of, reasons = collection.words().name_of, unplaced_words(collection.snapshot)
    return {
        name_of(word): for_the_page(why, server.store.location) for word, why in reasons.items()
    }


def _as_json(shape: Shape) -> shape_schemas.StoredShape:
    # What a source gave is shown even if it is past the limits on what a client may send.
    return shape_schemas.StoredShape.model_construct(
        id=shape.id,
        origin=shape.origin,
        keyword=shape.keyword,
        kind=shape.kind,
        present=shape.present,
        box=tuple(shape.box),
        outline=[list(polygon) for polygon in shape.outline] or None,
        runs=list(shape.runs) or None,
        is_crowd=shape.is_crowd,
    )


def _from_json(collection: Collection, picture: str, id: str, drawn: shape_schemas.Shape) -> Shape:
    """Check a shape that a client has sent. Raises `InputError` if it makes no sense."""

    def make(**geometry: Any) -> Shape:
        shape = new_shape(
            collection, picture, drawn.keyword, present=drawn.present, id=id, **geometry
        )
        return replace(shape, is_crowd=drawn.is_crowd)

    if drawn.kind == "spot":
        return make(spot=drawn.box[:2])
    if drawn.kind == "outline":
        return make(outline=drawn.outline or [])
    shape = make(box=drawn.box)
    if drawn.kind == "box":
        return shape
    runs, window = tuple(drawn.runs or ()), Box(*(int(side) for side in shape.box))
    if window != shape.box or sum(runs) != shape.inside.size or shape.inside.shape != window[:1:-1]:
        raise InputError("a mask needs a box of whole pixels in the picture, and runs that fill it")
    return replace(shape, kind="mask", runs=runs)


def _is_same(
    stored: Shape | None, seen: shape_schemas.Shape | None, vocabulary: Vocabulary
) -> bool:
    if stored is None or seen is None:
        return stored is None and seen is None
    said = vocabulary.id_of(seen.keyword), seen.kind, seen.present, seen.box
    return (stored.word_id, stored.kind, stored.present, stored.box) == said
