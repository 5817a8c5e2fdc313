"""Going on without the damaged files of a store's answers."""

from __future__ import annotations

import re
from typing import NamedTuple

from annotate_storage import Store
from annotate_storage.decisions import CHECKS, DECISIONS, WORD_EDITS

_CONTENTS = {DECISIONS: "decisions", CHECKS: "spot checks", WORD_EDITS: "changes of words"}
_TIME_IN_NAME = re.compile(r"/(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)-")


class SetAside(NamedTuple):
    """A damaged `file`, where in the store it is now, and a sentence on what may be lost."""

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
    # A file may be many earlier ones merged, so its time is only an upper bound.
    written = _TIME_IN_NAME.search(path)
    until = " made up to {}-{}-{} {}:{}:{} UTC".format(*written.groups()) if written else ""
    return (
        f"Some or all of the {contents}{until} may be lost. "
        "Earlier ones that they had replaced or taken back may hold again."
    )
