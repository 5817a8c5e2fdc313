"""The file of saved answers: JSON with one entry a line, and a list for each kind of answer.

It names a picture by the hash of its image data and a word by its keyword, so it fits any store.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable
from typing import Annotated, Any, Literal

import pandas as pd
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    StringConstraints,
    ValidationError,
    field_validator,
    model_serializer,
    model_validator,
)

from annotate_dask.errors import InputError
from annotate_dask.io import limits
from annotate_dask.keywords import levels
from annotate_dask.labels.shapes import SHAPE_ID, Shape
from annotate_dask.settings import Settings
from annotate_storage.decisions import COMPLETENESS, Aspect
from annotate_storage.journal import STEP_ID

FORMAT = "annotate-dask answers"
VERSION = 1
#: The file's lists of entries, in the order of the store's `JOURNALS`.
LISTS = ("decisions", "checks", "word_changes", "shapes")
SAVED_SETTINGS = ("exclude", "ignore", "one_of", "synonyms", "vocabulary", "words")


def to_nanoseconds(time: str) -> int:
    """Read a time such as ``2026-05-01T09:30:00Z`` as nanoseconds since 1970."""
    moment = pd.Timestamp(time)
    if moment.tzinfo is None or not 1970 <= moment.year < 2200:
        raise ValueError("a time is written like 2026-05-01T09:30:00Z")
    return int(moment.as_unit("ns").value)


def from_nanoseconds(time: int) -> str:
    """Write nanoseconds since 1970 as a UTC time that `to_nanoseconds` reads back exactly."""
    return str(pd.Timestamp(time).isoformat(timespec="nanoseconds")) + "Z"


def _checked_time(time: str) -> str:
    to_nanoseconds(time)
    return time


def _checked_keyword(keyword: str) -> str:
    if not levels(keyword):
        raise ValueError("a keyword needs some letters")
    return keyword


Time = Annotated[
    str, StringConstraints(pattern=r"^\d{4}-\d\d-\d\d[T ]"), AfterValidator(_checked_time)
]
StepId = Annotated[str, StringConstraints(pattern=f"^{STEP_ID}$")]
Keyword = Annotated[str, StringConstraints(min_length=1), AfterValidator(_checked_keyword)]


class _Strict(BaseModel):
    # An unknown field is an error, because ignoring it could lose someone's work.
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class _InHistory(_Strict):
    """An entry with its place in the history, as in `annotate_storage.journal.HISTORY`."""

    step: StepId | None = None
    by: str | None = None
    undoes: StepId | None = None
    redoes: StepId | None = None

    @model_serializer(mode="wrap")
    def _with_history_last(self, dump: Callable[[_InHistory], dict[str, Any]]) -> dict[str, Any]:
        fields = dump(self)
        history = {name: fields.pop(name) for name in _InHistory.model_fields}
        return fields | {name: value for name, value in history.items() if value}


class _OnPicture(_InHistory):
    """An entry that says whether a word is `present` in a picture, or None for no answer.

    `image` is only there for a person who reads the file.
    """

    image: str | None = None
    keyword: Keyword
    present: bool | None
    picture: Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$")]


class SavedDecision(_OnPicture):
    """A yes or no that a person gave in review. `present` is None if it was withdrawn."""

    time: Time


class SavedCheck(_OnPicture):
    """A question of a spot check. It has no `time` if nobody has answered it yet."""

    drawn_for: Literal["all words", "this word"]
    time: Time | None


class SavedChange(_InHistory):
    """A merge, rename or other edit of a word. `value` is None if it was undone."""

    keyword: Keyword
    change: Aspect
    value: bool | float | Keyword | None
    time: Time

    @model_validator(mode="after")
    def _check_value(self) -> SavedChange:
        value = self.value
        fits, wanted = {
            "merged": (isinstance(value, str), "a keyword"),
            "name": (isinstance(value, str) and len(levels(value)) == 1, "a name without parents"),
            "search_only": (value is True, "true"),
            "threshold": (isinstance(value, float) and 0 < value < 1, "a number between 0 and 1"),
            "description": (isinstance(value, str), "a text"),
            "one_of": (isinstance(value, str), "the name of a group"),
            "dismissed": (isinstance(value, str), "the codes of proposals"),
        }[self.change]
        if value is not None and not fits:
            raise ValueError(f"the value of the change {self.change} must be {wanted}, or null")
        return self


class SavedGeometry(_Strict):
    """Where a shape is, in pixels of the upright picture, whose width and height are `size`."""

    size: Annotated[list[PositiveInt], Field(min_length=2, max_length=2)]
    box: Annotated[list[int | float], Field(min_length=4, max_length=4)]
    outline: list[Annotated[list[int | float], Field(min_length=6)]] = []
    runs: list[NonNegativeInt] = []
    crowd: bool = False

    @model_serializer(mode="wrap")
    def _without_blanks(self, dump: Callable[[SavedGeometry], dict[str, Any]]) -> dict[str, Any]:
        return {name: value for name, value in dump(self).items() if value}


class SavedShape(_OnPicture):
    """A shape that a person drew or moved. `present` is None if it was deleted.

    The `kind` "complete" has no `id` and no `geometry`. It says whether the picture's shapes cover
    all that it shows of the word.
    """

    id: Annotated[str, StringConstraints(pattern=f"^{SHAPE_ID}$")] | None
    kind: Literal["box", "outline", "mask", "spot", "complete"]
    geometry: SavedGeometry | None
    time: Time

    def stored_geometry(self) -> str | None:
        """Return the geometry as the store keeps it."""
        return shape.geometry() if (shape := self._shape()) else None

    def _shape(self) -> Shape | None:
        if self.geometry is None or self.kind == "complete":
            return None
        return Shape.from_geometry(self.keyword, self.kind, self.geometry.model_dump_json())

    @model_validator(mode="after")
    def _check_shape(self) -> SavedShape:
        is_shape = self.kind != COMPLETENESS
        if is_shape != bool(self.id):
            raise ValueError('every shape has an id, but the kind "complete" has none')
        if (is_shape and self.present is not None) != bool(self.geometry):
            raise ValueError("a shape has a geometry unless it was deleted")
        if (shape := self._shape()) and not shape.is_well_formed:
            raise ValueError(f"its geometry is no {self.kind} within the picture")
        return self


Entry = SavedDecision | SavedCheck | SavedChange | SavedShape


class AnswersFile(_Strict):
    """The contents of a file of saved answers: all that people did in one store, oldest first.

    The lists have one entry on each subject, such as a picture and a word, which says what holds.

    Attributes
    ----------
    store : the id of that store.
    unreadable : a message for each of its files that could not be read.
    settings : those of its settings that say which photos and words people want.
    earlier_decisions, … : the rest of the history: entries that were superseded or undone, and
        those that record the undoing.
    """

    store: str | None = None
    unreadable: list[str] = []
    settings: dict[str, Any] = {}
    decisions: list[SavedDecision]
    checks: list[SavedCheck]
    word_changes: list[SavedChange]
    shapes: list[SavedShape] = []
    earlier_decisions: list[SavedDecision] = []
    earlier_checks: list[SavedCheck] = []
    earlier_word_changes: list[SavedChange] = []
    earlier_shapes: list[SavedShape] = []

    @field_validator("settings")
    @classmethod
    def _check_settings(cls, settings: dict[str, Any]) -> dict[str, Any]:
        if others := settings.keys() - set(SAVED_SETTINGS):
            raise ValueError(f"{min(others)} is not a setting that is saved with answers")
        Settings.parse(settings)
        return settings

    def with_history(self) -> AnswersFile:
        """Return a copy whose four lists also have their earlier entries."""
        whole = {name: getattr(self, name) + getattr(self, f"earlier_{name}") for name in LISTS}
        return self.model_copy(update=whole | {f"earlier_{name}": [] for name in LISTS})

    def to_bytes(self) -> bytes:
        """Return the file's text, with its format, version and checksum, in UTF-8."""
        content = self.model_dump()
        fields = {"format": FORMAT, "version": VERSION, "checksum": _checksum(content), **content}
        lines = (f'  "{name}": {_one_entry_a_line(value)}' for name, value in fields.items())
        return ("{\n" + ",\n".join(lines) + "\n}\n").encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> AnswersFile:
        """Parse a file of saved answers, or raise an `InputError` that says what is wrong."""
        limits.ANSWERS.check(len(data))
        content = _parse(data)
        version, checksum = content.pop("version", None), content.pop("checksum", None)
        if not isinstance(version, int):
            raise InputError("the saved answers are damaged: they name no version")
        if version > VERSION:
            raise InputError(
                f"the saved answers have version {version}, but this annotate-dask reads versions "
                f"up to {VERSION}: upgrade annotate-dask"
            )
        try:
            saved = cls.model_validate(content)
        except ValidationError as error:
            raise InputError(f"the saved answers are damaged: {_first_fault(error)}") from None
        if checksum not in (None, _checksum(content)):
            raise InputError(
                "the saved answers are damaged: they fail their checksum. If you have edited them "
                'yourself, delete the line with "checksum"'
            )
        return saved


def _parse(data: bytes) -> dict[str, Any]:
    """Return the file's fields, without the one that marks it as saved answers."""
    try:
        content = json.loads(data)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() in data:
            raise InputError(f"the saved answers are damaged or cut short: {error}") from None
        content = None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise InputError("it is not a file of saved answers")
    return content


def _checksum(content: dict[str, Any]) -> str:
    """Hash the values and not the text, so that other indentation or line endings do no harm."""
    return f"{zlib.crc32(json.dumps(content, sort_keys=True).encode()):08x}"


def _one_entry_a_line(value: Any) -> str:
    if not (value and isinstance(value, list)):
        return json.dumps(value)
    entries = (f"    {json.dumps(entry, ensure_ascii=False)}" for entry in value)
    return "[\n" + ",\n".join(entries) + "\n  ]"


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    place = (f"entry {part + 1}" if isinstance(part, int) else part for part in fault["loc"][:3])
    is_unknown = fault["type"] == "extra_forbidden"
    cause = "this annotate-dask does not know that field" if is_unknown else fault["msg"]
    return f"{', '.join(place)}: {cause.removeprefix('Value error, ')}"
