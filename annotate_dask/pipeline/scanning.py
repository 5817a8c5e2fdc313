"""From a source's files to the pictures that they show."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.images.files import file_stamp, read_bytes
from annotate_dask.images.identity import picture_id
from annotate_dask.images.isolation import isolated
from annotate_dask.pipeline.job import Job
from annotate_storage.catalogue import frame
from annotate_storage.schema import FILES

FILES_PER_TASK = 512


class _Seen(NamedTuple):
    url: str
    stamp: str | None = None
    picture: str | None = None
    problem: str | None = None


def scan(job: Job) -> None:
    """Set `job.files`. A file whose size and time are unchanged is not read again."""
    old = job.catalogue.readable
    known = {row[0]: _Seen(*row) for row in old[["url", "stamp", "picture"]].to_numpy().tolist()}
    asked = [known.get(entry.url, _Seen(entry.url)) for entry in job.source.entries]
    parts = [asked[rows] for rows in job.cluster.cut(len(asked), FILES_PER_TASK)]
    with job.cluster.progress.stage("scan"):
        found = {s.url: s for part in job.cluster.stream("scan", _identify, parts) for s in part}
    rows = ((job.source.location, e.image, *found[e.url], False) for e in job.source.entries)
    job.files = frame(FILES, rows)
    require_readable(job)


def require_readable(job: Job) -> None:
    """A source with nothing readable is more likely an unmounted disk than an empty collection."""
    if job.files.picture.isna().all():
        first = job.files.iloc[0]
        raise InputError(
            f"{job.source.location}: no image can be read ({first.image}: {first.problem})"
        )


def _identify(files: Sequence[_Seen]) -> list[_Seen]:
    def look(old: _Seen) -> _Seen:
        try:
            stamp = file_stamp(old.url)
            if stamp == old.stamp:
                return old
            return _Seen(old.url, stamp, isolated(picture_id, read_bytes(old.url)))
        except UnreadableImage as error:
            return _Seen(old.url, problem=str(error))

    return [look(file) for file in files]
