"""Running the page's trainings and exports as child processes, and following their progress.

This keeps Prefect and its memory out of the server. The child writes each piece of `News` to its
standard output, as a line of JSON.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import threading
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from typing import IO, Any, Literal

from pydantic import BaseModel, ValidationError

from annotate_app.child_processes import (
    dismiss,
    end_orphans,
    interrupt_when_dismissed,
    lower_priority,
    start_child,
)
from annotate_app.web.messages import for_the_page
from annotate_dask.cluster.display import StandardError
from annotate_dask.cluster.events import Event, Link
from annotate_dask.cluster.wording import step_after
from annotate_dask.errors import InputError
from annotate_storage import Store, StoreError
from annotate_storage.progress import Step

LINES_KEPT = 200
#: The file, beside the latest export, that has a `SidecarChange` on each line.
CHANGES_FILE = "changes.jsonl"


class SidecarChange(BaseModel):
    """The `action` that an export takes on one sidecar, with the keywords `added` and `removed`."""

    path: str
    action: str
    added: list[str]
    removed: list[str]
    reason: str


class Exported(BaseModel):
    """An export's result: a `file` to download, or a summary of the changes to XMP sidecars.

    It was made in a `format`, from a `revision` of the store, and perhaps for a `search`. `counts`
    has the number of sidecars by action, and `changes` the first few of all `n_changes`. A dry run
    has an id, `preview`. A write is `outdated` if it was refused, wholly or in part, because the
    changes were no longer those of its dry run. `notes` say what a file lacks, such as pictures
    that could not be read.
    """

    file: str | None = None
    format: str | None = None
    search: dict[str, Any] | None = None
    dry_run: bool = False
    counts: dict[str, int] = {}
    changes: list[SidecarChange] = []
    n_changes: int = 0
    preview: str | None = None
    revision: str | None = None
    outdated: bool = False
    notes: list[str] = []


class News(BaseModel):
    """A message from a background job to the web server.

    `error`, `notes` and what was `gained` are sentences for the page to show. A job that nobody has
    asked for is `quiet` until it finds something to do.

    `skipped` counts the files that a
    training could not read, and `runs` has the ids of its runs, whose records list those files.
    """

    progress: Step | None = None
    error: str | None = None
    gained: list[str] = []
    quiet: bool = False
    notes: list[str] = []
    skipped: int = 0
    runs: list[str] = []
    exported: Exported | None = None
    links: dict[str, str] = {}


class RunState(News):
    """The state of the latest training or export that the page has started.

    `lines` is what the command line would show. `links` work only while the job runs. `ended` is
    when it stopped, in the form of a run's `started`. `folder` is the name of the folder that
    `annotate open` keeps up with, and `elsewhere` the progress of another program's run.
    """

    id: str | None = None
    state: Literal["idle", "running", "done", "failed"] = "idle"
    lines: list[str] = []
    ended: str | None = None
    folder: str | None = None
    elsewhere: Step | None = None


class Job:
    """Runs `module` as a child process, one at a time, and keeps the state of its latest run.

    The module must call `run_job`. Its work gets the `arguments` given here, and then those of
    `start`. `echo` gets each line that it logs.
    """

    def __init__(
        self, module: str, store: Store, *arguments: Any, echo: Callable[[str], None] | None = None
    ) -> None:
        self._echo = echo
        self._module, self._arguments = module, [store.location, *arguments]
        self._process: subprocess.Popen[str] | None = None
        self._state, self._lines = RunState(), deque[str](maxlen=LINES_KEPT)
        self._starting = threading.Lock()

    @property
    def is_running(self) -> bool:
        return self._state.state == "running"

    def start(self, *arguments: Any, in_background: bool = False) -> bool:
        """Start the process and return True, or return False if it is running already.

        `in_background`, it has a low priority, and begins as `quiet`.
        """
        with self._starting:
            if self.is_running:
                return False
            self._lines.clear()
            self._process = start_child(
                *("-m", self._module, json.dumps([*self._arguments, *arguments])),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            if in_background:
                lower_priority(self._process)
            self._state = RunState(id=uuid.uuid4().hex, state="running", quiet=in_background)
            threading.Thread(target=self._follow, args=[self._process], daemon=True).start()
            return True

    def state(self) -> RunState:
        """Return a copy of the latest run's state, with its last lines of output."""
        return self._state.model_copy(update={"lines": list(self._lines)})

    def stop(self, wait: float = 0) -> None:
        """Ask the process to stop, if there is one, and `wait` up to this many seconds for that."""
        self._echo = None
        if self._process:
            dismiss(self._process)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(wait)

    def _follow(self, process: subprocess.Popen[str]) -> None:
        state = self._state
        readers = [
            threading.Thread(target=_read_news, args=[process.stdout, state], daemon=True),
            threading.Thread(target=self._read_lines, args=[process.stderr], daemon=True),
        ]
        for reader in readers:
            reader.start()
        # We wait for the process and not for the end of its output, which the children of a killed
        # process may hold open.
        has_failed = process.wait() != 0
        dismiss(process)
        end_orphans(process)
        for reader in readers:
            reader.join(timeout=5)
        state.links, state.progress = {}, None
        if has_failed and not state.error:
            state.error = "it stopped unexpectedly, perhaps for lack of memory"
        state.ended = datetime.now(UTC).isoformat(timespec="milliseconds")
        state.state = "failed" if has_failed else "done"

    def _read_lines(self, stream: IO[str]) -> None:
        with stream:
            for line in filter(None, map(str.strip, stream)):
                self._lines.append(" ".join(line.split()))
                if self._echo and not self._state.quiet:
                    self._echo(self._lines[-1])


def _read_news(stream: IO[str], state: RunState) -> None:
    with stream:
        for line in stream:
            with suppress(ValidationError):  # Libraries print too.
                news = News.model_validate_json(line)
                for name in news.model_fields_set:
                    setattr(state, name, getattr(news, name))


def send_news(**news: Any) -> None:
    """From a job's process, send some fields of `News` to the server."""
    try:
        print(News(**news).model_dump_json(exclude_unset=True), flush=True)
    except OSError:
        # The server has died, and so this job is about to be interrupted. That is the reason for
        # its run to record, and not that nobody reads what it writes as it unwinds.
        with open(os.devnull, "wb") as nothing:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(nothing.fileno(), stream.fileno())


class PageListener:
    """A listener in a job's process that sends progress and links to the server.

    It also logs all events but links to standard error.
    """

    def __init__(self) -> None:
        self._log = StandardError()
        self._links: dict[str, str] = {}
        self._step: Step | None = None

    def __call__(self, event: Event) -> None:
        if isinstance(event, Link):
            # A link may hold a token, so it stays out of the lines that outlast the run.
            self._links[event.name] = event.url
            send_news(links=self._links)
            return
        before, self._step = self._step, step_after(self._step, event)
        if self._step != before:
            send_news(progress=self._step)
        self._log(event)


def run_job(work: Callable[..., None], arguments: str) -> None:
    """In a job's process, call `work`, and report any error to the server.

    `work` gets the store's location, a `PageListener`, and the rest of the JSON list `arguments`.
    """
    location, *others = json.loads(arguments)
    interrupt_when_dismissed()
    try:
        work(location, PageListener(), *others)
    except (InputError, StoreError, OSError) as error:
        send_news(error=for_the_page(str(error), location))
        raise SystemExit(f"annotate: {error}") from None
    except Exception as error:
        send_news(error=f"a fault of the program's own ({type(error).__name__}): see the details")
        raise
