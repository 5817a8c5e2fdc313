"""Timing a command's stages, and sending its events to listeners."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

from annotate_dask.cluster.events import Event, Listener, StageAdvanced, StageChanged, StageFinished


class Progress:
    """Tracks the stage that is under way, and sends each event to all of the `listeners`.

    `seconds` holds each stage's own time, without that of the stages within it.
    """

    def __init__(self, *listeners: Listener) -> None:
        self.seconds: dict[str, float] = {}
        self._listeners = list(listeners)
        self._stages: list[str] = []
        self._since = time.monotonic()

    def send(self, event: Event) -> None:
        """Pass an event to every listener."""
        for listener in self._listeners:
            listener(event)

    @contextmanager
    def also_to(self, listener: Listener) -> Iterator[None]:
        """Within this context, one more listener gets the events."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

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
        if self._stages:
            self.send(StageAdvanced(self._stages[-1], step, done, total, elapsed))

    def _switch(self, stages: list[str]) -> None:
        now = time.monotonic()
        if self._stages:
            current = self._stages[-1]
            self.seconds[current] = self.seconds.get(current, 0) + now - self._since
        self._stages, self._since = stages, now
        self.send(StageChanged(stages[-1] if stages else None))
