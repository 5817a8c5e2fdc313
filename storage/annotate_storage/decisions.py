"""The journals of people's answers: decisions on labels, spot checks, word edits and shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa

from annotate_storage.journal import HISTORY, Journal
from annotate_storage.store import Store

_WORD = [("key", pa.string()), ("keyword", pa.string())]
_LABEL = [("picture", pa.string()), *_WORD, ("present", pa.bool_())]

#: The journal of `Decision` rows.
DECISIONS = Journal("decisions", pa.schema([*_LABEL, *HISTORY]), ("picture", "key"), ("present",))
#: The journal of `Check` rows.
CHECKS = Journal(
    "checks",
    pa.schema([*_LABEL, ("scope", pa.string()), *HISTORY]),
    ("picture", "key", "scope"),
    ("present",),
    keeps_subjects=True,
)
#: The `scope` of a spot check of all words, and the fewest answers with which a spot check counts.
ALL_WORDS, FEWEST_ANSWERS = "", 20
#: The journal of `WordEdit` rows.
WORD_EDITS = Journal(
    "word-edits",
    pa.schema([*_WORD, ("aspect", pa.string()), ("value", pa.string()), *HISTORY]),
    ("key", "aspect"),
    ("value",),
    keeps_subjects=True,
)
#: The journal of `DrawnShape` rows.
DRAWN_SHAPES = Journal(
    "shapes",
    pa.schema(
        [
            *(("picture", pa.string()), ("id", pa.string()), *_WORD, ("present", pa.bool_())),
            *(("kind", pa.string()), ("geometry", pa.string()), *HISTORY),
        ]
    ),
    ("picture", "id"),
    ("present", "geometry"),
)
#: The `kind` of a row that is no shape, but says whether a picture's shapes of a word are complete.
COMPLETENESS = "complete"
JOURNALS = (DECISIONS, CHECKS, WORD_EDITS, DRAWN_SHAPES)

#: The property of a word that an edit changes.
Aspect = Literal["merged", "name", "search_only", "threshold", "description", "one_of", "dismissed"]
#: The `aspect` of a row that changes nothing. When saved answers merge a word into one that this
#: store does not have yet, such a row records the keyword of that target.
MERGE_TARGET = "merge_target"


class Decision(NamedTuple):
    """A person's answer to whether a picture shows a word.

    `key` is the word's id, and `keyword` its spelling. `present` is None to withdraw a decision.
    """

    picture: str
    key: str
    keyword: str
    present: bool | None


class Check(NamedTuple):
    """One question of a spot check, which asks a person about randomly drawn suggestions.

    `key` is the word's id, and `present` is None while the question is unanswered. `scope` is the
    id of the word that the spot check is about, or `ALL_WORDS`.
    """

    picture: str
    key: str
    keyword: str
    present: bool | None
    scope: str


class WordEdit(NamedTuple):
    """A person's change to one `aspect` of the word whose id is `key`.

    `value` is None to undo the change. For the aspect "merged", it is the id of the word that
    remains.
    """

    key: str
    keyword: str
    aspect: Aspect
    value: str | None


class DrawnShape(NamedTuple):
    """A box, outline, mask or spot that a person has drawn, or a change to a source's shape.

    `present` is True for "this is it", False for "this is not", and None to delete the shape with
    this `id`. `kind` and `geometry` are as in `schema.SHAPES`.
    """

    picture: str
    id: str
    key: str
    keyword: str
    present: bool | None
    kind: str
    geometry: str | None

    @classmethod
    def completeness(cls, picture: str, key: str, keyword: str, holds: bool | None) -> DrawnShape:
        """Make the row that says whether a picture's shapes of one word are complete."""
        return cls(picture, f"{COMPLETENESS}:{key}", key, keyword, holds, COMPLETENESS, None)


def copy_answers(store: Store, successors: Sequence[tuple[str, str]]) -> None:
    """Copy people's decisions and spot checks from old pictures to their `successors`.

    Each pair has an old picture's id and a new one's. The answers keep their history.
    """
    pairs = pd.DataFrame(successors, columns=["picture", "successor"])
    for journal in (DECISIONS, CHECKS):
        if len(pairs) and len(rows := journal.rows(store).merge(pairs)):
            journal.write(store, rows.assign(picture=rows.successor))
