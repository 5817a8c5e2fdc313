"""Downloading one file from the Hugging Face hub, and telling why that failed."""

from __future__ import annotations

import errno
import os
import shutil
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

from annotate_dask.cluster.events import Notice
from annotate_dask.cluster.progress import current_progress
from annotate_dask.cluster.wording import DOWNLOAD

#: The pauses before each further try, unless the hub asks for a longer one.
PAUSES_SECONDS = (1.0, 2.0, 4.0, 8.0)
#: The longest pause that we accept. If the hub asks for more, the download fails for this run.
LONGEST_PAUSE_SECONDS = 60
#: How long to wait for the hub's first answer: usually, and if the caller can do without the file.
ANSWER_SECONDS, HURRIED_ANSWER_SECONDS = 10, 2
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_WORTH_ANNOUNCING_BYTES = 10**7
_FULL_DISK = (errno.ENOSPC, errno.EDQUOT)
_UNWRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EFBIG, errno.ENOTDIR)


class HubError(Exception):
    """A download from the Hugging Face hub failed. The message is the reason, as a clause."""

    @property
    def is_absent(self) -> bool:
        """Whether the hub has answered that there is no such file."""
        return _answer(self)[0] == HTTPStatus.NOT_FOUND


def cached(name: str, file: str, revision: str | None) -> Path | None:
    """Return the path of a model's file in the hub's cache, or None if it is not there."""
    import huggingface_hub

    found = huggingface_hub.try_to_load_from_cache(name, file, revision=revision)
    return Path(found) if isinstance(found, str) else None


def fetch(name: str, file: str, revision: str | None, *, hurried: bool = False) -> Path:
    """Return the path of a model's file in the hub's cache, after downloading it if need be.

    The download is retried if the hub answers that it is busy, but not if there is no answer, so
    that an offline machine does not wait. `hurried` shortens the wait for that answer. A fault of
    the cache's disk raises `OSError`, and any other failure `HubError`.
    """
    if found := cached(name, file, revision):
        return found
    pauses = iter(PAUSES_SECONDS)
    while True:
        try:
            return _download(name, file, revision, hurried)
        except Exception as error:  # The errors' types vary with the hub's choice of HTTP library.
            if fault := _disk_fault(error, name):
                raise fault from error
            status, asked_pause = _answer(error)
            pause = next(pauses, None) if status in _PASSING_STATUSES else None
            if pause is None or asked_pause > LONGEST_PAUSE_SECONDS:
                raise HubError(_reason(error, status)) from error
            pause = max(pause, asked_pause)
            busy = f"The Hugging Face hub is busy. Trying again in {pause:g} s."
            current_progress().send(Notice(busy))
            time.sleep(pause)


def _download(name: str, file: str, revision: str | None, hurried: bool) -> Path:
    import huggingface_hub
    from huggingface_hub.utils import tqdm
    from rich.filesize import decimal

    progress, started, furthest = current_progress(), time.monotonic(), 0

    class Bar(tqdm):
        """A stand-in for the hub's download bar, which reports to the command's listeners."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

        def update(self, n: float | None = 1) -> None:
            # The hub may have two bars: for the bytes that have come, and for those on the disk.
            nonlocal furthest
            self.n += int(n or 0)
            if (done := min(self.n, size)) > furthest + size / 1000:
                furthest = done
                progress.update(DOWNLOAD, done, size, time.monotonic() - started)

    # Unlike a download, this request is not retried for minutes when there is no network.
    url = huggingface_hub.hf_hub_url(name, file, revision=revision)
    timeout = HURRIED_ANSWER_SECONDS if hurried else ANSWER_SECONDS
    size = huggingface_hub.get_hf_file_metadata(url, timeout=timeout).size or 0
    # The library only warns that space is short, and then fills the disk.
    existing = next(folder for folder in (_cache(), *_cache().parents) if folder.exists())
    if size > (free := shutil.disk_usage(existing).free):
        raise OSError(errno.ENOSPC, f"it needs {decimal(size)}, and {decimal(free)} are free")
    if size > _WORTH_ANNOUNCING_BYTES:
        progress.send(Notice(f"Downloading {name}, once: {decimal(size)}"))
    with progress.stage(DOWNLOAD):
        return Path(huggingface_hub.hf_hub_download(name, file, revision=revision, tqdm_class=Bar))


def _cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE).absolute()


def _causes(error: BaseException | None) -> list[BaseException]:
    """List an error and the chain of errors that caused it."""
    return [error, *_causes(error.__cause__)] if error else []


def _disk_fault(error: Exception, name: str) -> OSError | None:
    """Return the error to report if the cache's disk has failed, or None for any other fault."""
    advice = "or set HF_HOME to a folder on another disk"
    for cause in _causes(error):
        number, detail = getattr(cause, "errno", None), getattr(cause, "strerror", None)
        # The hub's downloader for large files gives the system's error as text only.
        if number in _FULL_DISK or os.strerror(errno.ENOSPC) in str(cause):
            return OSError(
                errno.ENOSPC,
                f"the disk of {_cache()} is full, so {name} cannot be downloaded "
                f"({detail or os.strerror(errno.ENOSPC)}). Free some space, {advice}",
            )
        # A firewall refuses a connection with the same numbers, but names no file.
        if number in _UNWRITABLE and (getattr(cause, "filename", None) or number == errno.EFBIG):
            return OSError(
                number, f"{name} cannot be saved in {_cache()} ({detail}). Fix that, {advice}"
            )
    return None


def _answer(error: Exception) -> tuple[int | None, float]:
    """Return the HTTP status behind an error, if any, and the seconds that the hub asks to wait."""
    for cause in _causes(error):
        if (response := getattr(cause, "response", None)) is not None:
            asked = response.headers.get("Retry-After", "")
            return response.status_code, float(asked) if asked.isdecimal() else 0
    return None, 0


def _reason(error: Exception, status: int | None) -> str:
    if status is None:
        return f"the Hugging Face hub cannot be reached ({type(error).__name__})"
    if status in _PASSING_STATUSES:
        return f"the Hugging Face hub is busy (HTTP {status})"
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.NOT_FOUND):
        return f"the Hugging Face hub knows no such model or file (HTTP {status})"
    return f"the Hugging Face hub refuses it (HTTP {status})"
