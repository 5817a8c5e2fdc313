"""The journals: what people have decided about labels, and about words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

import pandas as pd
import pyarrow as pa

from annotate_storage.journal import TIMES, Journal
from annotate_storage.store import Store

_WORD = [("key", pa.string()), ("keyword", pa.string())]
_LABEL = [("picture", pa.string()), *_WORD, ("present", pa.bool_())]

DECISIONS = Journal("decisions", pa.schema([*_LABEL, *TIMES]), ("picture", "key"))
CHECKS = Journal(
    "checks", pa.schema([*_LABEL, ("scope", pa.string()), *TIMES]), ("picture", "key", "scope")
)
#: The scope of a check that is not of one word, and the answers from which a check counts.
ALL_WORDS, FEWEST_ANSWERS = "", 20
WORD_EDITS = Journal(
    "word-edits",
    pa.schema([*_WORD, ("aspect", pa.string()), ("value", pa.string()), *TIMES]),
    ("key", "aspect"),
)
JOURNALS = (DECISIONS, CHECKS, WORD_EDITS)

Aspect = Literal["merged", "name", "search_only", "threshold"]
#: The aspect of a row that changes nothing. It gives the keyword of a word that a loaded merge
#: leads to, and that the store has yet to meet.
MERGE_TARGET = "merge_target"


class Decision(NamedTuple):
    """`key` is the id of the word `keyword`. `present` is None to withdraw a decision."""

    picture: str
    key: str
    keyword: str
    present: bool | None


class Check(NamedTuple):
    """A question drawn at random, for all words, or for the one whose id is its `scope`."""

    picture: str
    key: str
    keyword: str
    present: bool | None
    scope: str


class WordEdit(NamedTuple):
    """`value` is None to undo an edit. That of "merged" is the id of the word that stays."""

    key: str
    keyword: str
    aspect: Aspect
    value: str | None


def copy_answers(store: Store, successors: Sequence[tuple[str, str]]) -> None:
    """From the first picture of each pair to the second. They keep their times."""
    pairs = pd.DataFrame(successors, columns=["picture", "successor"])
    for journal in (DECISIONS, CHECKS):
        if len(pairs) and len(rows := journal.latest(store).merge(pairs)):
            journal.write(store, rows.assign(picture=rows.successor))
