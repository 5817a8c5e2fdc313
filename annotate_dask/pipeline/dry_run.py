"""Saying what a run would have to do, and what that would cost, without changing anything."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel

from annotate_dask.cluster.wording import duration
from annotate_dask.features import costs, registry
from annotate_dask.features.costs import Cost
from annotate_dask.pipeline.request import CommandArguments, Request
from annotate_dask.pipeline.summary import count
from annotate_dask.pipeline.survey import Survey, survey_source

#: The seconds that the steps other than describing take on the computer where `slowness` is 1:
#: starting a command, starting its workers, and learning at all.
_TO_BEGIN, _TO_START_WORKERS, _TO_LEARN = 2.5, 16.0, 6.0
#: One core's seconds for reading a new word, learning from a picture, and indexing a picture.
_PER_WORD, _PER_EXAMPLE, _PER_PICTURE = 0.075, 0.03, 0.004
#: The bytes of a model, whatever it has learned, and those of a picture's rows in the tables.
_MODEL_BYTES, _ROW_BYTES = 7e6, 2_000


class Estimate(BaseModel):
    """What a run would find, and what it would cost.

    Attributes
    ----------
    images, videos : the number of readable files, and how many of them are videos.
    labelled, keywords : how many files have keywords, and how many different keywords they have.
    to_describe : the number of pictures, counting videos' frames, that are yet to be analysed.
    skipped : the number of files that are not images, or cannot be opened.
    sampled : whether only some files were read, so that the counts are estimates too.
    download_bytes : what has to be downloaded, or None if that is not known.
    seconds : how long the run would take on this machine's processor, without the download.
    workers : the number of cores that this assumes.
    disk_bytes : by how much the store would grow.
    cache_bytes : what this machine would keep besides, outside the store: the download, and the
        converted weights.
    free_bytes : the free space where the store is, if it is on a disk of this machine.
    notes : what else a person should know.
    """

    images: int
    videos: int
    labelled: int
    keywords: int
    to_describe: int
    skipped: int
    sampled: bool
    download_bytes: int | None
    seconds: float
    workers: int
    disk_bytes: int
    cache_bytes: int
    free_bytes: int | None
    notes: list[str]

    def lines(self) -> Iterator[str]:
        """Yield the estimate in plain words."""
        about, photos = "About " * self.sampled, count(self.images - self.videos, "photo")
        files = photos + f" and {count(self.videos, 'video')}" * bool(self.videos)
        words = f"{'at least ' * self.sampled}{count(self.keywords, 'different keyword')}"
        labelled = f"{self.labelled:,} with keywords ({words})" if self.labelled else ""
        yield f"{about}{files}, {labelled or 'without keywords'}."
        if self.skipped:
            yield f"{about}{count(self.skipped, 'file')} cannot be read, and would be skipped."
        pictures = count(self.to_describe, "picture" if self.videos else "photo")
        download = "not known" if self.download_bytes is None else _size(self.download_bytes)
        time_taken = f"about {duration(self.seconds)} on {count(self.workers, 'core')}"
        free = "" if self.free_bytes is None else f" ({_size(self.free_bytes)} are free)"
        yield ""
        yield f"To analyse:  {about.lower() + pictures if self.to_describe else 'nothing'}"
        yield f"Download:    {download}{', once' * bool(self.download_bytes)}"
        yield f"Time:        {time_taken}{', after the download' * (self.download_bytes != 0)}"
        yield f"Disk space:  {_size(self.disk_bytes)} for the store{free}"
        if self.cache_bytes:
            yield f"             {_size(self.cache_bytes)} in this computer's cache, for all stores"
        yield ""
        yield from self.notes
        yield "This was a dry run: nothing was written or downloaded."


def estimate_run(asked: CommandArguments, workers: int | None = None) -> Estimate:
    """Estimate what `run` would do with these arguments, on this many of this machine's cores.

    It raises `InputError` for the arguments that `run` would refuse. A few seconds go into
    measuring the machine, and at most about half a minute into reading the source's files.
    """
    from annotate_dask.cluster.connection import usual_n_workers

    unknown = costs.unknown_networks(asked.features or "")
    if unknown:  # Even its kind is only known from a download.
        asked = replace(asked, features=None)
    request = Request.check(replace(asked, dry_run=True))
    found, workers = survey_source(request), workers or usual_n_workers()

    kept, kinds = request.kept_backbones, request.feature_set.by_kind
    if unknown or asked.rebuild_codebooks:
        kept = {}
    every = {kind: costs.cost_of(kind, request.settings) for kind in kinds}
    added = [cost for kind, cost in every.items() if kind not in kept]
    n_stored = len(request.base.catalogue.pictures)
    n_again = n_stored if added else 0
    blocks = found.n_new * (costs.SHARED_BLOCKS + sum(cost.blocks for cost in every.values()))
    blocks += n_again * sum(cost.blocks for cost in added)
    per_picture = costs.SHARED_BYTES + _ROW_BYTES + sum(c.picture_bytes for c in every.values())
    disk_bytes = found.n_new * per_picture
    disk_bytes += sum(cost.stored_bytes + n_again * cost.picture_bytes for cost in added)
    has_model = bool(request.base.manifest.models) and not added
    disk_bytes += _MODEL_BYTES * bool(found.n_labelled and not has_model)

    seconds = _other_seconds(request, found, added, workers) * costs.slowness()
    seconds += (found.scan_seconds + (found.n_new + n_again) * found.decode_seconds) / workers
    if blocks:
        seconds += blocks / costs.blocks_per_second(workers)
    downloads = [cost.download_bytes for cost in added]
    download_bytes = sum(filter(None, downloads))
    is_unknown = bool(unknown) or None in downloads
    free_bytes = _free_bytes(request)
    return Estimate(
        images=found.n_images,
        videos=found.n_videos,
        labelled=found.n_labelled,
        keywords=found.n_keywords,
        to_describe=found.n_new + n_again,
        skipped=found.n_skipped,
        sampled=found.is_sample,
        download_bytes=None if is_unknown else download_bytes,
        seconds=round(seconds, 1),
        workers=workers,
        disk_bytes=round(disk_bytes),
        cache_bytes=round(download_bytes + sum(cost.cache_bytes for cost in added)),
        free_bytes=free_bytes,
        notes=list(_notes(request, blocks > 0, is_unknown, disk_bytes > (free_bytes or 2**63))),
    )


def _other_seconds(request: Request, found: Survey, added: list[Cost], workers: int) -> float:
    """Estimate the time for all but reading and describing, where `slowness` is 1."""
    seconds = _TO_BEGIN + sum(cost.preparing_seconds for cost in added)
    if added or found.n_new:
        seconds += _TO_START_WORKERS
    if added or found.n_changed or not request.base.manifest.index:
        n_pictures = len(request.base.catalogue.pictures) + found.n_new
        seconds += n_pictures * _PER_PICTURE / workers
        if found.n_labelled:
            seconds += _TO_LEARN + found.n_labelled * _PER_EXAMPLE / workers
        if registry.has_language(request.feature_set) and not request.base.manifest.models:
            seconds += (found.n_keywords + len(request.settings.words)) * _PER_WORD / workers
    return seconds


def _free_bytes(request: Request) -> int | None:
    if not (store := request.base.store).is_local:
        return None
    folder = Path(store.url("")).absolute()
    return shutil.disk_usage(next(own for own in (folder, *folder.parents) if own.exists())).free


def _notes(request: Request, describes: bool, is_unknown: bool, lacks_room: bool) -> Iterator[str]:
    from annotate_dask.features.devices import seems_to_have_gpu

    if lacks_room:
        yield "The store will not fit on its disk. Free some space, or choose another --store."
    if is_unknown:
        yield "A network is yet to be downloaded, so the figures are those of the default networks."
    if set(request.models) != {"auto"}:
        yield "The time allows for the default model only, and others may take much longer."
    if describes and request.settings.device != "cpu" and seems_to_have_gpu():
        yield "The time is that of the processor. The run will be faster if it can use the GPU."
    yield from request.listing.notices
    for folder, reason in request.listing.passed_over.items():
        yield f"{folder} is not counted: {reason}"


def _size(n_bytes: float) -> str:
    if n_bytes >= 1e9:
        return f"{n_bytes / 1e9:,.1f} GB"
    return f"{max(1, round(n_bytes / 1e6))} MB" if n_bytes else "none"
