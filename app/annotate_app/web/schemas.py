"""The JSON that the API takes and gives. Fields may be added, but none is changed or removed."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints

from annotate_app.web.jobs import RunState
from annotate_storage.schema import Run

LONGEST_KEYWORD = 200
MOST_DECISIONS = 500

PictureId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16,64}$")]
Keyword = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_KEYWORD)]


class Schema(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Overview(Schema):
    """`untrained_decisions` counts those made or withdrawn since the last good run started.

    `last_failure` is the latest run, if that failed, and `failure` its reason for the page.
    """

    name: str
    images: int
    model: str | None
    untrained_decisions: int
    read_only: bool
    has_language: bool
    has_regions: bool
    last_failure: Run | None
    failure: str | None


class Pulse(Schema):
    """`revision` changes with every decision, change of a word and published run."""

    revision: str
    run: RunState
    export: RunState


class ExportOrder(Schema):
    """With the `preview` that a dry run gave, sidecars are written only as it showed them."""

    format: Literal["xmp", "csv", "coco-objects", "yolo", "voc", "embeddings", "model"]
    dry_run: bool = False
    preview: str | None = Field(None, max_length=64)


class Facets(Schema):
    date: list[str]
    folder: list[str]
    camera: list[str]


class Hit(Schema):
    """`picture` is the id for other routes. `human`: people gave it all the query's words."""

    image: str
    score: float
    path: str
    picture: str
    human: bool


class Understanding(Schema):
    """`understood` and `hints` are for people. `count` is of the relevant files."""

    understood: str
    hints: list[str]
    count: int


class Stated(Schema):
    """A `decided` keyword comes from review, and any other from a source."""

    keyword: str
    decided: bool
    has_region: bool


class Suggestion(Schema):
    keyword: str
    score: float
    has_region: bool


class Picture(Schema):
    picture: str
    image: str
    path: str
    width: int
    height: int
    human: list[Stated]
    rejected: list[str]
    suggested: list[Suggestion]
    taken: str | None
    camera: str | None
    rating: float | None
    title: str | None
    caption: str | None


class Example(Schema):
    image: str
    likeness: float
    picture: str


class Box(Schema):
    """`box` is x, y, width and height, in pixels of the upright image."""

    keyword: str
    score: float
    box: list[int]


class Layout(Schema):
    """`masks` has a data URL for each keyword with a region: a PNG that is opaque just there."""

    masks: dict[str, str]
    boxes: list[Box]


class Tagged(Layout):
    """`preview` and the `regions`, by keyword, are data URLs."""

    preview: str
    suggested: list[Suggestion]
    regions: dict[str, str]
    width: int
    height: int


class Word(Schema):
    """`quality` is the average precision out of fold, from 0 to 1, or null if it is unknown."""

    keyword: str
    examples: int
    quality: float | None
    trained: bool
    needs_more: bool
    search_only: bool
    failed: bool
    threshold: float | None
    merged: list[str]


class Proposal(Schema):
    """To merge `keyword` `into` another word or, without one, to make it search-only."""

    action: Literal["merge", "search_only"]
    keyword: str
    into: str | None
    reason: str


class WordChange(Schema):
    """`to` is the word to merge into, or the new name."""

    action: Literal["merge", "rename", "search_only", "threshold", "undo"]
    keyword: Keyword
    to: Keyword | None = None
    threshold: float | None = None


class Done(Schema):
    """`outcome` is for people."""

    outcome: str


class CheckQuestion(Schema):
    question: str
    image: str
    keyword: str
    picture: str


class CheckDraw(Schema):
    size: int = 100
    word: Keyword | None = None


class CheckAnswers(Schema):
    """By question. Null withdraws an answer. `saw` is as in a decision."""

    saw: dict[Keyword, StrictBool | None] = {}
    answers: dict[Keyword, StrictBool | None] = Field(min_length=1, max_length=MOST_DECISIONS)


class Estimate(Schema):
    """The truth is from `low` to `high` nine times in ten."""

    value: float
    low: float
    high: float


class Figures(Schema):
    precision: Estimate | None
    recall: Estimate | None


class CheckReport(Schema):
    """`change` multiplies the thresholds' odds. It is null if none reaches what is `wanted`."""

    keyword: str | None
    wanted: float
    answers: int
    before: Figures
    now: Figures
    change: float | None


class Doubt(Schema):
    image: str
    picture: str
    keyword: str
    problem: Literal["wrong", "missing"]
    score: float


class Duplicates(Schema):
    """`conflicts` has each keyword that not all have, with the images that have it."""

    images: list[str]
    pictures: list[str]
    kind: Literal["exact", "resized", "burst"]
    conflicts: dict[str, list[str]]


class Questions(Schema):
    keyword: str
    examples: int
    rejected: int
    pictures: list[Hit]


class Decision(Schema):
    """`present` is null to withdraw a decision."""

    picture: PictureId
    keyword: Keyword
    present: StrictBool | None


class SeenDecision(Decision):
    """With `saw`, it is refused unless the picture still has the word (true), is known to lack it
    (false), or neither (null).
    """

    saw: StrictBool | None = None


class Decisions(Schema):
    decisions: list[SeenDecision] = Field(min_length=1, max_length=MOST_DECISIONS)


class Stored(Schema):
    """To undo the decisions, post `undo` in their place. `now` has the `saw` for each of those."""

    undo: list[Decision]
    now: list[bool | None]


class Answers(Schema):
    """`present` is by picture, for those asked about on which anyone has spoken."""

    keyword: str
    examples: int
    rejected: int
    present: dict[str, bool]
