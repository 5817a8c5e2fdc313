"""What a command needs of each Dask worker, and how a worker checks that around every task."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

from distributed import get_worker

import annotate_storage
from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.io.failed_reads import FailedRead, listening
from annotate_storage import Store, lock
from annotate_storage.silence import GaveUp

_ADVICE = (
    "Mount it at the same path on every worker, or use s3:// URLs and give the workers the "
    "credentials"
)
# The ids of the `Needs` that this process has been found to meet.
_met: set[str] = set()


class WorkerFault(Exception):
    """The worker at `address` cannot do a command's tasks. `problem` is what `Needs` found."""

    def __init__(self, address: str, problem: str) -> None:
        super().__init__(f"worker {address} {problem}")
        self.address, self.problem = address, problem

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.address, self.problem)


def build() -> str:
    """Return the package's version with a digest of its source code.

    The digest is needed because two checkouts may have the same version number.
    """
    digest = hashlib.blake2b(digest_size=4)
    for package in (Path(__file__).parents[1], Path(annotate_storage.__file__).parent):
        for path in sorted(package.rglob("*.py")):
            # Reading as text undoes any change of the line ends by Git on Windows.
            digest.update(path.read_text(encoding="utf-8").encode())
    return f"{version('annotate-dask')} ({digest.hexdigest()})"


def build_check(ours: str) -> Callable[[], str | None]:
    """Return a function that says how the code where it runs differs from the build `ours`."""

    # Dask sends a nested function as code, so it also runs where our package is missing.
    def problem() -> str | None:
        try:
            from annotate_dask.cluster.checks import build
        except ImportError as error:
            theirs = f"no working annotate-dask ({error})"
        else:
            theirs = f"annotate-dask {build()}"
        if theirs == f"annotate-dask {ours}":
            return None
        return f"has {theirs}, but this command runs annotate-dask {ours}: install that one on all"

    return problem


@dataclass(frozen=True)
class Needs:
    """What a worker must have to take a command's tasks.

    Attributes
    ----------
    build : the code that it must run. Workers that the command has started are not asked.
    store, own_file : the store, and a file in it that a mere copy of the store would lack.
    writes : whether it must be able to write to the store.
    images : a few of the source's files. One of them is enough, as a person may delete the others.
    reads : the reads that have failed on some worker, although they work on the driver.
    """

    build: str | None = None
    store: Store | None = None
    own_file: str = ""
    writes: bool = False
    images: tuple[str, ...] = ()
    reads: tuple[FailedRead, ...] = ()
    id: str = field(default_factory=lambda: uuid4().hex)

    def with_read(self, read: FailedRead) -> Needs:
        """Return these needs and one more: that `read` works."""
        return replace(self, reads=(*self.reads, read), id=uuid4().hex)

    def problem(self) -> str | None:
        """Say what this process lacks, in words that follow its name. Return None if nothing."""
        found = self.build and build_check(self.build)()
        return found or self._store_problem() or self.source_problem() or self._read_problem()

    def require_here(self) -> Needs:
        """On the driver, raise an error if it has lost the store or the source too.

        Returns the needs without those `reads` that now fail here as well.
        """
        if self.store and (why := _problem_with(self.store.url(self.own_file), patiently=True)):
            raise InputError(f"the store is out of reach, or its lock was lost: {why}")
        if why := self._unseen_image(patiently=True):
            raise InputError(f"the source has gone out of reach: {why}")
        return replace(self, reads=tuple(read for read in self.reads if not read.problem()))

    def source_problem(self) -> str | None:
        """Say why this process cannot see the source, or return None if it can."""
        why = self._unseen_image()
        return why and f"cannot see the source: {why}. {_ADVICE}"

    def _unseen_image(self, *, patiently: bool = False) -> str | None:
        whys = []
        for url in self.images:
            if not (why := _problem_with(url, patiently=patiently)):
                return None
            whys.append(why)
        return whys[0] if whys else None

    def _store_problem(self) -> str | None:
        if not self.store:
            return None
        if why := _problem_with(self.store.url(self.own_file)):
            return f"cannot see the store: {why}. {_ADVICE}"
        if self.writes:
            try:
                self.store.write_bytes(trial := f"{lock.FOLDER}/.trial-{uuid4().hex}", b"")
                self.store.remove(trial)
            except OSError as error:
                return f"cannot write to the store {self.store.location}: {error}"
        return None

    def _read_problem(self) -> str | None:
        for read in self.reads:
            if why := read.problem():
                name = files.printable(files.to_path(read.url))
                return f"cannot read {name}, which this machine can: {why}"
        return None


def _problem_with(url: str, *, patiently: bool = False) -> str | None:
    """Say why a file cannot be reached. If `patiently`, a silent server's `GaveUp` is raised."""
    try:
        with files.naming(url):
            if files.is_remote(path := files.to_path(url)):
                files.filesystem(url).info(path)
            else:
                open(path, "rb").close()
    except InputError as error:
        cause = error.__cause__  # `naming` wraps what `file_errors` has wrapped.
        if patiently and isinstance(silent := cause and cause.__cause__, GaveUp):
            raise silent from None
        return str(error)
    return None


def is_reachable(url: str) -> bool:
    """Tell whether a file could be one of `Needs.images`."""
    return not _problem_with(url, patiently=True)


# Dask takes the repr of each task's function, which would print all the arguments.
@dataclass(frozen=True, repr=False)
class Checked:
    """A task's function, which raises `WorkerFault` on a worker that does not meet the `needs`.

    The worker is checked before its first task. It is checked again whenever a task or a read of a
    photo fails, so that a mount that it has lost is not taken for missing photos, or for damage.
    """

    needs: Needs
    call: Callable[..., Any]

    def __call__(self, *inputs: Any) -> Any:
        address = get_worker().address

        def require(problem: str | None) -> None:
            if problem:
                raise WorkerFault(address, problem)

        if self.needs.id not in _met:
            require(self.needs.problem())
            _met.add(self.needs.id)
        try:
            with listening(lambda _: require(self.needs.source_problem())):
                return self.call(*inputs)
        except WorkerFault:
            raise
        except GaveUp as error:
            raise GaveUp(f"worker {address} {error}") from None
        except Exception as error:
            require(self.needs.problem())
            if not (isinstance(error, OSError) and self.needs.build):
                raise
            reason = f"{error.strerror or error} (on worker {address})"
            details = (error.errno, reason, error.filename) if error.errno else (reason,)
            raise OSError(*details) from error


class WithFailedReads(NamedTuple):
    """A task's `result`, and the `reads` of photos that failed while it ran on `worker`."""

    result: Any
    reads: list[FailedRead]
    worker: str


def with_failed_reads(function: Callable[..., Any], *args: Any) -> WithFailedReads:
    """On a worker, call `function`, and collect the first failure of each file that it reads."""
    reads: dict[str, FailedRead] = {}

    def keep(read: FailedRead) -> None:
        reads.setdefault(read.url, read)

    with listening(keep):
        return WithFailedReads(function(*args), list(reads.values()), get_worker().address)
