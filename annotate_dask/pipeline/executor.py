"""Where a command's stages run: in this process, or on Dask under Prefect.

Starting Prefect and Dask, the "engines", takes several seconds, which is longer than many commands
need in all. So every command begins in this process, and each stage declares how much work it has.
The first declaration that is too large starts the engines, and the rest of the command uses them.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple, ParamSpec, Protocol, TypeVar

from annotate_dask.cluster.base import Cluster
from annotate_dask.cluster.progress import Progress

if TYPE_CHECKING:
    from annotate_dask.pipeline.work import Work

P = ParamSpec("P")
T = TypeVar("T")


class Effort(Enum):
    """How much a stage has to compute for each picture, which decides when Dask is worthwhile."""

    #: Reading a file's metadata, or a few passes over descriptors that the store has.
    LIGHT = auto()
    #: Decoding a file that could not be decoded last time, and will probably fail again.
    RETRY = auto()
    #: Running a network, or an algorithm of many rounds.
    HEAVY = auto()


#: The most pictures for which this process alone is quicker than starting the engines.
MOST_IN_PROCESS = {Effort.LIGHT: 2000, Effort.RETRY: 50, Effort.HEAVY: 0}
#: The most files that this process lists if the engines are to start anyway, and if they are not.
MOST_LISTED = 4000, 250_000
#: The same for a person who waits for a few new photos, and has no use for a record in Prefect.
MOST_WHILE_WATCHED = MOST_IN_PROCESS | {Effort.HEAVY: 40}


class StageRunner(Protocol):
    """A callable that runs `function` as the stage `name`, and returns its result."""

    def __call__(
        self, name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs
    ) -> T: ...


def call_directly(name: str, function: Callable[P, T], /, *args: P.args, **options: P.kwargs) -> T:
    """Call a stage's function in this process. This `StageRunner` ignores the stage's name."""
    return function(*args, **options)


class Engines(NamedTuple):
    """Prefect and Dask, once started: `run_stage` calls a stage, and `cluster` runs its tasks."""

    cluster: Cluster
    run_stage: StageRunner


StartEngines = Callable[["Work"], AbstractContextManager[Engines]]


class Executor:
    """Runs the stages of one command, and starts the engines when a stage needs them.

    Parameters
    ----------
    progress : gets the command's events. By default nobody listens to them.
    start_engines : gives a context within which the engines run. Without it, every stage runs in
        this process, however large.
    always : start the engines whatever the amount of work, as when the user has named a cluster.
    most_in_process : the most pictures, by effort, for which the engines are not started.
    """

    def __init__(
        self,
        progress: Progress | None = None,
        start_engines: StartEngines | None = None,
        *,
        always: bool = False,
        most_in_process: Mapping[Effort, int] = MOST_IN_PROCESS,
    ) -> None:
        self.progress = progress or Progress()
        self.cluster = Cluster(self.progress)
        self.run_stage: StageRunner = call_directly
        self._start_engines, self._always = start_engines, always
        self._most_in_process = most_in_process
        #: The command that is running, or has run.
        self.work: Work | None = None
        self._stack: ExitStack | None = None

    @contextmanager
    def running(self, work: Work) -> Iterator[None]:
        """Run the stages of `work` within this context.

        Engines that were started within it are stopped at its end, and are told of any error.
        """
        self.work, in_process = work, (self.cluster, self.run_stage)
        with ExitStack() as self._stack:
            try:
                if self._always:
                    self._start()
                yield
            finally:
                self._stack = None
                self.cluster, self.run_stage = in_process

    @property
    def is_undecided(self) -> bool:
        """Whether `declare` could still start Prefect and Dask.

        If not, stages need not count their work.
        """
        return bool(self._start_engines and self._stack)

    def fits_in_process(self, n_pictures: int, effort: Effort) -> bool:
        """Tell whether this much work finishes sooner without starting Prefect and Dask."""
        return n_pictures <= self._most_in_process[effort]

    def most_to_list(self, n_known: int) -> float:
        """Return after how many of a source's files its listing is better left to the workers.

        `n_known` is how many the store knows. If none, they all need the engines in any case.
        """
        if not self._start_engines:
            return math.inf
        return MOST_LISTED[not self._always and 0 < n_known <= MOST_LISTED[1]]

    def declare(self, n_pictures: int, effort: Effort) -> None:
        """Announce the work that comes next, and start Prefect and Dask if it calls for them.

        Declare before a stage where possible, so that Prefect can retry it as a task. A stage that
        learns its size only on the way declares it then, and reads `cluster` afterwards.
        """
        if self.is_undecided and not self.fits_in_process(n_pictures, effort):
            self._start()

    def _start(self) -> None:
        stack, self._stack = self._stack, None
        if stack and self._start_engines and self.work:
            self.cluster, self.run_stage = stack.enter_context(self._start_engines(self.work))
