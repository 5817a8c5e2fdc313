"""Keeping a store up to date with its folder of photos, for as long as `annotate open` runs."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from annotate_app.web.jobs import Job
from annotate_dask.io.files import printable, to_path
from annotate_storage import Store, StoreError
from annotate_storage.lock import live_writer

#: A run starts once the folder has been still for a moment, or at the latest after this long.
MOST_SECONDS_TO_SETTLE = 10
#: How long a run gets to record that it was interrupted, and to unlock the store.
SECONDS_TO_STOP = 20


class OpenFolder:
    """The runs on one `folder`: one at the start, and one at low priority after each change.

    `options` are those of `launch`. `echo` gets each line that a run prints. While a person
    waits for a run that could not start at once, `is_asked` is true.
    """

    def __init__(
        self, folder: str, store: Store, options: dict[str, Any], echo: Callable[[str], None]
    ) -> None:
        self.path, self._store = to_path(folder), store
        self.name = printable(os.path.basename(self.path))
        self.job = Job("annotate_app.web.folder_job", store, folder, options, echo=echo)
        self.is_asked, self._stop = False, threading.Event()

    @contextmanager
    def kept_up(self) -> Iterator[None]:
        """Within this context, runs follow the folder. One that is under way at its end stops."""
        self.is_asked = not self._start(in_background=False)
        watcher = threading.Thread(target=self._watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            self._stop.set()
            watcher.join(2)
            self.job.stop(wait=SECONDS_TO_STOP)

    def _watch(self) -> None:
        from annotate_dask.sources.watching import changes_in

        due_since = None
        for has_changed in changes_in(self.path, self._stop):
            if has_changed:
                due_since = due_since or time.monotonic()
            has_settled = due_since is not None and (
                not has_changed or time.monotonic() - due_since > MOST_SECONDS_TO_SETTLE
            )
            if (self.is_asked or has_settled) and self._start(in_background=not self.is_asked):
                due_since, self.is_asked = None, False

    def _start(self, *, in_background: bool) -> bool:
        """Start a run unless another command has the store, and tell whether it has started."""
        with suppress(OSError, StoreError):  # The store's disk may be away for a moment.
            is_free = not (self.job.is_running or self._stop.is_set() or live_writer(self._store))
            return is_free and self.job.start(in_background=in_background)
        return False
