"""Questions and their answers, in review and in spot checks."""

from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool

from annotate_app.web import shapes
from annotate_app.web.routes.parameters import Few, Here, Pictures
from annotate_app.web.shapes import Keyword
from annotate_dask.review import answers_load, answers_save, spot_check, teach
from annotate_dask.review.answers_damaged import SetAside, set_aside_damaged
from annotate_dask.review.answers_file import AnswersFile

router = APIRouter(prefix="/api")


@router.get("/questions", response_model=shapes.Questions)
def questions(
    site: Here,
    word: Keyword,
    limit: Few = 12,
    skip: Pictures = (),
) -> Any:
    """The pictures whose answers would teach the word most. The word may be new."""
    return teach.ask(site.collection(), word, limit, skip)


@router.get("/answers", response_model=shapes.Answers)
def answers(site: Here, word: Keyword, picture: Pictures = ()) -> Any:
    """What people have said of a word, which may be new."""
    return teach.answers_on(site.collection(), word, picture)


@router.get("/answers/file")
def save_answers(site: Here) -> Response:
    """The file of `annotate answers --save`."""
    content = answers_save.collect_answers(site.store).to_bytes()
    headers = {"Content-Disposition": 'attachment; filename="answers.json"'}
    return Response(content, media_type="application/json", headers=headers)


@router.post("/answers/file")
async def load_answers(site: Here, request: Request) -> dict[str, Any]:
    """As `annotate answers --load`, with the file as the body."""

    def load(content: bytes) -> answers_load.Loaded:
        saved = AnswersFile.from_bytes(content)
        with site.deciding:
            return answers_load.merge_answers(site.collection().snapshot, saved)

    return (await run_in_threadpool(load, await request.body()))._asdict()


@router.post("/answers/set-aside")
def set_aside(site: Here) -> list[dict[str, str]]:
    """As `annotate answers --set-aside`."""
    with site.deciding:
        return list(map(SetAside._asdict, set_aside_damaged(site.store.location)))


@router.post("/decisions", response_model=shapes.Stored)
def decide(site: Here, batch: shapes.Decisions) -> Any:
    """All are stored, durably, before the answer is sent; or none."""
    answers = [teach.Answer(d.picture, d.keyword, d.present) for d in batch.decisions]
    seen = [
        teach.Answer(d.picture, d.keyword, d.saw)
        for d in batch.decisions
        if "saw" in d.model_fields_set
    ]
    with site.deciding:
        teach.require_current(collection := site.collection(), seen)
        undo = teach.decide(collection, answers)
        return {"undo": undo, "now": teach.standing(collection, undo)}


@router.get("/checks", response_model=list[shapes.CheckReport])
def check_reports(site: Here) -> Any:
    """As `annotate check`."""
    return spot_check.reports(site.collection())


@router.get("/checks/questions", response_model=list[shapes.CheckQuestion])
def open_questions(site: Here, word: Keyword | None = None) -> Any:
    """Those that have been drawn, and have no answer."""
    return spot_check.open_questions(site.collection(), word)


@router.post("/checks/questions", response_model=list[shapes.CheckQuestion])
def draw_check(site: Here, asked: shapes.CheckDraw) -> Any:
    """Random questions. Asking again gives the same, until they are answered."""
    with site.deciding:
        return spot_check.draw(site.collection(), asked.size, asked.word)


@router.post("/checks/answers", response_model=list[shapes.CheckReport])
def answer_check(site: Here, batch: shapes.CheckAnswers) -> Any:
    with site.deciding:
        spot_check.answer(site.collection(), batch.answers, batch.saw)
    return spot_check.reports(site.collection())
