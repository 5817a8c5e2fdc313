"""Waiting for a server that has stopped answering, for a stated time and no longer."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

#: The environment variable that says how many seconds to wait, in place of `USUAL_SECONDS`.
VARIABLE = "ANNOTATE_WAIT_SECONDS"
USUAL_SECONDS = 120.0
#: A server that has never answered gets less time, since its address is probably wrong.
FIRST_SECONDS = 20.0
#: A silence that nobody has noticed for this long is taken to be over.
FORGOTTEN_AFTER_SECONDS = 90.0

_of_servers: dict[str, Silence] = {}


class GaveUp(ConnectionError):
    """Something has stayed away for as long as we wait for it, so a retry is pointless."""


def patience() -> float:
    """Return how many seconds a command waits for a server, a scheduler or a worker."""
    text = os.environ.get(VARIABLE) or USUAL_SECONDS
    try:
        if 0 < float(text) < 1e7:
            return float(text)
    except ValueError:
        pass
    raise OSError(f"{VARIABLE} is {text!r}: give a number of seconds, such as 600")


class Wait(NamedTuple):
    """A wait for `what` that has lasted some `seconds`, and that will be given up at `limit`."""

    what: str
    seconds: float
    limit: float


class Silence:
    """How long one thing has failed to answer. `what` names it, as in "the server at sftp://nas".

    Call `goes_on` after each attempt that got no answer, and `ends` after each that got one.
    """

    def __init__(self, what: str, *, has_answered: bool = False) -> None:
        self.what, self.has_answered = what, has_answered
        self._since: float | None = None
        self._noticed = 0.0

    @classmethod
    def of(cls, what: str) -> Silence:
        """Return the silence of a server, which all threads of this process share."""
        return _of_servers.get(what) or _of_servers.setdefault(what, cls(what))

    @property
    def seconds(self) -> float:
        """How long the silence has lasted, or 0 if there is none."""
        now, since = time.monotonic(), self._since
        return 0 if since is None or now - self._noticed > FORGOTTEN_AFTER_SECONDS else now - since

    @property
    def limit(self) -> float:
        """The number of seconds after which `goes_on` gives up."""
        return patience() if self.has_answered else min(patience(), FIRST_SECONDS)

    def goes_on(self, waited: float = 0) -> None:
        """Note an attempt that has `waited` in vain. Raise `GaveUp` if the time is up."""
        now = time.monotonic()
        self._since, self._noticed = now - max(self.seconds, waited), now
        if self.seconds >= self.limit:
            raise GaveUp(f"gave up after waiting {self.limit:g} seconds for {self.what}")

    def ends(self) -> None:
        """Note an answer."""
        self._since, self.has_answered = None, True


def waits_in(silences: Iterable[Silence]) -> list[Wait]:
    """Return those of the `silences` that are under way, and have not been given up."""
    waits = (Wait(one.what, one.seconds, one.limit) for one in silences if one.seconds)
    return [wait for wait in waits if wait.seconds < wait.limit]


def server_waits() -> list[Wait]:
    """Return this process's waits for servers that have stopped answering."""
    return waits_in(list(_of_servers.values()))
