"""Timing a command's stages, and sending its events to listeners."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from annotate_dask.cluster.events import (
    Event,
    Listener,
    Notice,
    StageAdvanced,
    StageChanged,
    StageFinished,
)

#: A step's speed is measured for this long before its end is estimated.
SECONDS_TO_ESTIMATE = 3

_current: ContextVar[Progress | None] = ContextVar("progress", default=None)


def current_progress() -> Progress:
    """Return the `Progress` of the command that is being checked, or one that nobody hears."""
    return _current.get() or Progress()


@dataclass
class _Pace:
    """The speed of a step. It is timed from its first result, as loading a network comes before."""

    step: str
    first: tuple[int, float] | None = None
    done: int = 0
    elapsed: float = 0

    def seconds_left(self, done: int, total: int, elapsed: float) -> float | None:
        if done < self.done or elapsed < self.elapsed:  # The step has begun again.
            self.first = None
        self.done, self.elapsed = done, elapsed
        if self.first is None:
            self.first = (done, elapsed) if done else None
            return None
        n, seconds = done - self.first[0], elapsed - self.first[1]
        is_known = n > 0 and seconds >= SECONDS_TO_ESTIMATE and done < total
        return (total - done) * seconds / n if is_known else None


@dataclass
class _Whole:
    """A step that is done in several goes, with the items and seconds of those that have ended."""

    pace: _Pace
    total: int
    done: int = 0
    elapsed: float = 0


class Progress:
    """Tracks the stage that is under way, and sends each event to all of the `listeners`.

    `seconds` holds each stage's own time, without that of the stages within it.
    """

    def __init__(self, *listeners: Listener) -> None:
        self.seconds: dict[str, float] = {}
        self._listeners = list(listeners)
        self._stages: list[str] = []
        self._since = time.monotonic()
        self._pace, self._whole, self._is_quiet = _Pace(""), _Whole(_Pace(""), 0), False
        self._last_notice = ""

    def send(self, event: Event) -> None:
        """Pass an event to every listener."""
        if self._is_quiet and isinstance(event, StageChanged | StageAdvanced | StageFinished):
            return
        for listener in self._listeners:
            listener(event)

    def notify_once(self, text: str) -> None:
        """Send a notice, unless it is the same as the last one that was sent this way."""
        if text != self._last_notice:
            self._last_notice = text
            self.send(Notice(text))

    def total_of(self, step: str) -> int:
        """Return the units in all goes of a step that is reported `as_one`, or else 0."""
        return self._whole.total if self._whole.pace.step == step else 0

    @contextmanager
    def also_to(self, listener: Listener) -> Iterator[None]:
        """Within this context, one more listener gets the events."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Within this context, `current_progress` returns this object."""
        before = _current.set(self)
        try:
            yield
        finally:
            _current.reset(before)

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Time the stages within this context, but go on showing the one that is under way."""
        before, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = before

    @contextmanager
    def as_one(self, step: str, total: int) -> Iterator[None]:
        """Within this context, report all goes of a `step` as parts of one, of `total` units."""
        before, self._whole = self._whole, _Whole(_Pace(step), total)
        try:
            yield
        finally:
            self._whole = before

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time the code within this context as the stage `name`. Stages may be nested."""
        before = self.seconds.get(name, 0)
        self._switch([*self._stages, name])
        try:
            yield
        finally:
            self._switch(self._stages[:-1])
        if name not in self._stages:
            self.send(StageFinished(name, self.seconds[name] - before))

    @contextmanager
    def untimed(self, name: str) -> Iterator[None]:
        """Show `name` in place of the current stage, and count the time towards no stage."""
        stages = self._stages
        self._switch([])
        self.send(StageChanged(name))
        try:
            yield
        finally:
            self._switch(stages)

    def update(self, step: str, done: int, total: int, elapsed: float) -> None:
        """Report that `done` of `total` units of a step have taken `elapsed` seconds."""
        if not self._stages or not total:
            return
        if (whole := self._whole).pace.step == step:
            has_ended, pace = done == total, whole.pace
            done, elapsed = whole.done + done, whole.elapsed + elapsed
            total = max(whole.total, whole.done + total)
            if has_ended:
                whole.done, whole.elapsed = done, elapsed
        else:
            pace = self._pace = self._pace if self._pace.step == step else _Pace(step)
        left = pace.seconds_left(done, total, elapsed)
        self.send(StageAdvanced(self._stages[-1], step, done, total, left))

    def _switch(self, stages: list[str]) -> None:
        now = time.monotonic()
        if self._stages:
            current = self._stages[-1]
            self.seconds[current] = self.seconds.get(current, 0) + now - self._since
        stays = stages and stages[-1:] == self._stages[-1:]
        self._stages, self._since = stages, now
        if not stays:
            self.send(StageChanged(stages[-1] if stages else None))
