"""The stage that lists a large source on the workers."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from annotate_dask.cluster.base import Cluster
from annotate_dask.pipeline.request import Request

FOLDERS_PER_TASK = 16


def list_on_workers(cluster: Cluster, request: Request) -> Request:
    """Return a request whose listing was cut short, with the listing of all its source."""

    def spread(read: Callable[..., Iterable[Any]], items: Sequence[Any]) -> Iterator[Any]:
        parts = [items[own] for own in cluster.cut(len(items), FOLDERS_PER_TASK)]
        for found in cluster.stream("list-folders", _read_all, parts, read):
            yield from found

    with cluster.progress.stage("list"):
        return request.listed(spread=spread)


def _read_all(items: Sequence[Any], read: Callable[..., Iterable[Any]]) -> list[Any]:
    return list(read(items))
