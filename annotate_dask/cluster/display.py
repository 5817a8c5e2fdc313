"""Rendering a command's events as text: as lines for a log, or with a bar for a terminal."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta

import rich.progress
from rich.console import Console

from annotate_dask.cluster.events import (
    Event,
    Link,
    Notice,
    StageAdvanced,
    StageChanged,
    StageFinished,
)

#: In a log, a long stage reports how far it has come this often.
SECONDS_BETWEEN_LINES = 15
#: Stages that are quicker than this get no line.
SECONDS_WORTH_A_LINE = 0.5


class LogLines:
    """A listener that turns events into lines of plain text, and passes each line to `write`."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write, self._last_line = write, time.monotonic()

    def __call__(self, event: Event) -> None:
        now = time.monotonic()
        match event:
            case StageChanged():
                self._last_line = now
            case StageAdvanced(stage) if now - self._last_line > SECONDS_BETWEEN_LINES:
                self._last_line = now
                self._write(f"  {stage}: {_how_far(event).removeprefix(stage + ' ')}")
            case StageFinished(stage, seconds) if seconds >= SECONDS_WORTH_A_LINE:
                self._write(f"  {stage:<36}{seconds:7.1f} s")
            case Link(name, url):
                self._write(f"{name}: {url}")
            case Notice(text):
                self._write(text)


class StandardError:
    """A listener that writes `LogLines` to standard error, with a progress bar on a terminal."""

    def __init__(self) -> None:
        console = Console(stderr=True, markup=False, highlight=False)
        self._has_bar = console.is_terminal
        self._lines = LogLines(lambda line: console.print(line, soft_wrap=True))
        self._bars = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.TextColumn("{task.fields[detail]}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._bar = self._bars.add_task("", total=None, detail="")

    def __call__(self, event: Event) -> None:
        match event:
            case StageChanged(None) if self._has_bar:
                self._bars.stop()
            case StageChanged(stage) if self._has_bar:
                self._bars.reset(self._bar, description=stage, detail="")
                self._bars.start()
            case StageAdvanced(done=done, total=total) if self._has_bar:
                self._bars.update(self._bar, completed=done, total=total, detail=_how_far(event))
            case _:
                self._lines(event)


def _how_far(event: StageAdvanced) -> str:
    text = f"{event.step} {event.done:,}/{event.total:,}"
    if 0 < event.done < event.total and event.elapsed > 1:
        seconds_left = event.elapsed * (event.total - event.done) / event.done
        text += f", about {timedelta(seconds=round(seconds_left))} left"
    return text
