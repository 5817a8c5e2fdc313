"""Move a store's damaged files of answers out of the way, so that it can be used again."""

from __future__ import annotations

import re
from typing import NamedTuple

from annotate_storage import Store
from annotate_storage.decisions import CHECKS, DECISIONS, DRAWN_SHAPES, WORD_EDITS

_CONTENTS = {
    DECISIONS: "decisions",
    CHECKS: "spot checks",
    WORD_EDITS: "changes of words",
    DRAWN_SHAPES: "drawn shapes",
}
_TIME_IN_NAME = re.compile(r"/(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)-")


class SetAside(NamedTuple):
    """A damaged `file` of answers that has been moved out of the way.

    Attributes
    ----------
    kept_as : where in the store the file is now.
    cause : what is wrong with it.
    loss : a text for the user on which answers may be lost.
    """

    file: str
    kept_as: str
    cause: str
    loss: str


def set_aside_damaged(location: str) -> list[SetAside]:
    """Move each damaged file of answers to a folder in the store where nothing reads it."""
    store = Store.open(location)
    return [
        SetAside(error.path, kept_as, error.cause, _loss(error.path, contents))
        for journal, contents in _CONTENTS.items()
        for kept_as, error in journal.set_aside(store).items()
    ]


def _loss(path: str, contents: str) -> str:
    # A file may have been merged from many earlier ones, so its time is only an upper bound.
    written = _TIME_IN_NAME.search(path)
    until = " made up to {}-{}-{} {}:{}:{} UTC".format(*written.groups()) if written else ""
    return (
        f"Some or all of the {contents}{until} may be lost. "
        "Earlier ones that they had replaced or taken back may hold again."
    )
