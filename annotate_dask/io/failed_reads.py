"""Reporting each read of a photo that fails, with a way to repeat it on another machine.

A photo that one Dask worker cannot read may be sound, and the worker at fault. Tasks handle such a
failure deep inside, by skipping the photo, so the cluster learns of it through this module.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from annotate_dask.errors import UnreadableImage


class FailedRead(NamedTuple):
    """A read of `url` that has failed. `again` repeats it, and can be pickled."""

    url: str
    again: Callable[[], object]

    def problem(self) -> str | None:
        """Repeat the read in this process. Return why it fails, or None if it works."""
        try:
            self.again()
        except UnreadableImage as error:
            return str(error)
        return None


# They belong to the process and not to a thread, since a task may read in threads of its own.
_listeners: list[Callable[[FailedRead], None]] = []


def report_failure(url: str, again: Callable[[], object]) -> None:
    """Tell the listeners that `url` could not be read. One of them may raise another error."""
    for listener in list(_listeners):
        listener(FailedRead(url, again))


@contextmanager
def listening(listener: Callable[[FailedRead], None]) -> Iterator[None]:
    """Within this context, `listener` is called with each read that fails in this process."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)
