"""The events by which a command reports on itself while it runs.

`Progress` sends them to its listeners, which render them: on the terminal, in a log, in Prefect,
or on the web page. A listener ignores the kinds of event that it has no use for.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class StageChanged:
    """`stage` is now the innermost stage under way. It is None when the outermost has ended."""

    stage: str | None


@dataclass(frozen=True)
class StageAdvanced:
    """One `step` of a stage has finished `done` of its `total` units.

    `seconds_left` is None until the step has gone on for long enough to tell.
    """

    stage: str
    step: str
    done: int
    total: int
    seconds_left: float | None = None


@dataclass(frozen=True)
class StageFinished:
    """A stage has succeeded. Its `seconds` leave out the time of the stages within it."""

    stage: str
    seconds: float


@dataclass(frozen=True)
class Link:
    """A page on which to follow the work. Its `url` may hold a token, and must not be stored."""

    name: str
    url: str


@dataclass(frozen=True)
class Notice:
    """A sentence for the user that should not wait for the closing summary."""

    text: str


@dataclass(frozen=True)
class Waiting:
    """The command can only wait, and `text` says for what. With None, the wait is over."""

    text: str | None


Event = StageChanged | StageAdvanced | StageFinished | Link | Notice | Waiting
Listener = Callable[[Event], None]
