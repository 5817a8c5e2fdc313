"""The stage that computes the descriptors of new pictures, with one task for each shard."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, replace
from itertools import chain, pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from annotate_dask.cluster.base import LazyParts
from annotate_dask.cluster.ticks import counted
from annotate_dask.errors import UnreadableImage
from annotate_dask.features.backbones import Backbones
from annotate_dask.features.batch import Batch
from annotate_dask.features.describer import Describer
from annotate_dask.features.devices import PROCESSOR, Device, choose_device
from annotate_dask.images.decode import Picture, decode
from annotate_dask.images.formats import VIDEO_SUFFIXES
from annotate_dask.io.files import is_remote
from annotate_dask.io.isolation import isolated
from annotate_dask.metadata.sidecar_orientation import is_same_file, orientation_in_stamp
from annotate_dask.numerics.arrays import Pixels
from annotate_dask.pipeline.executor import Effort
from annotate_dask.pipeline.prepare_features import distinct_pictures
from annotate_dask.pipeline.request import Request
from annotate_dask.pipeline.scan import Scan
from annotate_dask.pipeline.work import Work
from annotate_dask.snapshot.snapshot import Snapshot
from annotate_dask.sources.photo_copies import copy_of
from annotate_dask.sources.pictures import decode_picture, read_unless_video
from annotate_dask.sources.registry import image_stamp, reading_together
from annotate_storage.catalogue import Catalogue, starts_file, without_frames
from annotate_storage.feature_list import FeatureList
from annotate_storage.keys import picture_keys
from annotate_storage.schema import Skipped
from annotate_storage.shards import FOLDER, Shard
from annotate_storage.store import Damaged
from annotate_storage.tables import among, as_table, rows_of, take, where

#: From this size on, hashing a JPEG takes a good part of the time that decoding its preview does.
LARGE_JPEG_BYTES = 1 << 20


def declare_work(work: Work, snapshot: Snapshot, scan: Scan) -> None:
    """Tell the executor how many pictures need descriptors, so that it can start Dask in time."""
    if work.executor.is_undecided and len(rows := rows_to_describe(scan, snapshot.catalogue)):
        known = snapshot.catalogue.files
        failed_before = among(scan.files.url.iloc[rows], known.url[known.picture.isna()])
        work.executor.declare(int(failed_before.sum()), Effort.RETRY)
        work.executor.declare(int((~failed_before).sum()), Effort.HEAVY)


def count_waiting(work: Work, snapshot: Snapshot, scan: Scan) -> int:
    """Return how many pictures have no descriptors, not even from a run that was interrupted."""
    if not len(rows := rows_to_describe(scan, snapshot.catalogue)):
        return 0
    stored = snapshot.catalogue.with_finished_shards(snapshot.manifest.features, work.shard_prefix)
    return int((~stored.is_described(picture_keys(scan.files.picture.iloc[rows]))).sum())


def describe(work: Work, request: Request, snapshot: Snapshot, scan: Scan) -> tuple[Snapshot, Scan]:
    """Compute and store the descriptors that the scanned pictures lack.

    Returns the snapshot with the new shards, and the scan with the files that could not be decoded
    marked as unreadable.
    """
    features, listed = snapshot.manifest.features, snapshot.catalogue.shard_names
    # Checking that the shards exist is cheap enough for every run, unlike reading them.
    for name in listed - set(work.store.children(FOLDER)):
        raise Damaged(work.store, f"{FOLDER}/{name}", "it is missing")
    catalogue = snapshot.catalogue.with_finished_shards(features, work.shard_prefix)
    sure = listed if features == request.base.manifest.features else set()
    unsure = (Shard(work.store, name) for name in catalogue.shard_names - sure)
    lacking = catalogue.pictures[
        among(catalogue.pictures.shard, [s.name for s in unsure if s.lacks(features)])
    ]
    everyone = scan.with_other_files(catalogue)
    wanted = set(lacking.shard[among(lacking.picture, everyone.picture)] if len(lacking) else ())
    useless = list(set(lacking.shard) - wanted)

    new = take(scan.files[["picture", "url", "stamp"]], rows_to_describe(scan, catalogue))
    n_lacking = int(among(lacking.shard, list(wanted)).sum())
    if features != request.base.manifest.features:
        work.executor.declare(n_lacking, Effort.HEAVY)
    size, prefix = request.settings.shard_size, work.shard_prefix
    with (
        work.cluster.progress.stage("describe"),
        _on_device(work, request, snapshot.backbones, len(new) + n_lacking) as device,
    ):
        add_descriptors(work, features, wanted, everyone, device)
        problems = describe_new(work, features, new, size, prefix, device)
    del new
    pictures = catalogue.with_finished_shards(features, work.shard_prefix).pictures
    pictures = where(pictures, ~among(pictures.shard, useless))
    described = snapshot.replace(catalogue.replace(pictures=pictures))
    return described, record_unreadable(work, scan, problems)


def record_unreadable(work: Work, scan: Scan, problems: Mapping[str, str]) -> Scan:
    """Mark the files of undecodable pictures in the scan, and count the run's images and skips.

    `problems` maps a picture's id to the reason why it could not be decoded. A video is
    unreadable if any of its frames is.
    """
    files = scan.files
    if len(bad := files[among(files.picture, list(problems))]):
        by_url = dict(zip(bad.url, bad.picture.map(problems), strict=True))
        failed = among(files.url, bad.url)
        problem = files.problem.mask(failed, files.url[failed].map(by_url))
        files = files.assign(problem=problem, picture=files.picture.mask(failed))
        scan = replace(scan, files=files).only(starts_file(files) | ~failed)
    files = without_frames(scan.files)
    unreadable = files[files.picture.isna()]
    work.run.images = len(files) - len(unreadable)
    is_video = files.url.str[-8:].str.lower().str.endswith(VIDEO_SUFFIXES) & files.picture.notna()
    work.run.videos = int(is_video.sum())
    work.run.skipped = [Skipped(image=f.image, reason=f.problem) for f in unreadable.itertuples()]
    return scan


def rows_to_describe(scan: Scan, catalogue: Catalogue) -> NDArray[np.intp]:
    """Return the row in `scan.files` of one file for each picture that has no descriptors yet.

    Pictures with keywords come first, and the order is otherwise that of their ids, which is
    random. Where the source reads several images at once, such runs of them stay together.
    """
    rows = np.flatnonzero(scan.files.picture.notna())
    keys = picture_keys(scan.files.picture.dropna())
    if not (is_new := ~catalogue.is_described(keys)).any():
        return rows[:0]
    rows, keys = rows[is_new], keys[is_new]
    _, firsts, runs = np.unique(
        rows // scan.listing.source.images_per_read, return_index=True, return_inverse=True
    )
    order = np.lexsort((keys[firsts][runs], ~scan.listing.has_keywords()[rows]))
    return rows[order[~pd.Index(keys[order]).duplicated()]]


def describe_new(
    work: Work,
    features: FeatureList,
    files: pd.DataFrame,
    shard_size: int | None = None,
    prefix: str = "",
    device: Device = PROCESSOR,
) -> dict[str, str]:
    """Compute the descriptors of `files`, and store them in shards of up to `shard_size` pictures.

    Without a `shard_size`, all go into one shard. Returns the reason for each picture that could
    not be decoded.
    """
    table = as_table(files.reindex(columns=["picture", "url", "stamp"], fill_value=""))
    cuts = work.cluster.cut(len(table), shard_size) if shard_size else [slice(0, len(table))]
    parts = LazyParts(
        cuts, lambda rows: list(rows_of(table[rows])), lambda rows: rows.stop - rows.start
    )
    problems: dict[str, str] = {}
    for failed in work.cluster.stream(
        "describe", _describe, parts, Describer(work.store, features, device), prefix
    ):
        problems |= failed
    work.run.described += len(table) - len(problems)
    return problems


def add_descriptors(
    work: Work,
    features: FeatureList,
    shards: Collection[str],
    files: pd.DataFrame,
    device: Device = PROCESSOR,
) -> None:
    """Compute the descriptors that stored shards lack for this feature set."""
    urls = dict(distinct_pictures(files)[["picture", "url"]].to_numpy().tolist()) if shards else {}
    tasks = []
    for shard in (Shard(work.store, name) for name in sorted(shards)):
        own = {one.picture: urls.get(one.picture) for one in shard.pictures}
        tasks.append(
            _Addition(shard.name, Describer(work.store, shard.lacks(features), device), own)
        )
    unread = sum(work.cluster.stream("describe", _add, tasks))
    work.run.described += sum(map(len, tasks))
    if unread:
        work.note(f"{unread:,} images were out of reach, and were described from their previews.")


@contextmanager
def _on_device(
    work: Work, request: Request, backbones: Backbones, n_pictures: int
) -> Iterator[Device]:
    """Choose where the networks describe some pictures, and say so."""
    networks = [backbone for backbone in backbones if not backbone.kind.has_codebooks]
    if not (networks and n_pictures):
        yield PROCESSOR
        return
    # These pictures may be only the first instalment of a run.
    n_pictures = max(n_pictures, work.cluster.progress.total_of("describe"))
    with choose_device(work.cluster, networks, request.settings, n_pictures) as device:
        work.run.device = device.title
        work.cluster.progress.notify_once(device.announcement)
        yield device


@dataclass(frozen=True)
class _Addition:
    shard: str
    describer: Describer
    urls: Mapping[str, str | None]

    def __len__(self) -> int:
        return len(self.urls)


def _describe(
    todo: Sequence[tuple[str, str, str]], describer: Describer, prefix: str
) -> dict[str, str]:
    problems, urls = {}, [url for _, url, _ in todo]

    def decoded() -> Iterator[tuple[str, Picture]]:
        for (picture, url, stamp), data in zip(todo, _read_ahead(urls), strict=True):
            try:
                yield picture, _decode(url, picture, stamp, describer.decode_size, *data.result())
            except UnreadableImage as error:
                problems[picture] = str(error)

    with reading_together(urls):
        pictures = list(counted(describer.describe(decoded())))
    if pictures:
        ids = [one.sized.picture for one in pictures]
        describer.write(Shard.of(describer.store, ids, prefix), pictures)
    return problems


def _add(task: _Addition) -> int:
    """Add the missing descriptors to a shard, and return how many image files were unreadable.

    The descriptors of such a file are computed from the picture's stored preview.
    """
    describer, shard = task.describer, Shard(task.describer.store, task.shard)
    batch, unread = Batch.of_shard(shard, describer.features), []

    def pixels(picture: str, url: str | None, preview: Pixels) -> Pixels:
        try:
            return decode_picture(url, picture, describer.decode_size).rgb if url else preview
        except UnreadableImage:
            unread.append(url)
            return preview

    photos = map(pixels, task.urls, task.urls.values(), batch.previews())
    with reading_together(filter(None, task.urls.values())):
        again = describer.describe_again(zip(photos, batch.segment_maps(), strict=True))
        rows = list(counted(again))
    describer.write_descriptors(shard, rows)
    return len(unread)


def _decode(
    url: str, picture: str, stamp: str, side: int, data: bytes | None, is_a_copy: bool
) -> Picture:
    if (
        data
        and len(data) > LARGE_JPEG_BYTES
        and data.startswith(b"\xff\xd8")
        and not is_remote(url)
    ):
        # If the file has its stamp still after it was read, it need not be hashed a second time.
        with suppress(UnreadableImage):
            if is_same_file(stamp, image_stamp(url)):
                return isolated(decode, data, side, orientation_in_stamp(stamp))
    if is_a_copy:
        with suppress(UnreadableImage):  # A killed run may have left an outdated copy.
            return decode_picture(url, picture, side, data)
    return decode_picture(url, picture, side, None if is_a_copy else data)


def _read(url: str) -> tuple[bytes | None, bool]:
    """Return an image's content, and whether it is the copy that the scan has kept."""
    copy = copy_of(url, is_last_use=True)
    return (copy, True) if copy else (read_unless_video(url), False)


def _read_ahead(urls: Sequence[str]) -> Iterator[Future[tuple[bytes | None, bool]]]:
    """Yield each image's content as a future, reading the next while this one is in use."""
    context = copy_context()  # The thread is to read together too.
    with ThreadPoolExecutor(1) as thread:
        reads = chain(
            (thread.submit(context.run, _read, url) for url in urls),
            [Future[tuple[bytes | None, bool]]()],
        )
        yield from (done for done, _ in pairwise(reads))
