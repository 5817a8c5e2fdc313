"""Describing the pictures that the store does not have yet, one shard a task."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple

import pandas as pd

from annotate_dask.errors import InputError, UnreadableImage
from annotate_dask.features.base import Columns, FeatureSet
from annotate_dask.images.decoding import Picture, decode_again
from annotate_dask.images.files import read_bytes
from annotate_dask.images.isolation import isolated
from annotate_dask.pipeline.job import Job
from annotate_dask.pipeline.preparing import distinct_pictures, load_features
from annotate_dask.pipeline.scanning import require_readable
from annotate_storage import Store
from annotate_storage.catalogue import among
from annotate_storage.schema import Skipped
from annotate_storage.shards import FOLDER, Described, Shard
from annotate_storage.store import Damaged


def describe(job: Job, *, all_sources: bool = False) -> None:
    """Describe the source's new pictures, and name the files that cannot be decoded."""
    features = job.manifest.features
    # This is cheap enough for every run, unlike reading them all.
    for name in set(job.catalogue.pictures.shard) - set(job.store.children(FOLDER)):
        raise Damaged(job.store, f"{FOLDER}/{name}", "it is missing")
    job.catalogue = job.catalogue.with_finished_shards(job.store, features)
    new = distinct_pictures(job.all_files() if all_sources else job.files)
    new = new[~among(new.picture, job.catalogue.pictures.picture)]
    todo = list(zip(new.picture, new.url, strict=True))
    parts = [todo[rows] for rows in job.cluster.cut(len(todo), job.settings.shard_size)]
    problems: dict[str, str] = {}
    with job.cluster.progress.stage("describe"):
        for failed in job.cluster.stream("describe", describe_shard, parts, job.store, features):
            problems |= failed
    job.catalogue = job.catalogue.with_finished_shards(job.store, features)
    job.run.described += len(todo) - len(problems)
    _require_other_sources(job, new[new.picture.isin(problems)], problems)

    files, failed_now = job.files, job.files.picture.isin(problems)
    job.files = files.assign(
        problem=files.problem.mask(failed_now, files.picture.map(problems)),
        picture=files.picture.mask(failed_now),
    )
    require_readable(job)
    unreadable = job.files[job.files.picture.isna()]
    job.run.images = len(job.files) - len(unreadable)
    job.run.skipped = [Skipped(image=f.image, reason=f.problem) for f in unreadable.itertuples()]


def describe_shard(todo: Sequence[tuple[str, str]], store: Store, name: str) -> dict[str, str]:
    """Write one shard of (picture, url) pairs, and return why some could not be read."""
    features = load_features(store, name)
    pictures, problems = [], {}
    for picture, url in todo:
        try:
            decoded = isolated(decode_again, read_bytes(url), picture, features.decode_size)
            pictures.append(described(features, picture, decoded))
        except UnreadableImage as error:
            problems[picture] = str(error)
    if pictures:
        shard = Shard.of(store, name, [one.picture for one in pictures])
        write_shard(shard, pictures, features, name)
    return problems


def described(features: FeatureSet, name: str, picture: Picture) -> Described:
    columns: Columns = features.describe(picture.rgb)
    n_segments = int(columns["segment_map"].max()) + 1
    return Described(name, picture.width, picture.height, n_segments, columns)


def write_shard(
    shard: Shard, pictures: Sequence[Described], features: FeatureSet, name: str
) -> None:
    layouts = {level: list(map(astuple, layout)) for level, layout in features.layouts.items()}
    shard.write(pictures, name, layouts)


def _require_other_sources(job: Job, failed: pd.DataFrame, problems: dict[str, str]) -> None:
    """Only a source's own run may drop its images."""
    for file in failed[failed.source != job.source.location].head(1).itertuples():
        raise InputError(
            f"{file.url} cannot be described again ({problems[file.picture]}): "
            f"run its source, {file.source}, first"
        )
