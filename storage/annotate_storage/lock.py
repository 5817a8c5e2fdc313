"""The store's lock, which admits one writer at a time and protects long readers' records.

A *claim* is a small file that names a process. A writer puts down its claim and then looks for
others. Of two writers that start together, at least one sees the other, so the file system only
needs to list what was written. A reader's claim blocks no writer, but keeps old records from being
removed.
"""

from __future__ import annotations

import os
import random
import socket
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass

import psutil
from pydantic import BaseModel

from annotate_storage.progress import Step
from annotate_storage.runs import run_known_by_id, write_run
from annotate_storage.schema import MANIFEST, Run
from annotate_storage.store import Store, StoreError, new_id

FOLDER = ".locks"
#: How long a claim counts without renewal, when its process cannot be checked directly.
LEASE_SECONDS = 180.0
RENEWALS_PER_LEASE = 9
#: How often a claim is rewritten while its progress changes: on a disk, and in an object store.
REPORT_SECONDS, REMOTE_REPORT_SECONDS = 1.0, 10.0
ATTEMPTS = 4
_WRITER, _READER = ".json", ".reader"


class StoreBusy(StoreError):
    """Another process is using the store in a way that rules out this command."""


class Claim(BaseModel):
    """The content of a lock file: which process uses the store, and for which command.

    `machine` tells apart containers that share a host name but not their process numbers. `born` is
    the process's start time, which reveals a reused `pid`. `expires` is the end of the lease, in
    seconds since 1970. `progress` says how far the command has come.
    """

    command: str
    host: str
    machine: str
    pid: int
    born: float
    expires: float
    progress: Step | None = None

    @classmethod
    def of_this_process(cls, command: str, progress: Step | None = None) -> Claim:
        """Make a claim for the current process, with a full lease."""
        return cls(
            command=command,
            host=socket.gethostname(),
            machine=_machine(),
            pid=os.getpid(),
            born=_birth(psutil.Process()),
            expires=time.time() + LEASE_SECONDS,
            progress=progress,
        )

    def as_run(self, name: str) -> Run:
        """Make the record of a failed run, with the id `name`, for a lock holder that died."""
        return run_known_by_id(name, self.command, "it was killed, or its machine went down")

    def is_live(self) -> bool:
        """Tell whether the process is still running. If it cannot be checked, trust the lease."""
        if self.machine != _machine():
            return time.time() < self.expires
        try:
            process = psutil.Process(self.pid)
            return abs(_birth(process) - self.born) < 2 and process.status() != "zombie"
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:  # Windows and macOS hide other users' processes.
            return time.time() < self.expires


@dataclass
class Lock:
    """A handle on the claim file that this process has put at `path` in a store.

    Whatever is assigned to `progress` soon reaches that file, where other processes can read it.
    """

    store: Store
    path: str
    progress: Step | None = None

    def confirm(self) -> None:
        """Raise `StoreBusy` if the lock has been lost. Call this before publishing.

        Another writer may take over from one that has slept past its lease.
        """
        if not self.store.exists(self.path):
            raise StoreBusy(
                f"another writer took over {self.store.location} while this one was silent: "
                "nothing was published, so run the command again"
            )


_held: ContextVar[Lock | None] = ContextVar("held", default=None)


@contextmanager
def writing(store: Store, command: str) -> Iterator[Lock]:
    """Hold the store's write lock for a block, or raise `StoreBusy`. The lock is re-entrant."""
    if (held := _held.get()) and held.store == store:
        yield held
        return
    lock = _acquire(store, command)
    before = _held.set(lock)
    try:
        with _renewed(lock, command):
            yield lock
    finally:
        _held.reset(before)


@contextmanager
def reading(store: Store, command: str) -> Iterator[None]:
    """Keep writers from removing any record during a block, so that a snapshot stays readable.

    Runs are not blocked. A user who may not write to the store reads without this protection.
    """
    claim = Lock(store, _path(new_id(), _READER))
    try:
        if is_claimed := _takes_claims(store):
            store.write_json(claim.path, Claim.of_this_process(command).model_dump())
    except OSError:
        is_claimed = False
    with _renewed(claim, command) if is_claimed else nullcontext():
        yield


def readers(store: Store) -> list[Claim]:
    """Return the lock files' claims of live long readers, such as exports, and remove dead ones."""
    live = []
    for name, claim in _claims(store, _READER).items():
        if claim.is_live():
            live.append(claim)
        else:
            store.remove(_path(name, _READER))
    return live


def require_no_reader(store: Store) -> None:
    """Raise `StoreBusy` if a long read of the store, such as an export, is under way."""
    for claim in readers(store):
        raise StoreBusy(
            f"{store.location} is being read by `annotate {claim.command}` (process {claim.pid} "
            f"on {claim.host}). Try again when that has finished"
        )


def require_free(store: Store, but: str | None = None) -> None:
    """Raise `StoreBusy` if the store has a live writer, other than the claim at the path `but`."""
    for name, claim in _claims(store).items():
        if _path(name) != but and claim.is_live():
            lapse = f"; if it has died, its lock lapses in {claim.expires - time.time():.0f} s"
            raise StoreBusy(
                f"{store.location} is locked: another writer, `annotate {claim.command}` (process "
                f"{claim.pid} on {claim.host}), is using it. Try again when that has finished"
                + lapse
                * (claim.machine != _machine())
            )


def live_writer(store: Store) -> Claim | None:
    """Return the claim of the command that is changing the store, if there is one."""
    return next((claim for claim in _claims(store).values() if claim.is_live()), None)


def dead_claims(store: Store) -> dict[str, Claim]:
    """Return the claims of writers that died without releasing the lock, keyed by their ids."""
    return {name: claim for name, claim in _claims(store).items() if not claim.is_live()}


def _claims(store: Store, kind: str = _WRITER) -> dict[str, Claim]:
    claims = {}
    for name in (file.removesuffix(kind) for file in store.children(FOLDER) if file.endswith(kind)):
        with suppress(ValueError):  # withdrawn since the listing
            claims[name] = Claim.model_validate(store.read_json(_path(name, kind)))
    return claims


def _path(name: str, kind: str = _WRITER) -> str:
    return f"{FOLDER}/{name}{kind}"


def _takes_claims(store: Store) -> bool:
    """Tell whether a reader should announce itself with a lock file in this store.

    An exported model never changes. Nor should a read-only store, even for the superuser.
    """
    is_writable = not store.is_local or store.fs.info(store.location)["mode"] & stat.S_IWUSR
    return bool(is_writable) and not store.manifest().is_model


@contextmanager
def _renewed(claim: Lock, command: str) -> Iterator[None]:
    """Keep the claim's lease and progress up to date, and withdraw the claim at the end."""
    done = threading.Event()

    def renew() -> None:
        renewal = LEASE_SECONDS / RENEWALS_PER_LEASE
        pause = min(renewal, REPORT_SECONDS if claim.store.is_local else REMOTE_REPORT_SECONDS)
        told, when = claim.progress, time.monotonic()
        while not done.wait(pause):
            if claim.progress == told and time.monotonic() - when < renewal - pause / 2:
                continue
            told, when = claim.progress, time.monotonic()
            # The store may be away for a moment. The lease outlasts several such failures.
            with suppress(Exception):
                claim.confirm()
                renewed = Claim.of_this_process(command, told)
                claim.store.write_json(claim.path, renewed.model_dump())

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        done.set()
        renewing.join()
        with suppress(Exception):  # The claim expires anyway. Do not hide the block's own error.
            claim.store.remove(claim.path)


def _acquire(store: Store, command: str) -> Lock:
    lock = Lock(store, _path(new_id()))
    for attempts_left in reversed(range(ATTEMPTS)):
        require_free(store)
        store.write_json(lock.path, Claim.of_this_process(command).model_dump())
        try:
            require_free(store, but=lock.path)
            break
        except StoreBusy:
            store.remove(lock.path)
            if not attempts_left:
                raise
            time.sleep(random.uniform(0, 0.5))
    for name, claim in dead_claims(store).items():
        with suppress(OSError):  # On a full disk, this is left to the next writer.
            if store.exists(MANIFEST):
                write_run(store, claim.as_run(name))
            store.remove(_path(name))
    return lock


def _machine() -> str:
    try:
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def _birth(process: psutil.Process) -> float:
    """Return a process's start time in seconds.

    On Linux it is counted from the boot, because the time since 1970 moves when the clock is set.
    """
    return float(process.create_time() - psutil.boot_time() * psutil.LINUX)
