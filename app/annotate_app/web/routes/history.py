"""The routes that list what people did, and undo it."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from annotate_app.web.routes.parameters import Limit, Offset, Server, Text
from annotate_app.web.routes.signing import Signed
from annotate_app.web.schemas import Keyword, Schema
from annotate_dask.review import history
from annotate_storage.decisions import JOURNALS

router = APIRouter(prefix="/api")


class Step(Schema):
    """One thing that a person did, with the names of who did it and who undid it, if given.

    `pictures` has the first few that it is about. It is `replaced` if later steps have changed all
    of it again.
    """

    id: str
    time: str
    by: str | None
    kind: history.Kind
    summary: str
    pictures: list[str]
    undone: bool
    undone_by: str | None
    replaced: bool


class History(Schema):
    """Some `steps`, the latest first, out of a `total`. `authors` has all names that were given."""

    steps: list[Step]
    total: int
    authors: list[str]


class StepIds(Schema):
    """The ids of the `steps` to undo, or to bring back."""

    steps: list[Keyword] = Field(min_length=1, max_length=10_000)


class Turned(Schema):
    """Whether later steps had `replaced` these, so that no answer has changed."""

    replaced: bool


@router.get("/history", response_model=History)
def steps(server: Server, limit: Limit = 50, offset: Offset = 0, by: Text = "") -> Any:
    """List what people did in this store, or what the person with the name `by` did."""
    return history.read_history(server.collection().snapshot, limit, offset, by or None)


@router.post("/history/undo")
def undo(server: Server, signing: Signed, asked: StepIds) -> Turned:
    """Let the store be as if these steps had never been taken. Later steps stay as they are."""
    with signing.step(*JOURNALS):
        snapshot = server.collection().snapshot
        before = history.find_steps(snapshot, asked.steps)
        history.undo(snapshot, asked.steps)
    return Turned(replaced=all(step.replaced for step in before))


@router.post("/history/redo")
def redo(server: Server, signing: Signed, asked: StepIds) -> Turned:
    """Bring back steps that were undone."""
    with signing.step(*JOURNALS):
        history.redo(snapshot := server.collection().snapshot, asked.steps)
        return Turned(replaced=all(s.replaced for s in history.find_steps(snapshot, asked.steps)))
