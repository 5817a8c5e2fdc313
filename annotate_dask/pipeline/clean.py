"""The command `clean`: free all that is unused, and erase the photos that have left the store."""

from __future__ import annotations

import errno
from contextlib import ExitStack
from dataclasses import dataclass, field

from annotate_dask.pipeline import free_old_versions
from annotate_dask.pipeline.erase import (
    erase_mentions,
    erase_texts,
    erase_traces,
    require_keywords_intact,
)
from annotate_dask.pipeline.executor import Executor
from annotate_dask.pipeline.traces import Traces, find_traces
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.photo_copies import erase_copies
from annotate_storage import Store, model_versions
from annotate_storage.lock import require_no_reader


@dataclass
class Cleaned:
    """What the command `clean` did, or would do in a dry run.

    `erased` is what the store held of photos that have left it. `freed` has the bytes by path.
    """

    erased: Traces
    freed: dict[str, int] = field(default_factory=dict)


def clean_store(
    store: Store,
    keep: int,
    *,
    dry_run: bool = False,
    executor: Executor | None = None,
) -> Cleaned:
    """Free all unused records of a store, and erase the photos that have left it.

    Each model keeps its `keep` newest versions and the one in service. But if the models may have
    learned from photos that have left, all versions are removed, and the models in service are
    trained again. The `executor` runs that part, which is the only one that needs free disk space
    or much computing.
    """
    snapshot = Snapshot(store)
    snapshot.require_store()
    if dry_run:
        traces = find_traces(snapshot)
        return Cleaned(traces, _sizes(store, _unused(snapshot, 0 if traces.in_models else keep)))
    with ExitStack() as stack:
        freed: dict[str, int] = {}
        work = _lock_freeing_space(stack, snapshot, keep, freed, executor)
        snapshot = Snapshot(store)
        require_no_reader(store)
        traces = find_traces(snapshot)
        if traces.in_models:
            freed |= _free(store, _unused(snapshot, keep))  # This holds even if erasing is refused.
            require_keywords_intact(snapshot)
            keep = 0
        freed |= _free(store, _unused(snapshot, keep))
        # Writing a store anew in today's format also drops what older ones kept needlessly.
        if work and (traces or snapshot.manifest.is_outdated):
            erase_traces(work)
            require_no_reader(store)
            freed |= _free(store, _unused(Snapshot(store), keep))
        if work:
            erase_mentions(Snapshot(store))
            erase_texts(Snapshot(store))
        erase_copies()
    return Cleaned(traces, freed)


def _lock_freeing_space(
    stack: ExitStack,
    snapshot: Snapshot,
    keep: int,
    freed: dict[str, int],
    executor: Executor | None,
) -> Work | None:
    """Lock the store until `stack` closes, first freeing records if the disk is full.

    The lock is a file, so it needs space. No other writer can start on a full disk either. What is
    removed is added to `freed`. Returns None if the disk stays full and there is nothing to erase.
    """
    store = snapshot.store
    while True:
        try:
            return stack.enter_context(Work(store, "clean", executor=executor).locked())
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            require_no_reader(store)
            if unused := _unused(snapshot := Snapshot(store), keep):
                freed |= _free(store, unused[:1])
            elif find_traces(snapshot):
                raise
            else:
                return None


def _unused(snapshot: Snapshot, keep: int) -> list[str]:
    store = snapshot.store
    kept = free_old_versions.kept_versions(snapshot, model_versions.all_cards(store), keep)
    return free_old_versions.unused_records(snapshot, kept, keep_spare_shards=False)


def _sizes(store: Store, paths: list[str]) -> dict[str, int]:
    return {path: int(store.fs.du(store.url(path))) for path in paths}


def _free(store: Store, paths: list[str]) -> dict[str, int]:
    sizes = _sizes(store, paths)
    for path in paths:
        free_old_versions.remove(store, path)
    return sizes
