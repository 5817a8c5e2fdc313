"""Finishing a run that has little or nothing to compute, without starting any engine.

It goes through the usual stages, so it cannot overlook work: it gives up when one asks for more.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from toolz import partition_all

from annotate_dask.cluster.base import Cluster, Cut, Parts, n_items
from annotate_dask.cluster.progress import Progress
from annotate_dask.features.registry import given_by
from annotate_dask.numerics.sharded import Sharded
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.work import Work
from annotate_storage.tables import among

if TYPE_CHECKING:
    from annotate_dask.pipeline.scan_files import Findings

P = ParamSpec("P")
T = TypeVar("T")

#: Looking at a file is mostly waiting, on a share or an object store.
THREADS = 8
FILES_PER_LOOK = 32
MOST_TO_DECODE_AGAIN = 50
MOST_TO_TRAIN_ON = 2000


class _HasWork(Exception):
    pass


def finish_if_idle(work: Work, request: Request) -> bool:
    """If it returns False, nothing has been published."""
    base, asked = request.base, request.asked
    if asked.command != "run" or asked.verify or request.feature_set != base.manifest.feature_set:
        return False
    # A command asks before it starts its flow, and the flow asks too.
    if work.needs_engines:
        return False
    files, entries = base.catalogue.of_source(request.source_id), request.source.entries
    if len(entries) > len(files) or not among((e.url for e in entries), files.url).all():
        return False
    # Only now, so that a run with new files imports this while its engines start.
    from annotate_dask.pipeline import run

    before = work.cluster, work.stage
    onlooker = _Onlooker(int(files.picture.isna().sum()), _is_small(request))
    work.cluster, work.stage = onlooker, onlooker.stage
    try:
        run.take_in(work, request, run.learn)
    except _HasWork:
        (work.cluster, work.stage), work.needs_engines = before, True
        return False
    return True


def _is_small(request: Request) -> bool:
    """Whether its training takes less time than starting the engines would."""
    is_quick = request.models == ("auto",) and "patches" in given_by(request.feature_set)
    return is_quick and 0 < len(request.base.catalogue.pictures) <= MOST_TO_TRAIN_ON


class _Onlooker(Cluster):
    """It looks at files, and tries those that were skipped again, as every run does.

    If the store `is_small`, it does all else but describing too.
    """

    def __init__(self, n_skipped: int, is_small: bool) -> None:
        super().__init__(Progress(quiet=not is_small))
        self._n_skipped, self._is_small = n_skipped, is_small

    def stage(
        self, name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs
    ) -> T:
        if name == "mend" or (name.startswith("train") and not self._is_small):
            raise _HasWork
        return function(*args, **options)

    def spread(self, parts: Sequence[T]) -> Sharded[T]:
        if not self._is_small:
            raise _HasWork
        return super().spread(parts)

    def parts(self, length: int, most: int, make: Callable[[slice], T]) -> Cut[T]:
        return super().parts(length, min(most, max(FILES_PER_LOOK, -(-length // THREADS))), make)

    def stream(
        self, name: str, function: Callable[..., Any], parts: Parts, *args: Any
    ) -> Iterator[Any]:
        if name == "scan":
            return self._few_changes(lambda part: function(part, *args), parts)
        most = min(self._n_skipped, MOST_TO_DECODE_AGAIN) if name == "describe" else 0
        if n_items(parts) > most and (name == "describe" or not self._is_small):
            raise _HasWork
        return super().stream(name, function, parts, *args)

    def _few_changes(self, look: Callable[[Any], Findings], parts: Parts) -> Iterator[Findings]:
        n_changed = 0
        with ThreadPoolExecutor(THREADS) as threads:
            for some in partition_all(THREADS, parts):
                for found in threads.map(look, some):
                    n_changed += found.n_changed
                    if n_changed > self._n_skipped and not self._is_small:
                        raise _HasWork
                    yield found
