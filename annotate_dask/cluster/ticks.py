"""Letting a long task count the pictures that it has finished, wherever it runs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_report: ContextVar[Callable[[int], None] | None] = ContextVar("report", default=None)


def counted(results: Iterable[T]) -> Iterator[T]:
    """In a task of `Cluster.stream`, yield `results`, and report each as one item of its part."""
    report = _report.get()
    for n_done, result in enumerate(results, start=1):
        if report:
            report(n_done)
        yield result


@contextmanager
def counting(report: Callable[[int], None]) -> Iterator[None]:
    """Within this context, `counted` calls `report` with the number of its results so far."""
    before = _report.set(report)
    try:
        yield
    finally:
        _report.reset(before)
