"""The routes for reviewing: questions and answers, spot checks, and saved answers."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from annotate_app.web import schemas
from annotate_app.web.routes.parameters import Few, Pictures, Server
from annotate_app.web.routes.signing import Signed
from annotate_app.web.schemas import Keyword
from annotate_dask.review import answers_load, answers_save, spot_check, teach
from annotate_dask.review.answers_damaged import SetAside, set_aside_damaged
from annotate_dask.review.answers_file import AnswersFile
from annotate_storage.decisions import CHECKS, DECISIONS

router = APIRouter(prefix="/api")


@router.get("/questions", response_model=schemas.Questions)
def questions(
    server: Server,
    word: Keyword,
    limit: Few = 12,
    skip: Pictures = (),
) -> Any:
    """List the pictures whose labels would teach the model most about `word`.

    The word need not be in the vocabulary yet.
    """
    return teach.ask(server.collection(), word, limit, skip)


@router.get("/answers", response_model=schemas.Answers)
def answers(server: Server, word: Keyword, picture: Pictures = ()) -> Any:
    """Return people's yes-or-no answers on `word`: their counts, and each `picture`'s answer.

    The word need not be in the vocabulary yet.
    """
    return teach.answers_on(server.collection(), word, picture)


@router.get("/answers/file")
def save_answers(server: Server) -> Response:
    """Download all of the store's answers as one file, like `annotate answers --save`."""
    content = answers_save.collect_answers(server.store).to_bytes()
    headers = {"Content-Disposition": 'attachment; filename="answers.json"'}
    return Response(content, media_type="application/json", headers=headers)


@router.post("/answers/file")
async def load_answers(server: Server, request: Request) -> dict[str, Any]:
    """Add the saved answers in the request's body to the store, like `annotate answers --load`."""

    def load(content: bytes) -> answers_load.Loaded:
        saved = AnswersFile.from_bytes(content)
        with server.deciding:
            return answers_load.merge_answers(server.collection().snapshot, saved)

    return (await run_in_threadpool(load, await request.body()))._asdict()


@router.post("/answers/set-aside")
def set_aside(server: Server) -> list[dict[str, str]]:
    """Move the store's damaged files of answers aside, like `annotate answers --set-aside`."""
    with server.deciding:
        return list(map(SetAside._asdict, set_aside_damaged(server.store.location)))


@router.post("/decisions", response_model=schemas.Stored)
def decide(server: Server, signing: Signed, batch: schemas.Decisions) -> Any:
    """Store decisions on whether pictures show words: all of them durably, or none."""
    answers = [teach.Answer(d.picture, d.keyword, d.present) for d in batch.decisions]
    seen = [
        teach.Answer(d.picture, d.keyword, d.saw)
        for d in batch.decisions
        if "saw" in d.model_fields_set
    ]
    with signing.step(DECISIONS):
        teach.require_current(collection := server.collection(), seen)
        undo = teach.decide(collection, answers)
        return {"undo": undo, "now": teach.current_labels(collection, undo)}


@router.get("/checks", response_model=list[schemas.CheckReport])
def check_reports(server: Server) -> Any:
    """Return the precision and recall that each spot check has measured, like `annotate check`."""
    return spot_check.reports(server.collection())


@router.get("/checks/questions", response_model=list[schemas.CheckQuestion])
def open_questions(server: Server, word: Keyword | None = None) -> Any:
    """List the spot check's questions that have been drawn, and have no answer yet."""
    return spot_check.open_questions(server.collection(), word)


@router.post("/checks/questions", response_model=list[schemas.CheckQuestion])
def draw_check(server: Server, asked: schemas.CheckDraw) -> Any:
    """Draw random questions for a spot check. The same ones come again until they are answered."""
    with server.deciding:
        return spot_check.draw(server.collection(), asked.size, asked.word)


@router.post("/checks/answers", response_model=list[schemas.CheckReport])
def answer_check(server: Server, signing: Signed, batch: schemas.CheckAnswers) -> Any:
    """Store answers to a spot check's questions, and return the updated reports."""
    with signing.step(CHECKS):
        spot_check.answer(server.collection(), batch.answers, batch.saw)
    return spot_check.reports(server.collection())
