"""A command under way: its executor, its lock on the store, and the record of what it does."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import ParamSpec, TypeVar

from annotate_dask.cluster.base import Cluster, TasksLost
from annotate_dask.cluster.events import Event, Notice
from annotate_dask.cluster.memory import return_freed_memory
from annotate_dask.cluster.wording import step_after
from annotate_dask.errors import InputError
from annotate_dask.pipeline.executor import Effort, Executor
from annotate_dask.pipeline.list_on_workers import list_on_workers
from annotate_dask.pipeline.request import CommandArguments, Request
from annotate_dask.pipeline.waiting import reporting_waits
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.base import Listing
from annotate_dask.sources.listing import is_within_reach, source_location
from annotate_storage import Store, StoreError
from annotate_storage.lock import Lock, reading, writing
from annotate_storage.runs import write_run
from annotate_storage.schema import MANIFEST, Run
from annotate_storage.shards import EVALUATED, TEMPORARY, remove_shards
from annotate_storage.store import new_id

P = ParamSpec("P")
T = TypeVar("T")

#: A stage starts again at most this often because a change in the cluster has lost its tasks.
MOST_RESTARTS = 20


class Work:
    """The state that all stages of one command share.

    Attributes
    ----------
    run : the record of the command, which the stages fill in.
    listing : the listing of the source that the command takes in, if it has one.
    figures : a table of results with a row of headings, for the summary in Prefect.
    shard_prefix : the start of the name of each shard that the command writes.
    """

    def __init__(
        self, store: Store, command: str, source: str = "", executor: Executor | None = None
    ) -> None:
        self.store, self.executor = store, executor or Executor()
        self.lock: Lock | None = None
        self.listing: Listing | None = None
        self.figures: Sequence[Sequence[object]] = ()
        self.shard_prefix = ""
        self._published: Snapshot | None = None
        started = datetime.now(UTC).isoformat(timespec="milliseconds")
        self.run = Run(id=new_id(), command=command, source=source, started=started)

    @property
    def cluster(self) -> Cluster:
        """The cluster on which tasks run now. `Executor.declare` may replace it."""
        return self.executor.cluster

    def stage(
        self, name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs
    ) -> T:
        """Call `function` as the stage `name`: directly, or as a Prefect task with retries."""
        return_freed_memory()  # What earlier stages have freed would add to this one's peak.
        return self.executor.run_stage(name, self._persist, partial(function, *args, **options))

    def _persist(self, stage: Callable[[], T]) -> T:
        for _ in range(MOST_RESTARTS):
            try:
                return stage()
            except TasksLost as loss:
                self.executor.progress.send(Notice(f"Starting this stage again, because {loss}."))
        return stage()

    @contextmanager
    def locked(self) -> Iterator[Work]:
        """Hold the store's write lock. On leaving, record any failure, or free outdated data."""
        with (
            writing(self.store, self.run.command) as self.lock,
            self.executor.progress.also_to(self._tell_the_store),
            reporting_waits(self.executor),
        ):
            try:
                yield self
            except BaseException as error:
                self.record_failure(error)
                raise
            if self._published and self.run.command != "clean":
                self._free_old_versions(self._published)

    @contextmanager
    def unlocked(self) -> Iterator[Work]:
        """Use the store without its write lock, and give this command's shards their own prefix.

        Those shards are removed on leaving, except that `evaluate` keeps its own for the next time.
        """
        is_kept = self.run.command == "evaluate"
        self.shard_prefix = EVALUATED if is_kept else f"{TEMPORARY}{self.run.id}-"
        with reading(self.store, self.run.command), reporting_waits(self.executor):
            try:
                yield self
            finally:
                if not is_kept:
                    remove_shards(self.store, self.shard_prefix)

    def with_new_run(self) -> Work:
        """Return a `Work` with the same executor and lock, and a run record of its own."""
        other = Work(self.store, self.run.command, self.run.source, self.executor)
        other.lock = self.lock
        return other

    def note(self, line: str) -> None:
        """Add a line to the closing summary, unless it is there already."""
        if line not in self.run.notes:
            self.run.notes.append(line)

    def record_seconds(self) -> None:
        """Copy the time of each stage into the run's record."""
        self.run.seconds = {k: round(v, 2) for k, v in self.executor.progress.seconds.items()}

    def record_failure(self, error: BaseException) -> None:
        """Store a record of the failed run, for `status` and the web page to show."""
        reason = str(error) if isinstance(error, InputError | StoreError | OSError) else repr(error)
        reason = reason if isinstance(error, Exception) else "it was interrupted"
        self.record_seconds()
        with suppress(Exception):  # The store itself may be what has failed.
            if self.store.exists(MANIFEST) and not self._published:
                failed = self.run.model_copy(update={"error": reason, "trained": [], "notes": []})
                write_run(self.store, failed)

    def publish(self, snapshot: Snapshot) -> Snapshot:
        """Write the catalogue and the run's record, and then make the snapshot the current one."""
        self.record_seconds()
        snapshot.catalogue.write(self.run.id)
        write_run(self.store, self.run)
        named = snapshot.replace(catalogue=self.run.id, sources=dict(snapshot.sources))
        self._published = self.move_pointer(named)
        return self._published

    def move_pointer(self, snapshot: Snapshot) -> Snapshot:
        """Make the snapshot's manifest the store's current one, if the lock is still ours."""
        if self.lock:
            self.lock.confirm()
        return Snapshot(self.store, self.store.publish(snapshot.manifest), snapshot.catalogue)

    def _tell_the_store(self, event: Event) -> None:
        """Put the command's progress into its lock, for `status` and web pages to show."""
        if self.lock:
            self.lock.progress = step_after(self.lock.progress, event)

    def _free_old_versions(self, published: Snapshot) -> None:
        from annotate_dask.pipeline.free_old_versions import free_old_versions

        try:
            free_old_versions(Snapshot(self.store, published.manifest))
        except (StoreError, OSError) as error:  # The run itself has succeeded.
            self.note(f"Old versions could not be freed: {error}")


@contextmanager
def begin(
    asked: CommandArguments,
    executor: Executor | None = None,
    check: Callable[[Request], None] | None = None,
) -> Iterator[tuple[Work, Request]]:
    """Start a command: check its arguments, and lock the store if the command will change it.

    The context gives the command's `Work` and `Request`. `check` may refuse the request too. Bad
    input is thus reported before Prefect or Dask starts, unless a large folder has to be listed
    first, which the workers do.
    """
    base, location = asked.open_store(), source_location(asked.source)
    work = Work(base.store, asked.command, location, executor)
    most = work.executor.most_to_list(len(base.catalogue.of_source(base.sources.id_at(location))))
    try:
        # The check may download weights, and lists the source.
        with work.executor.progress.as_current(), reporting_waits(work.executor):
            request = Request.check(asked, base, most)
    except InputError as error:
        # A mistyped argument is not recorded as a failed run, but an unreachable source is.
        if asked.policy.learns and base.sources.at(location) and not is_within_reach(location):
            work.record_failure(error)
        raise
    if check:
        check(request)
    with work.locked() if asked.policy.publishes else work.unlocked():
        request = request if base.is_current() else Request.check(asked, None, most)
        work.run.notes += request.notes
        work.listing = request.listing
        with work.executor.running(work):
            if request.listing.is_cut_short:
                work.executor.declare(int(most), Effort.HEAVY)
                request = work.stage("list", list_on_workers, work.cluster, request)
                work.listing = request.listing
            yield work, request
