"""The JSON that the API takes and gives. Fields may be added, but none is changed or removed."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StringConstraints

from annotate_app.web.jobs import RunState
from annotate_dask.export.formats import DOWNLOADS, XMP
from annotate_dask.search.query import LONGEST_QUERY
from annotate_dask.search.ranking import Origin
from annotate_storage.schema import Run

LONGEST_KEYWORD = 200
MOST_DECISIONS = 500
MOST_IN_A_GROUP = 20_000

PictureId = Annotated[str, StringConstraints(pattern="^[0-9a-f]{16,64}$")]
Keyword = Annotated[str, StringConstraints(min_length=1, max_length=LONGEST_KEYWORD)]


class Schema(BaseModel):
    """The base of the API's models, which can be filled from any object's attributes."""

    model_config = ConfigDict(from_attributes=True)


class Overview(Schema):
    """A summary of the store, and of what the server can do with it.

    `untrained_decisions` counts the answers that differ from those when the last good run started.
    `last_failure` is the latest run, if that failed, and `failure` is its reason, worded for the
    page. `last_run_started` is when the latest run began, whichever program started it.
    `corrections` counts the keywords that were refused here, but that people's files still have.
    `store_option` names the store in a command. Only `annotate open` gives it, since that serves
    nobody but the store's owner.
    """

    id: str | None
    name: str
    images: int
    model: str | None
    untrained_decisions: int
    read_only: bool
    has_language: bool
    has_regions: bool
    last_failure: Run | None
    failure: str | None
    last_run_started: str | None
    corrections: int
    store_option: str | None


class Pulse(Schema):
    """What the page polls for: the state of its jobs, and the store's `revision`.

    The revision changes with every decision, change of a word and published run.
    """

    revision: str
    run: RunState
    export: RunState


class Search(Schema):
    """A search, with the parameters of `/api/search`."""

    q: str = Field("", max_length=LONGEST_QUERY)
    like: PictureId | None = None
    origin: Origin | None = None
    collapse: bool = False


class ExportOrder(Schema):
    """A request to export all images, or only the relevant hits of a `search`.

    If `preview` is a dry run's id, XMP sidecars are written only if the changes are still the same.
    """

    format: Literal[(XMP, *DOWNLOADS)]  # type: ignore[valid-type]
    dry_run: bool = False
    preview: str | None = Field(None, max_length=64)
    search: Search | None = None


class ExportFormat(Schema):
    """A format that the page offers, with its `title` and a `summary` of what it holds.

    One that `has_images` can be limited to a search, and one that `has_shapes` needs regions.
    """

    name: str
    title: str
    summary: str
    is_for_programmers: bool = False
    needs_model: bool = True
    has_images: bool = True
    has_shapes: bool = False


class Correction(Schema):
    """A `keyword` that was refused here, but that an image's own keywords still have.

    `written` is its spelling there, which may be a synonym or include its parents.
    """

    image: str
    keyword: str
    written: str
    path: str
    picture: str


class Facets(Schema):
    """The commonest years, folders and cameras of the store's images."""

    date: list[str]
    folder: list[str]
    camera: list[str]


class Hit(Schema):
    """An image that a search has found.

    `picture` is its id for other routes. `human` is true if people gave it all the query's words.
    `relevant` is false if it is only among the best of poor matches. For a video, `picture` is the
    frame that matches best, and `time` its second.
    """

    image: str
    score: float
    path: str
    picture: str
    human: bool
    relevant: bool
    time: float | None


class Understanding(Schema):
    """How a query was `understood`, with `hints` for the user and the `count` of relevant files.

    `excluded` has the parts of `understood` that exclude something, such as "not person". A query
    `is_scored` unless it has only filters, which a file passes or fails.
    """

    understood: str
    excluded: list[str]
    hints: list[str]
    count: int
    is_scored: bool


class Stated(Schema):
    """A keyword that people gave: in review if it is `decided`, and otherwise in a source."""

    keyword: str
    decided: bool
    has_region: bool


class Suggestion(Schema):
    """A word that the model suggests, with its probability as `score`."""

    keyword: str
    score: float
    has_region: bool


class Candidate(Suggestion):
    """A word on a shortlist. `present` is what people's labels say of it, if anything."""

    present: bool | None


class Moment(Schema):
    """One of the frames that stand for a video, and the second at which it is shown."""

    picture: str
    time: float


class Picture(Schema):
    """A stored picture's file, size, keywords, suggestions and metadata.

    `shortlists` has the likeliest words of each group of words that exclude each other. A video's
    frame has its `time` in seconds, and the `moments` of all the video's frames.
    """

    picture: str
    image: str
    path: str
    width: int
    height: int
    human: list[Stated]
    rejected: list[str]
    suggested: list[Suggestion]
    shortlists: list[list[Candidate]]
    taken: str | None
    camera: str | None
    rating: float | None
    title: str | None
    caption: str | None
    time: float | None
    moments: list[Moment]


class Example(Schema):
    """A training picture with a word. `likeness` is its similarity to the one asked about."""

    image: str
    likeness: float
    picture: str


class Box(Schema):
    """An object in a picture. `box` is x, y, width and height, in pixels of the upright image."""

    keyword: str
    score: float
    box: list[int]
    origin: Literal["human", "suggested"] = "suggested"


class Layout(Schema):
    """Where a picture's words are, as masks and boxes.

    `masks` has a data URL for each keyword with a region: a PNG that is opaque just there.
    """

    masks: dict[str, str]
    boxes: list[Box]


class Tagged(Layout):
    """The result for an uploaded picture.

    `preview` is a JPEG, and `regions` has a heat map for each suggested word. All are data URLs.
    """

    preview: str
    suggested: list[Suggestion]
    shortlists: list[list[Candidate]]
    regions: dict[str, str]
    width: int
    height: int


class Word(Schema):
    """A word of the vocabulary, with the number of its examples and its settings.

    `quality` is its average precision out of fold, from 0 to 1, or null if that is unknown.
    `chance` is what guessing would give, and a word is `guessed` if it did no better.
    """

    keyword: str
    examples: int
    quality: float | None
    chance: float | None
    trained: bool
    needs_more: bool
    search_only: bool
    guessed: bool
    failed: bool
    threshold: float | None
    merged: list[str]
    description: str | None
    groups: list[int]


class UnexplainedGroup(Schema):
    """A group of `size` similar images that no word explains, with its most typical ones.

    The size `is_estimate` in a large collection. Most of the images have the `keywords`, which are
    not particular to them.
    """

    size: int
    is_estimate: bool
    keywords: list[str]
    images: list[str]
    pictures: list[str]


class Proposal(Schema):
    """A proposal to merge `keyword` `into` another word, or to make it search-only.

    The action "one_of" proposes that a picture has at most one of the `words`.
    """

    action: Literal["merge", "search_only", "one_of"]
    keyword: str
    into: str | None
    reason: str
    words: list[str]


class WordChange(Schema):
    """A change to one word. `to` is the word to merge into, or the new name.

    For "one_of", `words` are those that `keyword` and each other exclude. For "dismiss", they are
    the other words of the proposal to turn down.
    """

    action: Literal[
        "merge", "rename", "search_only", "threshold", "describe", "one_of", "dismiss", "undo"
    ]
    keyword: Keyword
    to: Keyword | None = None
    threshold: float | None = None
    description: str | None = None
    words: list[Keyword] = Field([], max_length=MOST_IN_A_GROUP)


class Done(Schema):
    """The `outcome` of a change, as a sentence for the user."""

    outcome: str


class CheckQuestion(Schema):
    """A spot check's question whether `picture` shows `keyword`. `question` is its id."""

    question: str
    image: str
    keyword: str
    picture: str


class CheckDraw(Schema):
    """A request for `size` random questions, on all words or on one `word`."""

    size: int = 100
    word: Keyword | None = None


class CheckAnswers(Schema):
    """Answers to a spot check, by question id. Null withdraws an answer.

    `saw` has the earlier answers that the client has seen, to guard against a stale page.
    """

    saw: dict[Keyword, StrictBool | None] = {}
    answers: dict[Keyword, StrictBool | None] = Field(min_length=1, max_length=MOST_DECISIONS)


class Estimate(Schema):
    """An estimated `value`, with its 90% interval from `low` to `high`."""

    value: float
    low: float
    high: float


class Figures(Schema):
    """The estimated precision and recall of the suggestions. Each is null if it is unknown."""

    precision: Estimate | None
    recall: Estimate | None


class CheckReport(Schema):
    """The result of a spot check of one `keyword`, or of all words if that is null.

    `before` and `now` are the figures without and with the correction of the thresholds. `change`
    multiplies the thresholds' odds, and is null if no threshold reaches the `wanted` precision.
    """

    keyword: str | None
    wanted: float
    answers: int
    before: Figures
    now: Figures
    change: float | None


class Doubt(Schema):
    """A training keyword that is probably wrong or missing. `score` is the model's probability."""

    image: str
    picture: str
    keyword: str
    problem: Literal["wrong", "missing"]
    score: float


class Duplicates(Schema):
    """A group of images that are copies of one photo, or shots from one burst.

    `conflicts` has each keyword that only some of the images have, with those images. `missing` has
    the same for the keywords that only the images without any keyword lack.
    """

    images: list[str]
    pictures: list[str]
    kind: Literal["exact", "resized", "burst"]
    conflicts: dict[str, list[str]]
    missing: dict[str, list[str]]


class Questions(Schema):
    """The `pictures` to ask about next for a word, with its counts of examples and rejections."""

    keyword: str
    examples: int
    rejected: int
    pictures: list[Hit]


class Decision(Schema):
    """A person's answer on whether a picture shows a word. A null `present` withdraws it."""

    picture: PictureId
    keyword: Keyword
    present: StrictBool | None


class SeenDecision(Decision):
    """A yes-or-no answer on a picture and a word, with a guard against a stale page.

    The optional `saw` is the state that the client last saw: the picture has the word (true), is
    known to lack it (false), or neither (null). The answer is refused if that state has changed.
    """

    saw: StrictBool | None = None


class Decisions(Schema):
    """A batch of decisions, which are stored all together or not at all."""

    decisions: list[SeenDecision] = Field(min_length=1, max_length=MOST_DECISIONS)


class Stored(Schema):
    """The reply to a batch of yes-or-no answers on pictures.

    To undo the batch, post the decisions in `undo`. `now` has the present state of each, to be sent
    as its `saw`.
    """

    undo: list[Decision]
    now: list[bool | None]


class Answers(Schema):
    """What people have said of a word: its counts of examples and rejections, and some answers.

    `present` maps the id of each picture that was asked about to its answer, if it has one.
    """

    keyword: str
    examples: int
    rejected: int
    present: dict[str, bool]
