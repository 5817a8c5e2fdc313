"""Checking that a Dask cluster runs the same code as this process, and can reach its files."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path

from distributed import Client

import annotate_storage
from annotate_dask.errors import InputError
from annotate_dask.io import files
from annotate_dask.io.members import file_holding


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


def require_same_build(client: Client) -> None:
    """Raise `InputError` unless the scheduler and all workers run the same code as this process."""

    # Dask sends a nested function as code, so it also runs where our package is missing.
    def their_build() -> str:
        try:
            from annotate_dask.cluster.checks import build
        except ImportError as error:
            return f"no working annotate-dask ({error})"
        return f"annotate-dask {build()}"

    ours = their_build()
    theirs = {f"worker {address}": own for address, own in client.run(their_build).items()}
    theirs["the scheduler"] = client.run_on_scheduler(their_build)
    if faults := {who: own for who, own in theirs.items() if own != ours}:
        raise InputError(
            f"{_first(faults, 'has')}, but this command runs {ours}: install that version on all"
        )


def require_access(client: Client, what: str, url: str) -> None:
    """Raise `InputError` unless every worker can reach `url`, which the message calls `what`."""
    if faults := {
        f"worker {a}": why
        for a, why in client.run(_access_problem, file_holding(url)).items()
        if why
    }:
        raise InputError(
            f"{_first(faults, f'cannot see {what}:')}. Mount it at the same path on every worker, "
            "or use s3:// URLs and give the workers the credentials"
        )


def _access_problem(url: str) -> str | None:
    try:
        with files.naming(url):
            files.filesystem(url).info(files.to_path(url))
    except InputError as error:
        return str(error)
    return None


def _first(faults: Mapping[str, str], verb: str) -> str:
    who, fault = min(faults.items())
    return f"{who}{f' (and {len(faults) - 1} more)' * (len(faults) > 1)} {verb} {fault}"
