"""How far a command has come, in the form in which other processes are told."""

from __future__ import annotations

from pydantic import BaseModel


class Step(BaseModel):
    """A stage's progress: `done` of `total` units. Some stages have no total.

    `text` says the same for people. While the command can only wait, `waiting` says for what, and
    there is no estimate of the `seconds_left`.
    """

    stage: str
    text: str = ""
    done: int = 0
    total: int | None = None
    seconds_left: float | None = None
    waiting: str | None = None

    def __str__(self) -> str:
        return ". ".join(filter(None, (self.text, self.waiting)))
