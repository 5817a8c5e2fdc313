"""A command under way: its cluster, its hold on the store, and the record of what it does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import ParamSpec, TypeVar

from annotate_dask.cluster.base import Cluster
from annotate_dask.errors import InputError
from annotate_dask.pipeline.request import Asked, Request
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.listing import is_within_reach, source_location
from annotate_storage import Store, StoreError
from annotate_storage.decisions import DECISIONS
from annotate_storage.lock import Lock, reading, writing
from annotate_storage.runs import write_run
from annotate_storage.schema import FORMAT, MANIFEST, Run
from annotate_storage.shards import EVALUATED, TEMPORARY, remove_shards
from annotate_storage.store import new_id

P = ParamSpec("P")
T = TypeVar("T")


def _directly(name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
    return function(*args, **options)


class Work:
    """`stage` runs a named function, and `cluster` its tasks. A flow puts its engines there."""

    def __init__(self, store: Store, command: str, source: str = "") -> None:
        self.store, self.cluster, self.stage = store, Cluster(), _directly
        self.lock: Lock | None = None
        self.needs_engines = False
        #: It begins the name of each shard that this command writes.
        self.shard_prefix = ""
        self._published: Snapshot | None = None
        started = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.run = Run(id=new_id(), command=command, source=source, started=started)

    @contextmanager
    def locked(self) -> Iterator[Work]:
        """Be the store's only writer. Record a failure, or free what a publication has outdated."""
        with writing(self.store, self.run.command) as self.lock:
            try:
                yield self
            except BaseException as error:
                self.record_failure(error)
                raise
            if self._published and self.run.command != "clean":
                self._free_old_versions(self._published)

    @contextmanager
    def unlocked(self) -> Iterator[Work]:
        """Read beside any writer, and keep this command's pictures apart from the store's own."""
        is_kept = self.run.command == "evaluate"
        self.shard_prefix = EVALUATED if is_kept else f"{TEMPORARY}{self.run.id}-"
        with reading(self.store, self.run.command):
            try:
                yield self
            finally:
                if not is_kept:
                    remove_shards(self.store, self.shard_prefix)

    def beside(self) -> Work:
        """With the same engines and lock, and a record of its own."""
        other = Work(self.store, self.run.command, self.run.source)
        other.cluster, other.stage, other.lock = self.cluster, self.stage, self.lock
        return other

    def note(self, line: str) -> None:
        """Keep something for the closing summary."""
        if line not in self.run.notes:
            self.run.notes.append(line)

    def record_seconds(self) -> None:
        self.run.seconds = {k: round(v, 2) for k, v in self.cluster.progress.seconds.items()}

    def record_failure(self, error: BaseException) -> None:
        reason = str(error) if isinstance(error, InputError | StoreError | OSError) else repr(error)
        reason = reason if isinstance(error, Exception) else "it was interrupted"
        self.record_seconds()
        with suppress(Exception):  # The store itself may be what has failed.
            if self.store.exists(MANIFEST) and not self._published:
                failed = self.run.model_copy(update={"error": reason, "trained": [], "notes": []})
                write_run(self.store, failed)

    def publish(self, snapshot: Snapshot) -> Snapshot:
        """Write the catalogue and the run's record beside the old ones, then move the pointer."""
        self.record_seconds()
        if snapshot.manifest.format < FORMAT:
            DECISIONS.merge(self.store)  # That gives them a checksum.
        snapshot.catalogue.write(self.run.id)
        write_run(self.store, self.run)
        named = snapshot.replace(catalogue=self.run.id, sources=dict(snapshot.sources))
        self._published = self.move_pointer(named)
        return self._published

    def move_pointer(self, snapshot: Snapshot) -> Snapshot:
        if self.lock:
            self.lock.confirm()
        return Snapshot(self.store, self.store.publish(snapshot.manifest), snapshot.catalogue)

    def _free_old_versions(self, published: Snapshot) -> None:
        from annotate_dask.pipeline.free_unused import free_old_versions

        try:
            free_old_versions(Snapshot(self.store, published.manifest))
        except (StoreError, OSError) as error:  # The run itself has succeeded.
            self.note(f"Old versions could not be freed: {error}")


_begun: ContextVar[tuple[Work, Request] | None] = ContextVar("begun", default=None)


@contextmanager
def begin(
    asked: Asked, check: Callable[[Request], None] | None = None
) -> Iterator[tuple[Work, Request]]:
    """Check what is asked, and lock the store if it is to change.

    A command does so before the slow start of its flow, which then gets the same work.
    """
    if (begun := _begun.get()) and begun[1].asked == asked:
        yield begun
        return
    base, location = asked.open_store(), source_location(asked.source)
    work = Work(base.store, asked.command, location)
    try:
        request = Request.check(asked, base)
    except InputError as error:
        # A slip of the keyboard is no failed run, but a disk that is away is one.
        if asked.policy.learns and base.sources.at(location) and not is_within_reach(location):
            work.record_failure(error)
        raise
    if check:
        check(request)
    with work.locked() if asked.policy.publishes else work.unlocked():
        request = request if base.is_current() else Request.check(asked)
        work.run.notes += request.notes
        before = _begun.set((work, request))
        try:
            yield work, request
        finally:
            _begun.reset(before)
