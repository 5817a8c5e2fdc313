"""The state that all requests of one web server share."""

from __future__ import annotations

import asyncio
import gc
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from cachetools.func import ttl_cache

from annotate_app.web.jobs import Job, RunState
from annotate_app.web.open_folder import OpenFolder
from annotate_app.web.viewer import Viewer
from annotate_dask.cluster.memory import Tidier, return_freed_memory
from annotate_dask.review.word_proposals import Proposal, propose
from annotate_dask.snapshot.collection import Collection
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_storage import Store
from annotate_storage.lock import live_writer, require_free

T = TypeVar("T")

#: The number of threads that decode images.
DECODERS = 2
#: How often an object store is asked about other programs' runs, since every request has a price.
SECONDS_BETWEEN_REMOTE_LOOKS = 30


class ServerState:
    """A server's view of its store, its two background jobs, and its threads for decoding.

    A route that writes answers or word changes must hold the lock `deciding`.
    """

    def __init__(
        self, store: Store, workers: int | None, scheduler: str | None, *, read_only: bool
    ) -> None:
        self.store, self.read_only = store, read_only
        self.folder: OpenFolder | None = None
        self.exports = Path(tempfile.mkdtemp(prefix="annotate-"))
        self._remove_exports = weakref.finalize(self, shutil.rmtree, self.exports, True)
        self.training = Job("annotate_app.web.training_job", store, workers, scheduler)
        seconds = 0 if store.is_local else SECONDS_BETWEEN_REMOTE_LOOKS
        self._writer = ttl_cache(1, seconds)(lambda: live_writer(store))
        self.exporting = Job("annotate_app.web.export_job", store, str(self.exports))
        self._proposals = lru_cache(1)(lambda snapshot, _: propose(snapshot))
        # Without this lock, two batches of decisions could each record the other's state as the one
        # to undo to.
        self.deciding = threading.Lock()
        self._viewer = Viewer(Collection(Snapshot(store)))
        self._tidy = Tidier()
        self._decoders = ThreadPoolExecutor(DECODERS)

    def keep_up_with(self, folder: OpenFolder) -> None:
        """Show the runs on an open folder, and let the page's Train button start one of those."""
        self.folder, self.training = folder, folder.job

    def viewer(self) -> Viewer:
        """Return the `Viewer` of the store's current snapshot, replacing an outdated one."""
        if not self._viewer.snapshot.is_current():
            self._viewer = Viewer(Collection(Snapshot(self.store)))
            self._proposals.cache_clear()
            gc.collect()  # The old viewer's caches form a cycle that holds its catalogue.
            return_freed_memory()
        self._tidy()
        return self._viewer

    def collection(self) -> Collection:
        """Return the `Collection` of the store's current snapshot."""
        return self.viewer().collection

    def run_state(self) -> RunState:
        """Return the state of the latest run here, and the progress of any other on the store."""
        state = self.training.state()
        state.folder = self.folder.name if self.folder else None
        state.quiet &= not (self.folder and self.folder.is_asked)
        if state.state != "running" and (writer := self._writer()):
            state.elsewhere = writer.progress
        return state

    def start_run(self) -> None:
        """Start a run on the store's sources, unless one is under way here."""
        if not self.training.is_running:
            require_free(self.store)
            self.training.start()
        elif self.folder and self.training.state().quiet:
            # The page has not shown that run, which may have begun before the latest answers.
            self.folder.is_asked = True

    def proposals(self) -> list[Proposal]:
        """Return the proposals for tidying the words, cached by snapshot and vocabulary.

        They are slow to make, and a few more decisions hardly change them.
        """
        snapshot = self.collection().snapshot
        return self._proposals(snapshot, snapshot.labels().vocabulary)

    async def decoding(self, method: Callable[..., T], *args: Any) -> T:
        """Call a method of `Viewer` that decodes an image, on one of the decoding threads.

        There are only a few, since each thread keeps a decoder process of its own.
        """
        return await asyncio.wrap_future(
            self._decoders.submit(lambda: method(self.viewer(), *args))
        )

    def close(self) -> None:
        """Stop the jobs and the decoding threads, and delete the exported files."""
        self.training.stop()
        self.exporting.stop()
        self._remove_exports()
        self._decoders.shutdown(cancel_futures=True)
