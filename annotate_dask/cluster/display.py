"""Rendering a command's events as text: as lines for a log, or with a bar for a terminal."""

from __future__ import annotations

import time
from collections.abc import Callable

import rich.progress
from rich.console import Console

from annotate_dask.cluster.events import (
    Event,
    Link,
    Notice,
    StageAdvanced,
    StageChanged,
    StageFinished,
    Waiting,
)
from annotate_dask.cluster.wording import step_after, title_of
from annotate_storage.progress import Step

#: In a log, a long stage reports how far it has come this often.
SECONDS_BETWEEN_LINES = 15
#: Stages that are quicker than this get no line.
SECONDS_WORTH_A_LINE = 0.5


class LogLines:
    """A listener that turns events into lines of plain text, and passes each line to `write`."""

    def __init__(self, write: Callable[[str], object]) -> None:
        self._write, self._last_line = write, time.monotonic()
        self._step: Step | None = None

    def __call__(self, event: Event) -> None:
        now, before, self._step = time.monotonic(), self._step, step_after(self._step, event)
        match event:
            case StageChanged():
                self._last_line = now
            case StageAdvanced() if now - self._last_line > SECONDS_BETWEEN_LINES:
                self._last_line = now
                self._write(f"  {self._step}")
            case StageFinished(stage, seconds) if seconds >= SECONDS_WORTH_A_LINE:
                self._write(f"  {title_of(stage):<36}{seconds:7.1f} s")
            case Link(name, url):
                self._write(f"{name}: {url}")
            case Waiting(str(text)) if not before or before.waiting != text:
                self._write(text)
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
            rich.progress.BarColumn(bar_width=16),
            rich.progress.TextColumn("{task.description}", markup=False),
            console=console,
            transient=True,
            redirect_stdout=False,
        )
        self._bar = self._bars.add_task("", total=None)
        self._step: Step | None = None

    def __call__(self, event: Event) -> None:
        self._step = step = step_after(self._step, event)
        match event:
            case StageChanged(None) if self._has_bar:
                self._bars.stop()
            case StageChanged() if self._has_bar:
                # Only a new task can go back to having no total.
                self._bars.remove_task(self._bar)
                self._bar = self._bars.add_task(str(step), total=None)
                self._bars.start()
            case StageAdvanced(done=done, total=total) if self._has_bar:
                self._bars.update(self._bar, completed=done, total=total, description=str(step))
            case Waiting() if self._has_bar and step:
                self._bars.update(self._bar, description=step.text)
                self._lines(event)
            case _:
                self._lines(event)
